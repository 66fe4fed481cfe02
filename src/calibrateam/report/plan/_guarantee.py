"""A plan with a guarantee, or the want of one: its summary, its sentences and its layout."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import PlainSerializer

from ..._base.errors import quote
from ..._base.words import amount, counted, joined, percent, share
from ...diagnostics._log_checks import Caution, PersonAssumedRight
from ...evaluation._inputs import Request
from ...evaluation._rule_rates import RuleRates, Shortfall
from ...policy._guarantee import Promise
from ...policy._strategies import BY_NAME
from ...stats._intervals import Interval
from .._cautions import worded
from .._charts import BLUE, INK, RED, as_percent, banded, label, whiskers
from .._document import Block, Cell, Chart, Document, Grid, Panels, Paragraph, Section, Tile
from .._figures import brief, cell, in_full, tile
from .._notes import subtitle, terms_notes
from ._summary import PlanSummary, review_tile, split_unit
from ._team import TeamSummary
from ._without_votes import SummaryWithoutVotes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 4
_MOST_CHARTED = 4


def _named_bounds(short: Shortfall) -> dict[str, Any]:
    return short.model_dump() | {"missed": ["error" if name is None else f"recall of {name}" for name in short.missed]}


class GuaranteeSummary(PlanSummary):
    kind: Literal["guarantee"] = "guarantee"
    certified: bool
    guarantee: Promise
    """What was asked for."""
    assumes_perfect_reviewers: bool
    """Whether the log has no votes, so that a person is assumed to be right."""
    n_fitting: int
    n_certifying: int
    test: Literal["binomial", "betting"]
    rule: RuleRates
    """The certified policy or, where there is none, the safest rule within the budget."""
    without_favouring: RuleRates | None
    """As many reviews without the lean, where there is one."""
    model_alone: RuleRates
    shortfall: Annotated[Shortfall, PlainSerializer(_named_bounds)] | None
    by_share: list[RuleRates]
    """For other shares of reviews, the rule that is forecast to be as safe. These are not certified."""
    comparison: TeamSummary | SummaryWithoutVotes
    """The ordinary plan, at the certified share of reviews. It carries no guarantee."""

    def in_words(self, request: Request, cautions: list[Caution]) -> Self:
        words = {"verdict": _verdict(self), "explanation": _explanation(self)}
        # The ordinary plan may ask a person where this one does not.
        inherited = [each for each in self.comparison.warnings if each not in worded([PersonAssumedRight()])]
        return self.model_copy(
            update=words | {"warnings": worded(cautions) + inherited, "notes": _notes(request, self)}
        )

    def document(self) -> Document:
        table, charts = _table(self), _charts(self)
        return Document(
            title="A guarantee for your team" if self.certified else "This guarantee cannot be given",
            subtitle=subtitle(self.source, self.counts, len(self.classes)),
            verdict=self.verdict,
            explanation=self.explanation,
            warnings=self.warnings,
            tiles=_tiles(self),
            sections=[
                Section("The evidence", [table]),
                Section("What more or fewer reviews would do", _trade_off(self, charts)),
                *(self.comparison.member_sections() if isinstance(self.comparison, TeamSummary) else []),
            ],
            table=table,
            chart=charts[0],
            notes=self.notes,
            is_bad_news=not self.certified,
        )


# The sentences.


def exactly(rate: float) -> str:
    """A bound as the user gave it, never rounded."""
    return f"{100 * rate:.10g}%"


def promised(promise: Promise) -> str:
    parts = [] if promise.max_error is None else [f"at most {exactly(promise.max_error)} wrong answers"]
    floors = [f"{exactly(floor)} for {quote(name)}" for name, floor in promise.min_recall.items()]
    return joined(parts + [f"a recall of at least {joined(floors)}"] * bool(floors))


def _seen(rate: Interval | None) -> str:
    return "not known" if rate is None else brief(rate, percent)


def _doing(rule: RuleRates) -> str:
    if rule.review_share == 0:
        return "The model can decide every item, with no reviews"
    fate = (
        "let their answer stand" if BY_NAME[rule.strategy].vote_stands else "merge their vote with the model's scores"
    )
    return f"Send {share(rule.review_share)} of items to a person, and {fate}"


def _verdict(plan: GuaranteeSummary) -> str:
    promise, confidence = promised(plan.guarantee), f"with {exactly(plan.guarantee.confidence)} confidence"
    condition = ", if the person is always right" * (plan.assumes_perfect_reviewers and plan.rule.review_share > 0)
    if (short := plan.shortfall) is None:
        leaning = [quote(name) for name, weight in plan.rule.miss_weights.items() if weight > 1]
        lean = f". In doubt, the policy favours {joined(leaning)}" * bool(leaning)
        if len(alarms := list(plan.rule.false_alarms.values())) == 1 and leaning:
            lean += f", and so gives that answer to {_seen(alarms[0])} of the items that are not {leaning[0]}"
        whole = " from the whole team, reviewers' mistakes included" * (plan.rule.review_share > 0 and not condition)
        return f"Certified, {confidence}{condition}: {promise}{whole}. {_doing(plan.rule)}{lean}."
    within = "" if plan.budget in (None, 1) else f" within a budget of {share(plan.budget or 0)}"
    fails = "cannot" if short.fewest_items is None else "is too small to"
    refusal = f"Not certified: this log {fails} show {promise}{within}, {confidence}."
    if short.attainable is None or short.attainable_rule is None:
        return f"{refusal} Nor can it show any weaker bound."
    asked = short.attainable_rule.review_share
    reviews = f"by reviewing {share(asked)} of items" if asked else "with no reviews"
    price = f", at about {_seen(short.attainable_rule.error)} wrong answers" * (plan.guarantee.max_error is None)
    condition = ", if the person is always right" * (plan.assumes_perfect_reviewers and bool(asked))
    return f"{refusal} It can certify {promised(short.attainable)}, {reviews}{price}{condition}."


def _figures(rule: RuleRates) -> str:
    parts = [f"{in_full(rule.error, percent)} wrong answers"] if rule.error else []
    recalls = [(name, rate) for name, rate in rule.recall.items() if rate][:_MOST_NAMED]
    return joined(parts + [f"a recall of {in_full(rate, percent)} for {quote(name)}" for name, rate in recalls])


def _explanation(plan: GuaranteeSummary) -> str:
    items = f"On the {counted(plan.n_certifying, 'item')} kept aside for the test"
    if plan.shortfall is not None:
        short, reviewed = plan.shortfall, share(plan.rule.review_share)
        tried = f"even the most cautious rule gave no proof: it reviewed {reviewed}, and had {_figures(plan.rule)}"
        tried = f"the most cautious rule within the budget had {_figures(plan.rule)}" if short.budget_needed else tried
        offer = f" For the weaker guarantee, plan again with {flags_for(short.attainable)}." if short.attainable else ""
        return f"{items}, {tried}. {_remedies(plan, short)} No policy was made.{offer}"
    explanation = f"{items}, the policy had {_figures(plan.rule)}."
    if (plain := plan.without_favouring) is None:
        return f"{explanation} The model alone had {_seen(plan.model_alone.error)} wrong answers."
    changes = [f"wrong answers go from {_seen(plain.error)} to {_seen(plan.rule.error)}"]
    for name in [name for name, weight in plan.rule.miss_weights.items() if weight > 1][:_MOST_NAMED]:
        recalls, alarms = (
            " to ".join(_seen(getattr(each, rate)[name]) for each in (plain, plan.rule))
            for rate in ("recall", "false_alarms")
        )
        changes.append(f"for {quote(name)}, recall goes from {recalls} and false alarms from {alarms} of other items")
    if plan.measure == "cost" and plain.cost and plan.rule.cost:
        changes.append(
            f"the cost per item goes from {amount(plain.cost.estimate)} to {amount(plan.rule.cost.estimate)}"
        )
    return f"{explanation} Favouring has a price: with about as many reviews, {'; '.join(changes)}."


def flags_for(promise: Promise) -> str:
    flags = [f"--min-recall {shlex.quote(f'{name}={exactly(floor)}')}" for name, floor in promise.min_recall.items()]
    return " ".join(flags if promise.max_error is None else [f"--max-error {exactly(promise.max_error)}", *flags])


def _remedies(plan: GuaranteeSummary, short: Shortfall) -> str:
    parts = []
    if short.fewest_items is not None:
        parts.append(
            f"The log is too small: even without one mistake, this takes about {short.fewest_items:,} items like "
            f"these, and it has {plan.counts.n_items:,}."
        )
    if short.budget_needed is not None:
        parts.append(f"What you asked for is certified if about {share(short.budget_needed)} of items may be reviewed.")
    if short.n_without_truth:
        parts.append(
            f"{counted(short.n_without_truth, 'item')} without a truth had to be counted against every bound. Fill "
            "those in and plan again, which will also show whether more items are needed."
        )
    elif short.missed and short.too_few_to_fit:
        parts.append(
            f"That rule was fitted on only {counted(plan.n_fitting, 'item')}, with too few true labels for its failure "
            "to say much of the model or the reviewers. Label more, and plan again."
        )
    elif short.missed:
        parts.append(
            "That rule probably breaks a bound, so more labels are unlikely to help: it takes "
            f"{'more reviews, ' * (plan.budget not in (None, 1))}a better model or better reviewers."
        )
    elif short.more_items is not None:
        rare = " Only those of a class with a floor count towards it." * bool(plan.guarantee.min_recall)
        parts.append(f"Roughly {short.more_items:,} more items, labelled like these, would probably be enough.{rare}")
        if any(weight > 1 for weight in plan.rule.miss_weights.values()):
            parts.append("A rule with fewer false alarms would take more.")
    elif short.budget_needed is None:
        parts.append("It is not clear that any rule meets the bounds. Only more labels can tell.")
    return " ".join(parts)


def _notes(request: Request, plan: GuaranteeSummary) -> list[str]:
    log, promise, cluster = request.log, plan.guarantee, request.wanted.cluster
    unit = split_unit(request)
    test = "exact binomial tests" if plan.test == "binomial" else "betting tests, which hold at any sample size"
    notes = [
        f"The log was split at random by {unit}. {counted(plan.n_fitting, 'item')} fitted the team and put the "
        f"candidate rules in order, safest first. The other {plan.n_certifying:,} tested them in that order, by "
        f"{test}, up to the first failure.",
        f"The confidence means that at most {exactly(round(1 - promise.confidence, 12))} of logs lead to a policy that "
        "breaks a bound. The bounds are on long-run rates, for future items and reviewers like these, and only if the "
        "model was not trained on this log. Trying seeds or options until one passes spends that confidence.",
    ]
    if plan.certified:
        notes += [
            "The saved policy is the very one that was tested. It is certified with one review of every item that it "
            "asks about, and no others. A smaller apply --budget voids the guarantee, and so do --explore and "
            "--max-reviews.",
            f"{_aim(request, plan)} The certifying items chose where to stop, so the policy's own figures on them are "
            "a little hopeful. The bounds allow for that.",
        ]
    if cluster is not None:
        notes.append("The guarantee assumes that clusters are independent, and no larger than those that certified it.")
    for column, chances in (
        ("truth_prob", log.truth_prob),
        ("review_prob", None if plan.assumes_perfect_reviewers else log.review_prob),
    ):
        notes += [f"The guarantee rests on the chances in the column {column}."] * (chances is not None)
    if request.wanted.stake is not None:
        notes.append("The bounds count items, whatever their stake. Reviews still go first where more is at stake.")
    return notes + terms_notes(request)


def _aim(request: Request, plan: GuaranteeSummary) -> str:
    if request.review_cost:
        return "Reviews have a price, so the aim was the least total cost that keeps the bounds."
    if plan.guarantee.max_error is not None and request.costs.matrix is None:
        return "The aim was the least reviewing that keeps the bounds."
    measure = "cost" if plan.measure == "cost" else "wrong answers"
    return (
        "Favouring a class might alone keep the bounds, at a high price in other mistakes. So the aim was the least "
        f"reviewing that keeps them with no more {measure} than the model alone or, failing that, with nearly the "
        "least possible."
    )


# The layout.


def _tiles(plan: GuaranteeSummary) -> list[Tile]:
    confidence = f"{exactly(plan.guarantee.confidence)} confidence"
    if not plan.certified:
        return [Tile("Guarantee", "None", f"at {confidence}"), Tile("Policy", "Not saved")]
    tiles = [review_tile(plan.rule.review_share, plan.budget)]
    if plan.guarantee.max_error is not None:
        tiles.append(Tile("Wrong answers", f"≤ {exactly(plan.guarantee.max_error)}", confidence))
    floors = list(plan.guarantee.min_recall.items())[:_MOST_CHARTED]
    tiles += [Tile(f"Recall of {quote(name)}", f"≥ {exactly(floor)}", confidence) for name, floor in floors]
    if len(floors) == 1:
        tiles.append(tile("False alarms", plan.rule.false_alarms[floors[0][0]], percent))
    return tiles + [tile("Wrong answers", plan.rule.error, percent)] * (plan.guarantee.max_error is None)


def _table(plan: GuaranteeSummary) -> Grid:
    alone = "Model alone" + ", at your costs" * (plan.measure == "cost")
    rules = {"The policy" if plan.certified else "Most cautious rule": plan.rule}
    if plan.shortfall and plan.shortfall.attainable_rule:
        rules["The weaker guarantee"] = plan.shortfall.attainable_rule
    rules |= ({"Without favouring": plan.without_favouring} if plan.without_favouring else {}) | {
        alone: plan.model_alone
    }
    shown, promise = rules.values(), plan.guarantee
    limit = "" if promise.max_error is None else f"≤ {exactly(promise.max_error)}"
    budget = "" if plan.budget is None else f"≤ {share(plan.budget)}"
    rows: list[list[str | Cell]] = [
        ["Items reviewed", budget, *(share(each.review_share) for each in shown)],
        ["Wrong answers", limit, *(cell(each.error, percent) for each in shown)],
    ]
    for name, floor in promise.min_recall.items():
        rows += [
            [f"Recall of {quote(name)}", f"≥ {exactly(floor)}", *(cell(each.recall[name], percent) for each in shown)],
            [f"False alarms for {quote(name)}", "", *(cell(each.false_alarms[name], percent) for each in shown)],
        ]
    if plan.measure == "cost":
        rows.append(["Cost per item", "", *(cell(each.cost, amount) for each in shown)])
    caption = f"On {counted(plan.n_certifying, 'item')} kept aside for the test, with two-sided 95% intervals."
    caption += f" The other {plan.n_fitting:,} fitted every rule, and the model's recalibration."
    caption += " A guarantee is one-sided, so an interval may cross its bound." * plan.certified
    caption += " False alarms, or false positives, are a share of the other items." * bool(promise.min_recall)
    return Grid(["", "Asked for", *rules], rows, caption)


def _chart(
    plan: GuaranteeSummary, title: str, rate_of: Callable[[RuleRates], Interval | None], bound: float | None
) -> Chart:
    points = [(each.review_share, rate) for each in plan.by_share if (rate := rate_of(each))]

    def draw(axes: "Axes") -> None:
        if len(points) > 1:
            banded(axes, [x for x, _ in points], [rate for _, rate in points], "Other rules", BLUE, linewidth=2)
        if own := rate_of(plan.rule):
            name = "The policy" if plan.certified else "Most cautious rule"
            whiskers(axes, [plan.rule.review_share], [own], name, INK, markersize=7)
        if bound is not None:
            axes.axhline(bound, color=RED, linestyle="--", linewidth=1.5, label="Bound")
        axes.set(xlabel="Share of items reviewed", ylabel=label(title), xlim=(-0.02, 1.02))
        as_percent(axes.xaxis)
        as_percent(axes.yaxis)

    return Chart(title, "On the certifying items, with 95% intervals.", draw)


def _charts(plan: GuaranteeSummary) -> list[Chart]:
    def of_class(name: str, floor: float) -> list[Chart]:
        return [
            _chart(plan, f"Recall of {quote(name)}", lambda rule: rule.recall[name], floor),
            _chart(plan, f"False alarms for {quote(name)}", lambda rule: rule.false_alarms[name], None),
        ]

    floors = list(plan.guarantee.min_recall.items())[:_MOST_CHARTED]
    errors = [_chart(plan, "Wrong answers", lambda rule: rule.error, plan.guarantee.max_error)]
    return errors * (plan.guarantee.max_error is not None) + [chart for floor in floors for chart in of_class(*floor)]


def _trade_off(plan: GuaranteeSummary, charts: list[Chart]) -> list[Block]:
    # The rules that are as cautious as a floor that failed give its class to nearly everything.
    if len(plan.by_share) < 2 or (plan.guarantee.min_recall and not plan.certified):
        return []
    intro = "The line shows other shares of reviews. None of them is certified."
    if plan.guarantee.min_recall:
        intro += (
            " Each favours the class as far as it must to be as safe as the marked rule, and pays in false alarms. "
            "To certify another, plan again with a budget, a bound on errors or a cost of review."
        )
    return [Paragraph(intro), Panels(charts) if len(charts) > 1 else charts[0]]
