"""The comparison of saved policies on a log: its summary, its sentences and its layout.

A plan that starts from a live policy speaks of its pair in the same words.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from .._base.errors import listing, quote
from .._base.words import Format, amount, counted, joined, percent, points, share
from ..data import Wanted
from ..diagnostics._log_checks import Caution
from ..evaluation._inputs import Counts, Measure
from ..evaluation._policies import Standard
from ..evaluation._subgroups import Subgroups
from ..evaluation._succession import FEWEST_LABELS, Contrast, Decision, PolicyPerformance
from ..evaluation._workload import Week
from ..policy._reading import InputFinding
from ._cautions import worded
from ._charts import BLUE, GREEN, GREY, INK, RED, label, whiskers
from ._document import Block, Cell, Chart, Document, Grid, Paragraph, Section, Tile, in_paragraphs
from ._figures import brief, cell, in_full, span, tile
from ._notes import coverage_notes, subtitle
from ._run import run_caution
from ._subgroups import SubgroupReport
from ._summary import VerbSummary
from ._workload import week_blocks, weeks_sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DECISIONS = {"switch": "better", "keep": "no better", "undecided": "not settled"}
_TOPPED_UP = (
    "The items that a policy asks about have far more reviews than their review_prob allows, as when missing reviews "
    "were made up later. So that column was set aside, and the chances were estimated from what each policy asks."
)
_COLOURS = {"switch": GREEN, "keep": RED, "undecided": BLUE}


class EvaluationSummary(VerbSummary):
    kind: Literal["evaluation"] = "evaluation"
    verdict: str = ""
    explanation: str = ""
    warnings: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    decision: Decision | None
    """Null for a single policy."""
    recommended: str
    """The policy to run: the first, unless another is proven better."""
    budget: float | None
    """Null where each policy ran as it was planned."""
    review_cost: float
    mistake_cost: float = 1
    """It multiplies the costs of answers, to put them in the unit of a cascade's prices."""
    measure: Measure
    policies: list[PolicyPerformance]
    contrasts: list[Contrast]
    """Each later policy against the first."""
    source: str
    counts: Counts
    classes: list[str]
    subgroups: Subgroups | None = None
    """Each policy's rates by class and group."""
    week: Week | None = None
    """Null where no volume was given."""

    @property
    def leading(self) -> Contrast:
        """The contrast that the verdict rests on."""
        return leading(self.contrasts)

    def performance_of(self, name: str) -> PolicyPerformance:
        return next(each for each in self.policies if each.policy == name)

    @property
    def _challenger(self) -> str:
        """The policy that the verdict weighs against the first or, without one, the first itself."""
        return self.leading.policy if self.contrasts else self.recommended

    def _report(self, found: Subgroups, subject: str, *, with_baselines: bool) -> SubgroupReport:
        names = {each.policy: quote(each.policy) for each in self.policies}
        if not with_baselines or not (baselines := {name: name for name in found.confusion if name not in names}):
            return SubgroupReport(found, names, subject)
        first = names[self.policies[0].policy]
        caveat = f"The baselines use the model of {first}, and thresholding reviews as many items as {first} does."
        return SubgroupReport(found, names | baselines, subject, caveat)

    def in_words(
        self,
        standard: Standard,
        wanted: Wanted,
        cautions: list[Caution],
        findings: Mapping[str, Sequence[InputFinding | Caution]],
        notes: list[str],
        in_shadow: bool,
    ) -> Self:
        """`findings` are about the log as each policy reads it."""
        warnings = [*_fitted_cautions(self), *_unreviewed_cautions(self), *_unequal_cautions(self), *worded(cautions)]
        warnings += [*_own_cautions(findings), *[_TOPPED_UP] * standard.topped_up]
        notes = [*standard.log.notes, *notes, *_method_notes(self, standard, wanted)]
        verdict, weekly, gaps = _verdict(self, in_shadow), "", ""
        if self.week:
            weekly = weeks_sentence(
                self.week, {name: quote(name) for name in (self.policies[0].policy, self._challenger)}
            )
        if self.subgroups:
            chosen, challenger = (
                self._report(self.subgroups, name, with_baselines=not self.contrasts)
                for name in (self.recommended, self._challenger)
            )
            verdict = f"{verdict} {chosen.weak_class_sentence()}".strip()
            # The challenger's sentence gives the first policy's gap too.
            gaps = challenger.gap_summary() or chosen.gap_summary()
        words = {"verdict": verdict, "explanation": in_paragraphs(_explanation(self), weekly, gaps)}
        return self.model_copy(update=words | {"warnings": warnings, "notes": notes})

    def document(self) -> Document:
        table = policy_grid(self.policies, self.contrasts, self.measure, self.recommended)
        chart = gain_chart(self.policies[0].policy, self.contrasts, self.measure) if self.contrasts else _levels(self)
        report = self._report(self.subgroups, self._challenger, with_baselines=True) if self.subgroups else None
        others = quote(self.contrasts[0].policy) if len(self.contrasts) == 1 else "another policy"
        first = quote(self.policies[0].policy)
        title = f"Should {others} replace {first}?" if self.contrasts else f"How {first} does on this log"
        return Document(
            title=title,
            subtitle=subtitle(self.source, self.counts, len(self.classes)),
            verdict=self.verdict,
            explanation=self.explanation,
            warnings=self.warnings,
            tiles=_tiles(self),
            sections=[
                Section("The policies side by side" if self.contrasts else "The policy", [table, chart]),
                Section("In a week", week_blocks(self.week, {each.policy: each.policy for each in self.policies})),
                *(report.sections() if report else []),
                Section("What the comparison rests on", _evidence_blocks(self)),
            ],
            table=table,
            chart=chart,
            notes=self.notes,
            after_table=report.in_terminal() if report else (),
        )


