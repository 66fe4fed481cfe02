"""evaluate: how saved policies do on a log, and whether one should replace the first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl
from threadpoolctl import threadpool_limits

from .._base.errors import InputError
from .._base.forks import require_tables
from .._base.options import as_name, as_names, as_number, as_share, as_whole
from .._base.progress import steps
from ..data import CostsLike, LogLike, ReviewLog, TableLike, Wanted, load_table
from ..diagnostics._label_checks import check_labels
from ..diagnostics._log_checks import Caution, check_evaluated_log
from ..evaluation._groupings import groupings_by
from ..evaluation._inputs import costs_of, counts_of
from ..evaluation._losses import Prices
from ..evaluation._policies import Scored, Standard, saved, scored, subgroups_under
from ..evaluation._subgroups import Breakdown
from ..evaluation._succession import Pair, judged, performance
from ..evaluation._workload import week_of
from ..evaluation.cascade._contenders import worth_of_a_mistake
from ..evaluation.cascade._saved import belief_in_common, sources_of
from ..policy._format import PolicyFile
from ..policy._reading import InputFinding, check_items, check_scores, count_scores, score_marks, wanted_by
from ..policy._step import without_reviews
from ..policy.cascade._cascade import PERSON
from ..policy.cascade._file import CascadeFile
from ..report._document import Document
from ..report._evaluation import EvaluationSummary, leading
from ..report.cascade._gaps import gap_cautions
from ..report.cascade._plan import worth_note
from ._cascade_comparison import Terms, compared
from ._cascade_reading import read_to_judge, wanted_by_all
from ._evaluate_reading import Policies, check_comparable, named_policies, read_for_all
from ._evidence import comparable_evidence
from ._labelling import disagreements_to_label
from ._policy import Policy, with_its_cluster
from ._result import VerbResult
from ._stores import opened, policies_in_use
from ._subgroups import as_volume, groups_table

_FIGURES = ("error", "cost", "gain", "error_gain")


class Evaluation(VerbResult[EvaluationSummary]):
    """How each policy does on a log, and the verdict on replacing the first."""

    _json_name = "evaluate.json"

    def __init__(self, _summary: EvaluationSummary, _pairs: list[Pair], _seed: int) -> None:
        super().__init__(_summary)
        self._pairs, self._seed = _pairs, _seed

    @property
    def decision(self) -> str | None:
        """One of "switch", "keep" and "undecided"; None for a single policy."""
        return self._summary.decision

    @property
    def recommended(self) -> str:
        """The name of the policy to run: the first, unless another is proven better."""
        return self._summary.recommended

    @property
    def summary(self) -> pl.DataFrame:
        """A row for each policy, in the order given.

        The columns are `policy`, `strategy`, `recommended`, `decision`, `review_share`, and `error`, `cost`, `gain`
        and `error_gain`, each with its 95% interval in `_low` and `_high`. The gains are the cost and the mistakes
        that a policy saves against the first, an item. They and `decision` are null for the first. Where the log gives
        only bounds, the figure itself is null. With a cascade among the policies there is also `spend`, an item.
        """
        found = self._summary
        contrasts = [{}, *map(dict, found.contrasts)]
        rows = [dict(each) | contrast for each, contrast in zip(found.policies, contrasts, strict=True)]
        columns = [
            pl.Series("policy", [row["policy"] for row in rows]),
            pl.Series("strategy", [row["strategy"] for row in rows]),
            pl.Series("recommended", [row["policy"] == found.recommended for row in rows]),
            pl.Series("decision", [row.get("decision") for row in rows], pl.String),
            pl.Series("review_share", [row["review_share"] for row in rows], pl.Float64),
        ]
        for name in _FIGURES:
            for suffix, part in (("", "estimate"), ("_low", "low"), ("_high", "high")):
                values = [getattr(row.get(name), part, None) for row in rows]
                columns.append(pl.Series(name + suffix, values, pl.Float64))
        columns += [pl.Series("spend", [row["spend"] for row in rows])] * (rows[0]["spend"] is not None)
        return pl.DataFrame(columns)

    @property
    def groups(self) -> pl.DataFrame:
        """Whom each policy fails: a row for each `policy`, `by`, `group`, `class` and `metric`, as in `Plan.groups`."""
        names = [each.policy for each in self._summary.policies]
        return groups_table(self._summary.subgroups).filter(pl.col("policy").is_in(names))

    def items_to_label(self, n: int, *, keep: str | Sequence[str] = ()) -> pl.DataFrame:
        """The next `n` items whose truth best tells the policies apart: `item`, `truth_prob` and an empty `truth`.

        They are drawn at random from the disagreements. The items that have a truth already follow, with their chances
        brought up to date. Fill in every empty `truth`, and give the table to `evaluate` after the log. The log's
        columns that are named in `keep` are carried along, as in `Policy.apply`.

        Raises:
            InputError: There is only one policy, or the log has no item column.
        """
        found = zip(self._pairs, self._summary.contrasts, strict=True)
        still_open = [pair for pair, contrast in found if contrast.decision == "undecided"]
        return disagreements_to_label(still_open or self._pairs, as_whole(n, "n", 1), self._seed, keep)

    def _document(self) -> Document:
        return self._summary.document()


def evaluate(
    log: LogLike,
    policies: Policies | None = None,
    budget: float | None = None,
    *,
    by: str | Sequence[str] = (),
    volume: float | None = None,
    scores: Mapping[str, TableLike] | None = None,
    review_cost: float | None = None,
    costs: CostsLike | None = None,
    stake: str | None = None,
    cluster: str | None = None,
    abstentions: str | Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
) -> Evaluation:
    """Replay saved policies on a log, each seeing only the votes that it asks for, and compare them with the first.

    With a cascade among them, the cost is that of mistakes plus spending, at the first cascade's prices.

    Args:
        log: A path or a data frame, with a row for each vote; or a list of them, to be joined on the item.
        policies: Policies or their paths, by name, as in `{"live": a, "new": b}`. The first is the one to beat. A list
            of them, or one alone, is named by its files. For a store, they are by default its live and shadow ones.
        budget: Give each policy this share of the items to review, as `apply` would. By default each runs as planned.
        by: Columns, such as the language, whose groups' error rates are compared.
        volume: Items a week, to state reviews, mistakes and cost by the week.
        scores: For a policy that runs on another model, by its name: a table of `item` and that model's scores.
        review_cost: What one review costs. This and the next three options are the first policy's unless given.
        costs: What each answer costs under each true class, as in `plan`. Every policy is scored by the same costs,
            and still decides by its own.
        stake: A column that multiplies each item's costs.
        cluster: A column whose items depend on each other.
        abstentions: Votes that mean that the reviewer gave no answer, beside those that the policies know.
        columns: Renames columns, as in `plan`. Each policy's own renamings apply already.
        seed: Draws the items to label.

    Raises:
        InputError: The log, a policy or an option cannot be used. The message says where and why.
    """
    require_tables()
    in_shadow = False
    if policies is None:
        in_use = policies_in_use(log)
        policies, in_shadow = {name: Policy(file) for name, file in in_use.items()}, type(in_use["live"]) is PolicyFile
    files, seed = named_policies(policies), as_whole(seed, "seed")
    limit = None if budget is None else as_share(budget, "budget")
    price = None if review_cost is None else as_number(review_cost, "review_cost", 0)
    wanted = Wanted(
        columns={} if columns is None else columns,
        cluster=as_name(cluster, "cluster"),
        stake=as_name(stake, "stake"),
        abstentions=as_names(abstentions, "abstentions"),
        others=(by := as_names(by, "by")),
    )
    volume, plain = as_volume(volume), {name: file for name, file in files.items() if isinstance(file, PolicyFile)}
    with threadpool_limits(1):
        if len(plain) == len(files):
            replayed = _replayed(log, plain, scores, wanted, costs, limit, price, by)
        elif limit is not None or scores:
            option = "scores" if scores else "the budget"
            raise InputError(f"A cascade runs as it was planned, on the log's own columns. Leave out {option}.")
        else:
            replayed = _replayed_with_cascades(log, files, wanted, costs, price, seed)
        return _evaluation(replayed, by, volume, seed, in_shadow)


@dataclass(frozen=True)
class _Replayed:
    """Every policy's work on the log, with what is to be said of it."""

    standard: Standard
    results: list[Scored]
    wanted: Wanted
    """As the first policy reads the log."""
    budget: float | None
    mistake_cost: float
    findings: Mapping[str, Sequence[InputFinding | Caution]]
    warnings: list[str]
    notes: list[str]


