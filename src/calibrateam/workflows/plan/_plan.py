"""plan: from a review log to the best team, the evidence for it, and a policy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from ..._base.arrays import MISSING, Floats
from ..._base.errors import InputError, listing, quote
from ..._base.files import PathLike
from ..._base.forks import require_tables
from ..._base.options import as_name, as_names, as_number, as_share, as_whole
from ...data import (
    CostsLike,
    LogLike,
    ReviewLog,
    Wanted,
    is_bare_output,
    load_table,
    missing_role,
    read_current,
    refuse_bare_label,
)
from ...evaluation._abstention import WITHOUT_VOTES
from ...evaluation._groupings import groupings_by
from ...evaluation._inputs import Request, costs_of
from ...evaluation._labelling import draw_for_labelling
from ...evaluation._succession import Pair, succession
from ...evaluation._validation import OUTER_FOLDS
from ...evaluation.cascade._final_answers import scaled_down
from ...evaluation.cascade._validation import CascadeRequest
from ...policy._format import PolicyFile
from ...policy._guarantee import Promise
from ...policy._step import step
from ...policy._strategies import BY_NAME, StrategyName
from ...policy.cascade._cascade import PERSON
from ...policy.cascade._deciding import step_within
from ...policy.cascade._file import CascadeFile
from ...report._document import Document
from ...report.cascade._plan import CascadeSummary
from ...report.plan._incumbent import ON_ITS_OWN_SCORES, UNDER_A_GUARANTEE, with_incumbent, with_succession
from ...report.plan._summary import PlanSummary
from .._evidence import usable_evidence
from .._labelling import disagreements_to_label, label_list
from .._policy import Policy, as_any_policy
from .._result import VerbResult
from .._stores import opened
from .._subgroups import as_volume, groups_table
from ._cascade import Pricing, cascade_table, plan_cascade, read_request, refuse_beside_prices
from ._cascade_evidence import truth_cautions, version_cautions, with_its_pilot_pooled
from ._cascade_groups import cascade_subgroups
from ._cascade_incumbent import against_live, prices_like, wanted_beside
from ._guarantee import plan_guarantee
from ._incumbent import costs_like, live_contender, paired, reads_other_scores, wanted_like
from ._prices import Currency
from ._promises import USUAL_CONFIDENCE, as_promise, promise_for
from ._team import plan_team
from ._without_votes import plan_without_votes

_FIGURES = ("error", "cost", "gain_over_threshold")


class Plan(VerbResult[PlanSummary | CascadeSummary]):
    """The comparison of strategies, and the policy that runs the best. `save` writes policy.json too."""

    _json_name = "plan.json"

    def __init__(
        self,
        _request: Request | CascadeRequest,
        _summary: PlanSummary | CascadeSummary,
        _policy: PolicyFile | CascadeFile,
        _pair: Pair | None = None,
        _challenger: PolicyFile | CascadeFile | None = None,
    ) -> None:
        super().__init__(_summary)
        self._pair, self._challenger = _pair, _challenger
        self._request, self._policy_file, self._policy = _request, _policy, Policy(_policy)

    @property
    def certified(self) -> bool | None:
        """Whether the guarantee could be given; None where none was asked for."""
        return self._summary.certified

    @property
    def policy(self) -> Policy:
        """The rule to deploy: fitted on the whole log or, under a guarantee, the very one that was certified.

        It is the `incumbent` itself, where one was given and the new policy is not proven better.

        Raises:
            InputError: The guarantee could not be given, so there is no policy.
        """
        if self.certified is False:
            raise InputError(f"There is no policy. {self.verdict}")
        return self._policy

    @property
    def challenger(self) -> Policy | None:
        """The new policy that was planned beside an `incumbent`, proven better or not. It can run in shadow."""
        return None if self._challenger is None or self.certified is False else Policy(self._challenger)

    @property
    def summary(self) -> pl.DataFrame:
        """A row for each strategy, at the planned budget.

        The columns are `strategy`, `recommended`, `within_budget`, `review_share`, and `error`, `cost` and
        `gain_over_threshold`, each with its 95% interval in `_low` and `_high`. Where the log gives only bounds,
        the figure itself is null. A log with assisted labels adds the row "assisted", and an `incumbent` the
        row "incumbent".

        A cascade's has a row for itself, the threshold chain and each source alone, with `strategy`, `source`,
        `recommended`, `review_share`, `error`, `spend`, `cost` and `extra_cost`, which is over the cascade's.
        """
        if isinstance(self._summary, CascadeSummary):
            return cascade_table(self._summary)
        rows, choice = [dict(outcome) for outcome in self._summary.strategies], self._summary.recommended
        if helped := self._summary.assistance:
            affordable = all(row["within_budget"] for row in rows)
            rows.append(dict(helped) | {"strategy": "assisted", "within_budget": affordable, "review_share": 1.0})
        chosen: str | None = choice.strategy if choice else None
        if found := self._summary.incumbent:
            live = {"strategy": "incumbent", "within_budget": True, "gain_over_threshold": None}
            rows.append(dict(found.incumbent) | live)
            chosen = chosen if found.replaces else "incumbent"
        columns = [
            pl.Series("strategy", [row["strategy"] for row in rows]),
            pl.Series("recommended", [row["strategy"] == chosen for row in rows]),
            pl.Series("within_budget", [row["within_budget"] for row in rows]),
            pl.Series("review_share", [row["review_share"] for row in rows], pl.Float64),
        ]
        for name in _FIGURES:
            for suffix, part in (("", "estimate"), ("_low", "low"), ("_high", "high")):
                columns.append(pl.Series(name + suffix, [getattr(row[name], part, None) for row in rows], pl.Float64))
        return pl.DataFrame(columns)

    @property
    def reviewers(self) -> pl.DataFrame:
        """A row for each named reviewer, best first; none where the log does not name two.

        The columns are `reviewer`, `n_votes`, `observed_accuracy`, and `accuracy` with `accuracy_low` and
        `accuracy_high`, which is shrunken and allows for how hard each one's items were.
        """
        rows = [
            (each.reviewer, each.n_votes, each.observed_accuracy, *dict(each.accuracy).values())
            for each in ([] if isinstance(self._summary, CascadeSummary) else self._summary.reviewers)
        ]
        figures = dict.fromkeys(("observed_accuracy", "accuracy", "accuracy_low", "accuracy_high"), pl.Float64)
        return pl.DataFrame(rows, {"reviewer": pl.String, "n_votes": pl.Int64, **figures}, orient="row")

    @property
    def groups(self) -> pl.DataFrame:
        """Whom the policy fails: a row for each `policy`, `by`, `group`, `class` and `metric`.

        The policies are "team", which is the recommended one, "model" alone, and "threshold" with as many reviews.
        A cascade's are "cascade", "chain" and "alone", which is the best single source.
        `by` and `group` are null over all items. The metrics are `error` and `review_share`, whose class is null, and
        `precision`, `recall`, `false_positive_rate` and `false_negative_rate`. Each has its `estimate`, its 95%
        interval from `low` to `high`, and the `count` of items that it is a share of.
        """
        return groups_table(self._summary.subgroups)

    def items_to_label(self, n: int, *, keep: str | Sequence[str] = ()) -> pl.DataFrame:
        """The next `n` items whose truth is most worth having: `item`, `truth_prob` and an empty `truth`.

        They are drawn at random, the doubtful ones more often, so that the next plan stays unbiased. Fill in
        `truth` for all of them, and give the table to `plan` beside the log. The log's columns that are named
        in `keep` are carried along, as in `Policy.apply`. With an `incumbent`, the items are the
        disagreements with it, as in `Evaluation.items_to_label`.
        """
        log, n = self._request.log, as_whole(n, "n", 1)
        if self._pair is not None:
            return disagreements_to_label([self._pair], n, self._request.seed, keep)
        rows = np.flatnonzero(log.truth == MISSING)
        confidence = self._beliefs().max(axis=1)[rows]
        drawn, chance = draw_for_labelling(confidence, log.stake[rows], n, self._request.seed)
        return label_list(log, rows[drawn], chance, keep)

    def _beliefs(self) -> Floats:
        """After all that the log has on each item."""
        if isinstance(self._policy_file, PolicyFile):
            return step(self._policy_file, self._request.log).probs
        assert isinstance(self._request, CascadeRequest)
        return step_within(self._policy_file, self._request.answers, None).probs

    def _document(self) -> Document:
        if isinstance(self._summary, CascadeSummary):
            return with_incumbent(self._summary.document(), self._summary)
        return with_incumbent(self._summary.full_document(), self._summary)

    def _files(self) -> dict[str, str]:
        policies = {
            "policy.json": None if self.certified is False else self._policy,
            "challenger.json": self.challenger,
        }
        return {name: policy.to_json() for name, policy in policies.items() if policy} | super()._files()


def with_warning(plan: Plan, warning: str) -> Plan:
    summary = plan._summary.model_copy(update={"warnings": [warning, *plan.warnings]})
    return Plan(plan._request, summary, plan._policy_file, plan._pair, plan._challenger)


def plan(
    log: LogLike,
    budget: float | None = None,
    *,
    review_cost: float | str = 0.0,
    costs: CostsLike | None = None,
    stake: str | None = None,
    cluster: str | None = None,
    features: str | Sequence[str] = (),
    strategy: str | None = None,
    max_error: float | None = None,
    min_recall: Mapping[str, float] | None = None,
    confidence: float = USUAL_CONFIDENCE,
    models: str | Sequence[str] = (),
    abstentions: str | Sequence[str] = (),
    time: str | None = None,
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
    incumbent: Policy | PathLike | None = None,
    by: str | Sequence[str] = (),
    volume: float | None = None,
    prices: Mapping[str, float | str] | None = None,
    mistake_cost: float | str | None = None,
    max_spend: float | str | None = None,
    agree_with: str | None = None,
) -> Plan:
    """Compare the ways of teaming a model with its reviewers, out of sample, and recommend one.

    A log without votes gets a policy too: recalibrate, take the answer of least expected cost and, given a budget or
    a review cost, hand the doubtful items to a person who is assumed to be right.

    With `max_error` or `min_recall`, the policy is the least reviewing that is certified to keep those bounds. Where
    none is, `certified` is False, the verdict says what could be, and there is no policy.

    Args:
        log: A path or a data frame, with a row for each vote; or a list of them, which are stacked where they
            score different items and otherwise joined on the item.
        budget: The largest share of items that may be reviewed, from 0 to 1. By default there is no limit.
        review_cost: What one review costs, in the unit of `costs`. Without those, a mistake costs 1.
        costs: What each answer costs under each true class: a table with a column `truth` and a column for each
            answer, or a mapping `{truth: {answer: cost}}`. A gain is a negative cost.
        stake: A column that multiplies each item's costs, such as the amount of a payment.
        cluster: A column, such as the patient, whose items depend on each other and are never split across folds.
        features: Columns, known before a review, that may tell where the model or the reviewers do better.
        strategy: Deploy this one instead of the best: "model", "human", "threshold", "delegate", "combine" or
            "consult"; without votes, "model", "threshold" or "abstain".
        max_error: Guarantee that the whole team gives at most this share of wrong answers.
        min_recall: Guarantee that at least this share of a class is found, as in `{"melanoma": 0.95}`.
        confidence: The chance with which all of those bounds hold.
        models: Names of further models, whose scores are in columns such as `<name>_p_<class>`.
        abstentions: Votes, such as "unsure", that mean that the reviewer gave no answer.
        time: A column of dates. The plan says where the log changes over time. Where a column `model_version` names
            several versions, it is made for the latest, and the votes on the others' items only teach it about the
            reviewers.
        columns: Which column plays a role, where its name differs: `{"truth": "gold", "p_": "prob_"}`.
        seed: Deals the folds, and splits the log for a guarantee.
        incumbent: The live policy, or its path. Its budget, costs, columns, features and so on hold where none are
            given, and it stays the plan's `policy` unless the new one is proven better on the same items.
        by: Columns, such as the language, whose groups' error rates are compared. The policy does not read them.
        volume: Items a week, to state reviews, mistakes and cost by the week.
        prices: Plan a cascade: whom to ask first, whom next, and when to stop. It maps each model's name to what one
            call costs, or to a column of such prices. Its answers are in columns such as `<name>_prediction`.
            It, like `review_cost` and the next two options, may be written as money for many calls: "$2.50/1k".
        mistake_cost: For a cascade, what one wrong answer costs in the unit of the prices.
        max_spend: For a cascade, the most to spend on an item, on average.
        agree_with: For a cascade, a model whose answers stand for the truth.

    Raises:
        InputError: The log or an option cannot be used. The message says where and why.
    """
    require_tables()
    log, time = opened(log), as_name(time, "time")
    wanted = Wanted(
        columns={} if columns is None else columns,
        features=as_names(features, "features"),
        cluster=as_name(cluster, "cluster"),
        stake=as_name(stake, "stake"),
        models=as_names(models, "models"),
        abstentions=as_names(abstentions, "abstentions"),
        others=(*(by := as_names(by, "by")), *filter(None, [time])),
        rated=True,
    )
    limit = None if budget is None else as_share(budget, "budget")
    currency = Currency()
    price, forced = as_number(currency.number(review_cost), "review_cost", 0), _as_strategy(strategy, limit)
    seed, promise = as_whole(seed, "seed"), as_promise(max_error, min_recall, confidence)
    volume, live = as_volume(volume), as_any_policy(incumbent)
    if live is not None:
        promise = promise or (live.guarantee.promise if live.guarantee else None)
        # Under a guarantee, a plain policy's budget is the share that it turned out to need, and no limit.
        is_limit = live.guarantee is None or isinstance(live, CascadeFile)
        limit = live.budget if limit is None and is_limit else limit
        costs = costs_like(live) if costs is None and mistake_cost is None else costs
    prices, mistake_cost, max_spend = currency.prices(prices), currency.number(mistake_cost), currency.number(max_spend)
    if isinstance(live, CascadeFile):
        prices, agree_with = prices_like(live, prices, price), agree_with or live.agree_with
        mistake_cost = live.stated_mistake_cost if mistake_cost is None and costs is None else mistake_cost
        max_spend = live.max_spend if max_spend is None else max_spend
    elif live is not None and mistake_cost is None and PERSON not in (prices or ()):
        price = price or live.review_cost
    pricing = Pricing.checked(prices, price, mistake_cost, max_spend, agree_with)
    # The matrices are small, so threads only slow the arithmetic down and vary its last digits.
    with threadpool_limits(1):
        if pricing is not None:
            refuse_beside_prices(strategy=forced, features=wanted.features)
            wanted = replace(wanted if live is None else wanted_beside(live, wanted, pricing.prices), by_source=True)
            priced = read_request(
                log, wanted, pricing, costs, limit, seed, for_guarantee=promise is not None, time=time
            )
            return _planned_cascade(priced, promise, live, by, {"volume": volume, "currency": currency.sign})
        assert not isinstance(live, CascadeFile)
        if live is not None:
            wanted, forced = wanted_like(live, wanted), _as_strategy(strategy, limit)
        as_logged = read_current(load_table(log, "the log", wanted, sample=True), wanted, time)
        refuse_bare_label(as_logged, wanted)
        read, cautions = usable_evidence(as_logged, time, for_guarantee=promise is not None)
        notes = [*read.notes, *[UNDER_A_GUARANTEE] * bool(live and promise)]
        actions, matrix = costs_of(costs, read.classes, notes)
        request = Request(replace(read, notes=tuple(notes)), wanted, actions, matrix, limit, price, forced, seed)
        _check(request)
        request = replace(request, by=groupings_by(read, wanted, by), volume=volume)
        return reduce(with_warning, reversed(cautions), _planned(request, promise, live, as_logged))


def _planned(request: Request, promise: Promise | None, live: PolicyFile | None, as_logged: ReviewLog) -> Plan:
    if promise is not None:
        proven, policy = plan_guarantee(request, promise_for(request, promise))
        return Plan(request, proven, policy, None, live and policy)
    if live is not None and reads_other_scores(live, request):
        request = replace(request, log=replace(request.log, notes=(*request.log.notes, ON_ITS_OWN_SCORES)))
    contender = None if live is None else live_contender(live, request)
    summary, policy, challenger = plan_team(request) if len(request.log.votes) else plan_without_votes(request)
    if live is None or contender is None:
        return Plan(request, summary, policy)
    found = succession(pair := paired(contender, challenger, request, as_logged), request.seed)
    return Plan(request, with_succession(summary, found, live.budget), policy if found.replaces else live, pair, policy)


def _planned_cascade(
    request: CascadeRequest,
    promise: Promise | None,
    live: PolicyFile | CascadeFile | None,
    by: Sequence[str],
    for_the_report: Mapping[str, object],
) -> Plan:
    cautions, pooling = [*truth_cautions(request), *version_cautions(request)], np.ones(len(request.log))
    if promise is None:
        request, pooling = with_its_pilot_pooled(request)
    summary, policy, held = plan_cascade(request, promise)
    subgroups = cascade_subgroups(request, summary, held, by)
    summary = summary.model_copy(update={"subgroups": subgroups, **for_the_report}).in_words(request)
    summary = summary.model_copy(update={"warnings": [*cautions, *summary.warnings]})
    if live is None or promise is not None:
        notes = [*summary.notes, *[UNDER_A_GUARANTEE] * (live is not None)]
        return Plan(request, summary.model_copy(update={"notes": notes}), policy, None, live and policy)
    # Policies are compared by the chances as they were logged, whatever the plan made of those.
    parts = [scaled_down(part, pooling) for part in held["cascade", 0]]
    return Plan(request, *against_live(live, request, summary, policy, parts), policy)


def _as_strategy(name: str | None, budget: float | None) -> StrategyName | None:
    if name is None:
        return None
    if name not in (names := tuple(BY_NAME)):
        raise InputError(f"strategy is {quote(name)}, but must be one of {listing(names)}.")
    strategy = BY_NAME[names[names.index(name)]]
    if budget is not None and not strategy.within_budget(budget):
        raise InputError(
            f"The strategy {quote(name)} reviews every item, but the budget is {budget:g}. Drop the budget, or choose "
            f"{'delegate' if strategy.vote_stands else 'consult'}, which does the same within one."
        )
    return strategy.name


def _check(request: Request) -> None:
    log, cluster = request.log, request.wanted.cluster
    table = log.items.table
    if not len(log):
        raise table.error("there are no rows. Give a log with a row for each vote.")
    if is_bare_output(table, request.wanted):
        raise table.error(
            "this looks like the output of apply, whose p_ columns are the team's and not the model's. Add the votes "
            "to the original items, or run apply with --explore, which also writes the scores as logged."
        )
    if not log.stake.any():
        raise table.error("every stake is 0, so nothing is at stake. Name another column.", request.wanted.stake)
    if not len(log.votes):
        if request.strategy not in (None, *WITHOUT_VOTES):
            raise missing_role(log, "human", f"a person's vote, which the strategy {quote(request.strategy)} needs")
        return
    if request.strategy and BY_NAME[request.strategy].assumes_right:
        raise InputError(
            f"The strategy {quote(request.strategy)} assumes that a person is always right, but this log has votes, "
            "which show how often they are. Choose delegate, which uses that, or leave the votes out with --columns "
            "human=."
        )
    if (n_clusters := len(np.unique(log.clusters[log.reviewed]))) < OUTER_FOLDS:
        units = "items" if cluster is None else "clusters"
        raise table.error(
            f"only {n_clusters} {units} have a vote, and nothing can be tested out of sample with fewer than "
            f"{OUTER_FOLDS}. Collect more{'' if cluster is None else ', or name a finer cluster'}.",
            cluster,
        )