def leading(contrasts: Sequence[Contrast]) -> Contrast:
    """The largest proven gain or, without one, the most promising of those that are still open."""
    rank = {"keep": 0, "undecided": 1, "switch": 2}
    return max(contrasts, key=lambda each: (rank[each.decision], each.gain.low + each.gain.high))


# The sentences.


def _spend(found: PolicyPerformance) -> str:
    return amount(1000 * (found.spend or 0))


def outcome(found: PolicyPerformance, measure: Measure) -> str:
    if found.spend is not None:
        return f"{in_full(found.error, percent, ' wrong answers')} and a spend of {_spend(found)} per 1,000 items"
    if measure == "error":
        return in_full(found.error, percent, " wrong answers")
    return f"a cost per item of {in_full(found.cost, amount)}"


def difference(found: Contrast, measure: Measure) -> str:
    """What the challenger does, as in "makes 1.2 fewer mistakes in 100 items (0.4 to 2.0)"."""
    gain, show = found.gain, points if measure == "error" else amount
    less, more, unit = (
        ("fewer", "more", "mistakes in 100 items") if measure == "error" else ("less", "more", "per item")
    )
    verb = "makes" if measure == "error" else "costs"
    if gain.low == gain.high == 0:
        return "does exactly the same on every item"
    if gain.low > 0 or gain.high < 0:
        size, way = (gain, less) if gain.low > 0 else (-gain, more)
        return f"{verb} {brief(size, show)} {way} {unit}" + f" ({span(size, show)})" * (size.estimate is not None)
    return f"{verb} anything from {show(-gain.low)} {more} to {show(gain.high)} {less} {unit}"


def what_would_settle(found: Contrast, *, in_shadow: bool = False) -> str:
    """The evidence that an undecided comparison lacks. A store can ask its auditors about a policy `in_shadow`."""
    need = found.need
    assert need is not None
    how = "calibrateam store draw-audits STORE {} asks for them" if in_shadow else "--items-to-label {} lists them"
    reviews = f"have people review the {counted(need.votes, 'unreviewed item')} that either policy would ask about"
    unlabelled = found.n_disagreements - found.n_labelled
    start = f" Start with the {unlabelled:,} in this log: {how.format(unlabelled)}." * (unlabelled > 0)
    if in_shadow and found.policy in found.flatters:
        return (
            "Only items that came after its plan can prove it. Once it has run in shadow for a while, and those items' "
            f"reviews are done, get labels where the two disagree: {how.format(need.labels or 'N')}."
        )
    if in_shadow and need.votes:
        return (
            "Leave it in shadow, so that random reviews reach more of the items that only it asks about; a larger "
            f"--explore does that sooner. It also takes labels where the two disagree.{start}"
        )
    if need.labels is None:
        return f"Labels alone cannot settle it: first {reviews}."
    labels = f"about {counted(need.labels, 'more label')} where the two disagree"
    if need.items:
        then = " Have people review what either policy asks about." if need.votes else start
        return f"Settling it may take {labels}, which means about {counted(need.items, 'further item')}.{then}"
    if need.votes:
        return f"To settle it, {reviews}, and then get {labels}."
    return f"To settle it, get {labels}: {how.format(need.labels)}."