def _replayed(
    log: LogLike,
    files: dict[str, PolicyFile],
    scores: Mapping[str, TableLike] | None,
    wanted: Wanted,
    costs: CostsLike | None,
    budget: float | None,
    review_cost: float | None,
    by: Sequence[str],
) -> _Replayed:
    first, notes = next(iter(files.values())), list[str]()
    wanted = replace(wanted, stake=wanted.stake or first.stake)
    shared, own = read_for_all(opened(log), files, scores, wanted, notes)
    shared, selected = comparable_evidence(shared)
    actions, charged = (first.actions, first.stated_costs) if costs is None else costs_of(costs, shared.classes, notes)
    contenders = [
        saved(name, files[name], own[name], shared.items.of_row[own[name].items.first_row], budget)
        for name in steps("Replaying", list(files))
    ]
    prices = Prices(charged, first.review_cost if review_cost is None else review_cost)
    standard = Standard.of(shared, actions, prices, contenders, groupings_by(shared, wanted_by(first, wanted), by))
    results, findings = [scored(each, standard) for each in contenders], {n: _findings(files[n], own[n]) for n in files}
    return _Replayed(standard, results, wanted_by(first, wanted), budget, 1, findings, selected, notes)


def _replayed_with_cascades(
    log: LogLike,
    files: dict[str, PolicyFile | CascadeFile],
    wanted: Wanted,
    costs: CostsLike | None,
    review_cost: float | None,
    seed: int,
) -> _Replayed:
    """The prices and costs are those of the first cascade that has them."""
    cascades, notes = [file for file in files.values() if isinstance(file, CascadeFile)], list[str]()
    first, sources = cascades[0], sources_of(cascades)
    features = [each.name for file in files.values() if isinstance(file, PolicyFile) for each in file.features]
    wanted = replace(wanted, others=(*wanted.others, *features))
    table = load_table(opened(log), "the log", wanted_by_all(cascades, wanted), sample=True)
    wanted = with_its_cluster(wanted, first, [table], notes)
    answers = read_to_judge(cascades, table, wanted, notes)
    check_comparable(answers.log, wanted := wanted_by_all(cascades, wanted))
    worth = worth_of_a_mistake(first.cascade, first.mistake_cost)
    notes += [worth_note(worth)] * (worth != first.mistake_cost)
    if review_cost is None and isinstance(first.review_price, float) and first.review_price:
        review_cost = first.review_price
    if review_cost is None:
        known = [source.price for source in sources if source.name == PERSON]
        review_cost = [*known, *(worth * f.review_cost for f in files.values() if isinstance(f, PolicyFile)), 0][0]
    else:
        repriced = {"price": review_cost, "price_column": None}
        sources = [each.model_copy(update=repriced) if each.name == PERSON else each for each in sources]
    actions, charged = (first.actions, first.stated_costs) if costs is None else costs_of(costs, first.classes, notes)
    terms = Terms(wanted, sources, actions, charged, worth, review_cost, seed)
    found = compared(answers, files, terms, belief_in_common(cascades, answers))
    cautions = [*found.cautions, *gap_cautions(found.gaps, named=True)]
    return _Replayed(found.standard, found.results, wanted, None, worth, {}, cautions, [*notes, *found.notes])