def evidence(found: Contrast, n_items: int) -> str:
    """Which items the difference was taken on."""
    among = "items" if found.n_items == n_items else "items that neither was fitted on"
    if not found.n_disagreements:
        return f"They give the same answers on all {found.n_items:,} {among}."
    labelled = (
        "each" if found.n_labelled == found.n_disagreements else f"{found.n_labelled:,}" if found.n_labelled else "none"
    )
    return (
        f"They disagree on {found.n_disagreements:,} of the {found.n_items:,} {among}, and {labelled} of those "
        f"{'have' if 1 < found.n_labelled < found.n_disagreements else 'has'} a true label."
    )


def _verdict(summary: EvaluationSummary, in_shadow: bool) -> str:
    first, measure = summary.policies[0], summary.measure
    if not summary.contrasts:
        return f"{quote(first.policy)} reviews {share(first.review_share)} of items, with {outcome(first, measure)}."
    found = summary.leading
    live, other = quote(first.policy), quote(found.policy)
    if found.decision == "switch":
        return f"Switch to {other}. It {difference(found, measure)} than {live}."
    if found.decision == "keep":
        who = other if len(summary.contrasts) == 1 else f"The best of the others, {other},"
        slight = ", so there is no gain worth having" * (found.gain.high > 0)
        return f"Keep {live}. {who} {difference(found, measure)}{slight}."
    return f"Keep {live} for now: {other} is not proven better. {what_would_settle(found, in_shadow=in_shadow)}"


def _explanation(summary: EvaluationSummary) -> str:
    first, measure = summary.policies[0], summary.measure
    if not summary.contrasts:
        return "Give a second policy to see whether it should replace this one."
    found = summary.leading
    other = summary.performance_of(found.policy)
    sentences = [
        f"{quote(each.policy)} reviews {share(each.review_share)} of items, with {outcome(each, measure)}."
        for each in (first, other)
    ]
    if found.decision == "undecided":
        sentences.append(f"On the same items, {quote(other.policy)} {difference(found, measure)}{why_open(found)}.")
    sentences.append(evidence(found, summary.counts.n_items))
    if found.need and found.need.votes:
        sentences.append("They may disagree on more once the missing votes are in.")
    return " ".join(sentences)


def why_open(found: Contrast) -> str:
    """Why a difference whose range leaves out 0 decides nothing."""
    if found.assumed:
        return ", but only by the policies' own beliefs, as there are no true labels to check them against"
    if found.gain.low <= 0 <= found.gain.high:
        return ""
    if found.n_labelled < min(FEWEST_LABELS, found.n_disagreements):
        return ", but on too few true labels to trust"
    if found.flatters:
        return ", but the better one was fitted on these very items"
    return ", but among so many challengers one may look that good by luck"


def _fitted_cautions(summary: EvaluationSummary) -> list[str]:
    cautions, n_truths = [], summary.counts.n_truths
    for each in summary.policies:
        if not each.n_fitted:
            continue
        own = [found for found in summary.contrasts if each.policy in (found.policy, summary.policies[0].policy)]
        whole = each.n_fitted >= 0.99 * n_truths
        part = "this very log" if whole else f"part of this log ({each.n_fitted:,} of its {n_truths:,} true labels)"
        if own and not any(found.flatters for found in own):
            remedy = "The gains and the verdict rest on the other items only."
        else:
            remedy = "This log can show that it is worse, but not that it is better. " * bool(own)
            remedy += "Evaluate it on items from after its plan."
        cautions.append(f"{quote(each.policy)} was planned on {part}, so its figures are too good. {remedy}")
    return cautions


def _own_cautions(findings: Mapping[str, Sequence[InputFinding | Caution]]) -> list[str]:
    """Each is said once, and names its policies unless it holds for all."""
    holders: dict[str, list[str]] = {}
    for name, own in findings.items():
        for each in own:
            holders.setdefault(worded([each])[0] if isinstance(each, Caution) else run_caution(each), []).append(name)
    return [text if len(names) == len(findings) else f"For {listing(names)}: {text}" for text, names in holders.items()]


def _unreviewed_cautions(summary: EvaluationSummary) -> list[str]:
    return [
        f"{quote(each.policy)} asks about kinds of item that nobody in this log reviewed. Its figures are bounds: from "
        "every such review being right to every one being wrong."
        for each in summary.policies
        if each.error.estimate is None
    ]


def _unequal_cautions(summary: EvaluationSummary) -> list[str]:
    first, *others = summary.policies
    return [
        f"{quote(each.policy)} reviews {share(each.review_share)} of items and {quote(first.policy)} "
        f"{share(first.review_share)}, yet reviews were counted as free, which favours the one that asks more. Give "
        "--budget to hold them to one share, or --review-cost to price a review."
        for each in others
        if not summary.review_cost
        and summary.budget is None
        and abs(each.review_share - first.review_share) > max(0.01, 0.15 * first.review_share)
    ]


def _method_notes(summary: EvaluationSummary, standard: Standard, wanted: Wanted) -> list[str]:
    how = "as it was planned" if summary.budget is None else f"with a budget of {share(summary.budget)}"
    mistakes = "every wrong answer costs 1" if standard.prices.costs.matrix is None else "answers cost as in the table"
    mistakes += "" if wanted.stake is None else f", times the item's {quote(wanted.stake)}"
    mistakes += f", times {amount(summary.mistake_cost)} in the unit of the prices" * (summary.mistake_cost != 1)
    mistakes += ", each call of a model costs its price" * (summary.policies[0].spend is not None)
    review = f"a review costs {summary.review_cost:g}" if summary.review_cost else "reviews are free"
    who, scoring = "The policy", f"In scoring it, {mistakes}, and {review}."
    if summary.contrasts:
        who = "Each policy"
        scoring = f"All were scored alike: {mistakes}, and {review}. Unless given, the costs are the first policy's."
    notes = [
        f"{who} ran {how}, and saw a vote only where it asked for one. Ranges are 95% intervals.",
        scoring,
        *coverage_notes(standard.log, wanted, standard.design),
    ]
    if len(standard.log.votes) > standard.log.reviewed.sum():
        notes.append("Each vote was one trial of a policy with one reviewer, and every item weighs the same.")
    if unrecorded := [quote(each.policy) for each in summary.policies if each.n_fitted is None]:
        notes.append(
            f"It is not recorded which items {joined(unrecorded)} {'was' if len(unrecorded) == 1 else 'were'} planned "
            "on. A policy looks too good on those, so leave them out of the log."
        )
    return notes


# The layout.


def gain_tile(name: str, found: Contrast, measure: Measure) -> Tile:
    shown = cell(found.gain, _gain_format(measure))
    detail = f"{shown.detail}{': not proven' * (found.decision == 'undecided')}"
    return Tile(name if measure == "cost" else f"{name}, in 100 items", shown.text, detail)


def _gain_format(measure: Measure) -> Format:
    return points if measure == "error" else amount


def _tiles(summary: EvaluationSummary) -> list[Tile]:
    first, measure = summary.policies[0], summary.measure
    if not summary.contrasts:
        cost = [tile("Cost per item", first.cost, amount)] * (measure == "cost")
        cost = [Tile("Spend per 1,000 items", _spend(first))] * (first.spend is not None) + cost
        return [Tile("Items reviewed", share(first.review_share)), tile("Wrong answers", first.error, percent), *cost]
    found = summary.leading
    tiles = [
        Tile("Verdict", {"switch": "Switch", "keep": "Keep", "undecided": "Not settled"}[found.decision]),
        gain_tile("Mistakes saved" if measure == "error" else "Cost saved per item", found, measure),
        Tile("Disagreements", f"{found.n_disagreements:,}", f"{found.n_labelled:,} with a true label"),
    ]
    if (need := found.need) and need.votes and not need.items:
        tiles.append(Tile("More reviews needed", f"{need.votes:,}", "in this log"))
    if need and need.labels is not None:
        where = f"among {need.items:,} further items" if need.items else "in this log"
        tiles.append(Tile("More labels needed", f"{need.labels:,}", where))
    return tiles