def _evaluation(replayed: _Replayed, by: Sequence[str], volume: float | None, seed: int, in_shadow: bool) -> Evaluation:
    standard, results, wanted = replayed.standard, replayed.results, replayed.wanted
    log, prices = standard.log, standard.prices
    breakdown = Breakdown.of(log, wanted, standard.actions, prices.costs, groupings_by(log, wanted, by))
    pairs = [Pair(standard, results[0], challenger) for challenger in results[1:]]
    contrasts = [judged(pair, len(pairs), seed) for pair in pairs]
    best = leading(contrasts) if contrasts else None
    is_priced = prices.costs.matrix is not None or wanted.stake or prices.review or results[0].spend is not None
    summary = EvaluationSummary(
        decision=best and best.decision,
        recommended=best.policy if best and best.decision == "switch" else results[0].contender.name,
        budget=replayed.budget,
        review_cost=prices.review,
        mistake_cost=replayed.mistake_cost,
        measure="cost" if is_priced else "error",
        policies=[performance(each, standard) for each in results],
        contrasts=contrasts,
        source=log.items.table.name,
        counts=counts_of(log),
        classes=list(log.classes),
    )
    week = week_of(volume, {each.policy: each for each in summary.policies}, summary.measure)
    summary = summary.model_copy(update={"subgroups": subgroups_under(standard, results, breakdown), "week": week})
    cautions = check_evaluated_log(standard, wanted, results)
    summary = summary.in_words(standard, wanted, cautions, replayed.findings, replayed.notes, in_shadow)
    return Evaluation(summary.model_copy(update={"warnings": [*replayed.warnings, *summary.warnings]}), pairs, seed)


def _findings(policy: PolicyFile, log: ReviewLog) -> list[InputFinding | Caution]:
    """What looks amiss in the log as a policy reads it. Scores unlike its plan's may be another model's."""
    counts = count_scores(policy, score_marks(without_reviews(log)))
    return [*check_items(policy, log), *check_scores(policy, counts), *check_labels(log)]