def policy_grid(
    policies: Sequence[PolicyPerformance], contrasts: Sequence[Contrast], measure: Measure, recommended: str
) -> Grid:
    first, rows, has_spend = policies[0].policy, [], policies[0].spend is not None
    for each, found in zip(policies, [None, *contrasts], strict=True):
        row = [Cell(each.policy, _DECISIONS[found.decision] if found else ""), Cell(percent(each.review_share))]
        row += [
            cell(each.error, percent),
            *[Cell(_spend(each))] * has_spend,
            *[cell(each.cost, amount)] * (measure == "cost"),
        ]
        rows.append(row + [cell(found.gain, _gain_format(measure)) if found else Cell("")] * bool(contrasts))
    columns = [
        "Policy",
        "Reviewed",
        "Wrong answers",
        *["Spend per 1,000"] * has_spend,
        *["Cost per item"] * (measure == "cost"),
    ]
    caption = "With 95% intervals." + " The cost is that of the mistakes, plus the spend." * has_spend
    if contrasts:
        columns.append("Mistakes saved in 100 items" if measure == "error" else "Cost saved per item")
        caption += (
            f" A saving is against {quote(first)} on the same items, so it can be clear where the other ranges overlap."
        )
        unseen = any(each.n_fitted for each in policies) and not all(found.flatters for found in contrasts)
        caption += " It leaves out the items that either was fitted on." * unseen
    marked = [[each.policy for each in policies].index(recommended)] if contrasts else []
    return Grid(columns, rows, caption, marked=marked)


def gain_chart(first: str, contrasts: Sequence[Contrast], measure: Measure) -> Chart:
    what = "Mistakes saved in 100 items" if measure == "error" else "Cost saved per item"

    def draw(axes: "Axes") -> None:
        axes.axvline(0, color=GREY, linewidth=1.2)
        for place, found in enumerate(contrasts):
            whiskers(axes, [place], [found.gain], "", _COLOURS[found.decision], sideways=True, markersize=8)
        reach = 1.15 * max(max(-found.gain.low, found.gain.high) for found in contrasts) or 0.01
        axes.set_yticks(range(len(contrasts)), [label(found.policy) for found in contrasts])
        axes.set(xlim=(-reach, reach), ylim=(len(contrasts) - 0.5, -0.5), xlabel=what)
        axes.xaxis.set_major_formatter(lambda value, _: f"{value * (100 if measure == 'error' else 1):.6g}")
        axes.locator_params(axis="x", nbins=6)
        axes.grid(axis="y", visible=False)

    caption = (
        f"Right of the line is better than {quote(first)}, and left is worse. A bar is a 95% interval, and one that "
        "crosses the line proves nothing."
    )
    return Chart(f"{what}, against {quote(first)}", caption, draw, height=1.3 + 0.4 * len(contrasts))


def _levels(summary: EvaluationSummary) -> Chart:
    only, is_error = summary.policies[0], summary.measure == "error"
    what = "Wrong answers" if is_error else "Cost per item"

    def draw(axes: "Axes") -> None:
        whiskers(axes, [0], [only.cost], "", INK, sideways=True, markersize=8)
        axes.set_yticks([0], [label(only.policy)])
        axes.set(xlim=(min(0, axes.get_xlim()[0]), None), xlabel=what)
        axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:.6g}%" if is_error else f"{value:.6g}")

    return Chart(what, "Lower is better. The bar is a 95% interval.", draw, height=1.7)


def _evidence_blocks(summary: EvaluationSummary) -> list[Block]:
    if not summary.contrasts:
        return []
    rows = [
        [
            found.policy,
            *(f"{count:,}" for count in (found.n_items, found.n_disagreements, found.n_labelled)),
            f"{summary.performance_of(found.policy).n_unreviewed:,}",
            _labels_needed(found),
        ]
        for found in summary.contrasts
    ]
    columns = ["Policy", "Items compared", "Disagreements", "With a true label", "Asked, but no vote", "Labels needed"]
    text = (
        "Where two policies give the same answer, a true label cannot tell them apart. Only their disagreements count, "
        "so those are the items to label. Where a policy asks about an item that has no vote in the log, similar items "
        "that have one stand for it."
    )
    return [Paragraph(text), Grid(columns, rows, f"Each against {quote(summary.policies[0].policy)}.")]


def _labels_needed(found: Contrast) -> str:
    if found.need is None:
        return "0"
    return "reviews first" if found.need.labels is None else f"{found.need.labels:,}"
