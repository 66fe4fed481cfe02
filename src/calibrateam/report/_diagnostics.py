"""Why a team falls short: its findings in words, as they appear in JSON, and on a page."""

from collections.abc import Sequence
from functools import singledispatch
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from pydantic import Field

from .._base.errors import quote
from .._base.stored import Stored
from .._base.words import amount, counted, joined, percent, points, share
from ..diagnostics._delegation import Boundary, HiddenColumnsCost, RejectorRegret, Reversal
from ..diagnostics._merging import (
    DoubleCounting,
    HumanPartitionGap,
    LossByTemperature,
    ModelPartitionGap,
    StandInGap,
    StandInKind,
    VoteWorth,
)
from ..diagnostics._trials import TeamFinding
from ..stats._intervals import Interval
from ._charts import BLUE, INK, banded
from ._document import Block, Cell, Chart, Grid, Paragraph, Tile, Tiles
from ._figures import cell, in_full

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ITEMS = 10
_MOST_STAND_INS = 8
_MEMBERS = {"human": "a person", "model": "the model"}
_STAND_INS = {"other_votes": "the item's other votes", "stated_confidence": "the reviewer's stated confidence"}

Topic: TypeAlias = Literal["vote_worth", "model_partition", "human_partition", "double_counting", "rejector", "hidden"]


class StandInRow(Stored):
    """Something logged that shows a part of what the person saw."""

    name: str
    kind: StandInKind
    gap: Interval
    matters: bool


class ReversalRow(Stored):
    """Items in one cell on which the member that the rule passes over is the better one."""

    cell: str
    stronger: Literal["model", "human"]
    n_items: int
    n_votes: int
    model_error: Interval
    human_error: Interval
    regret: Interval
    """The mistakes that following the better one would avoid, as a share of all items."""


class Diagnosis(Stored):
    """One question about a team, answered out of sample."""

    topic: Topic
    question: str
    answer: str
    """A few words."""
    matters: bool
    """Whether a fault was found that is beyond chance and large enough to act on."""
    measure: str
    effect: Interval
    """A share: of the log loss for `vote_worth`, and of the items for the others."""
    n_items: int
    n_votes: int
    finding: str
    advice: str
    effect_by_confidence: Interval | None = None
    """The same loss where the model is scored by its confidence, as the paper's Eqs. 5 and 7 do."""
    stand_ins: list[StandInRow] = Field(default_factory=list)
    shared_mistakes: Interval | None = None
    """The share of items on which both give the same wrong answer, less what independence implies."""
    sweep: LossByTemperature | None = None
    reversals: list[ReversalRow] = Field(default_factory=list)
    boundary: Boundary | None = None


# Each kind of finding in words.


def diagnoses_of(findings: Sequence[TeamFinding]) -> list[Diagnosis]:
    return [
        Diagnosis(effect=each.effect, matters=each.matters, n_items=each.n_items, n_votes=each.n_votes, **_words(each))
        for each in findings
    ]


@singledispatch
def _words(found: TeamFinding) -> dict[str, Any]:
    """The fields of a `Diagnosis` that depend on the kind of finding."""
    raise TypeError(f"There are no words for {type(found).__name__}.")


@_words.register
def _vote_worth(found: VoteWorth) -> dict[str, Any]:
    answer, advice = {
        "harms": (
            "No: merging it does harm",
            "These reviewers are not like those that the team was fitted on, so run plan again on recent votes.",
        ),
        "negligible": (
            "No: next to nothing",
            "Stop paying for these reviews, or show reviewers evidence that the model lacks, and not its answer.",
        ),
        "helps": ("Yes", "Keep asking people, and merge their votes with the scores."),
        "unclear": ("Not enough data to tell", "Collect more items that have both a vote and a truth."),
    }[found.status]
    return {
        "topic": "vote_worth",
        "question": "Does a vote add anything to the model?",
        "answer": answer,
        "measure": "Uncertainty removed",
        "finding": f"Merging one vote takes wrong answers from {percent(found.model_error)} to "
        f"{percent(found.team_error)}. It removes {in_full(found.effect, percent)} of the recalibrated model's "
        "uncertainty, measured as log loss.",
        "advice": advice,
    }


@_words.register
def _model_partition(found: ModelPartitionGap) -> dict[str, Any]:
    return {
        "topic": "model_partition",
        "question": "Does the confidence after a vote hold, however sure the model was?",
        "answer": "No: it is off" if found.matters else "No fault found",
        "measure": "Calibration gap",
        "finding": "Among items that the model scores alike, the team's confidence after a vote differs from "
        f"its accuracy by {_in_points(found.effect)}.",
        "advice": "Do not take the team's confidence at face value until it is planned on more, or newer, truths."
        if found.matters
        else "Nothing needs doing: the team's confidence holds whether the model was sure or in doubt.",
    }


@_words.register
def _human_partition(found: HumanPartitionGap) -> dict[str, Any]:
    worst, names = _spoken(found.worst), [_spoken(each) for each in found.stand_ins]
    names[4:] = [f"{len(names) - 4} more columns"] if len(names) > 5 else names[4:]
    advice = {
        "other_votes": "A second opinion adds to the first, so take one where it may change the answer "
        "(apply --max-reviews 2).",
        "stated_confidence": "Plan again on more votes that state a confidence, so that the merge can use it.",
        "column": f"Plan again on more, or more recent, truths, since the team misjudges {worst}."
        if found.worst_is_used
        else f"Make sure that {worst} is logged before the review, and give it to plan with --features.",
    }[found.worst.kind]
    return {
        "topic": "human_partition",
        "question": "Does the confidence after a vote hold, whatever the person saw?",
        "answer": "No: it is off" if found.matters else "No fault found",
        "measure": "Calibration gap",
        "finding": f"What a person sees is not logged, so {joined(names)} stood in for it, and can show only a part. "
        f"With the items grouped by {worst}, the team's confidence is off by {_in_points(found.effect)}"
        + ("." if found.matters else ", which is too little to blame on what the person saw."),
        "advice": advice if found.matters else "Nothing needs doing, though better stand-ins might still show a gap.",
        "stand_ins": [
            StandInRow(
                name=_STAND_INS.get(each.kind) or each.column or "", kind=each.kind, gap=each.gap, matters=each.matters
            )
            for each in found.stand_ins
        ],
    }


@_words.register
def _double_counting(found: DoubleCounting) -> dict[str, Any]:
    agreement, shared = found.agreement, found.shared_mistakes
    measured = f"The model's average probability for the class that a person votes for is {percent(agreement.observed)}"
    if found.of_answers:
        measured = f"{percent(agreement.observed)} of votes name the model's answer"
    return {
        "topic": "double_counting",
        "question": "Are the model and the reviewers misled by the same things?",
        "answer": "Yes, and plan allows for it" if found.matters else "No sign of it",
        "measure": "Excess agreement",
        "finding": f"They give the same wrong answer on {percent(shared.observed)} of items, where two independent "
        f"checks would do so on {percent(max(shared.if_independent, 0))}: a difference of {_in_points(shared.excess)}. "
        f"{measured}, against {percent(agreement.if_independent)} for independent checks; that difference is the "
        "excess agreement.",
        "advice": "This is usual. A policy made by calibrateam plan needs no change, as it learns from the log how "
        "much a vote adds. In a rule of your own, do not count their agreement as two independent checks."
        if found.matters
        else "Nothing needs doing.",
        "shared_mistakes": shared.excess,
        "sweep": found.sweep,
    }


@_words.register
def _rejector(found: RejectorRegret) -> dict[str, Any]:
    if not found.matters:
        advice = "Nothing needs doing, unless another column, known before a review, may tell who is better."
    elif found.missing_features:
        advice = (
            f"Give {_names(found.missing_features)} to plan with --features, so that it can route by who is better."
        )
    else:
        advice = "Plan again on more, or more recent, votes, and collect them with apply --explore."
    looked_at = joined(["the model's scores", *([_names(found.columns)] if found.columns else [])])
    return {
        "topic": "rejector",
        "question": "Does each item go to whoever is better at it?",
        "answer": "No: a finer rule does better" if found.matters else "No fault found",
        "measure": "Avoidable wrong answers",
        "finding": f"A finer rule for choosing between the model and a person, which looks at {looked_at}, lowers "
        f"wrong answers by {_in_points(found.effect)}, on items that it was not learned from.",
        "advice": advice,
        "effect_by_confidence": found.effect_by_confidence,
        "reversals": [_reversal_row(each) for each in found.reversals],
    }


@_words.register
def _hidden(found: HiddenColumnsCost) -> dict[str, Any]:
    names = _names(found.columns)
    finding = (
        f"A rule that could see {names} when it chooses who decides would avoid a further "
        f"{_in_points(found.effect)} of wrong answers."
    )
    advice = f"There is no sign that collecting {names} would improve the routing."
    if (boundary := found.boundary) is not None:
        finding += (
            f" Seeing it for only the {counted(boundary.n_items, 'item')} ({share(boundary.share)}) near the "
            f"point where the better member changes would avoid {_in_points(boundary.gain)}."
        )
        advice = f"Collect {names} before routing, at least for the listed items, or merge votes instead."
    return {
        "topic": "hidden",
        "question": "Does it cost anything that only the person sees some columns?",
        "answer": "Yes: it misroutes" if found.matters else "No fault found",
        "measure": "Avoidable wrong answers",
        "finding": finding,
        "advice": advice,
        "effect_by_confidence": found.effect_by_confidence,
        "reversals": [_reversal_row(each) for each in found.reversals],
        "boundary": boundary,
    }


def fault_in_brief(found: TeamFinding) -> str | None:
    """A finding that matters, as a clause. Double counting is usual, and so is no fault of this team's."""
    match found:
        case VoteWorth(status="harms"):
            return "merging a vote does harm"
        case VoteWorth():
            return "a vote adds next to nothing to the model"
        case ModelPartitionGap():
            return "the confidence after a vote is off"
        case HumanPartitionGap(worst=worst):
            return {
                "other_votes": "a second opinion would often add to the first",
                "stated_confidence": "the reviewers' stated confidence tells more than is used",
                "column": f"the confidence after a vote is off for some values of {_spoken(worst)}",
            }[worst.kind]
        case RejectorRegret():
            return "some items go to whichever is worse at them"
        case HiddenColumnsCost():
            return "items would be routed better if the hidden columns were known first"
    return None


def _in_points(figure: Interval) -> str:
    return in_full(figure, points, " points")


def _spoken(stand_in: StandInGap) -> str:
    return _STAND_INS.get(stand_in.kind) or quote(stand_in.column)


def _names(columns: Sequence[str]) -> str:
    names = [quote(column) for column in columns]
    return joined(names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more columns"])


def _reversal_row(found: Reversal) -> ReversalRow:
    own = {"confidence": found.model_confidence, "answer": found.model_answer}
    parts = [f"the model's {name} = {value}" for name, value in own.items() if value is not None] + found.conditions
    if found.human_lead is not None:
        parts.append(
            f"the person's expected lead is {' to '.join(dict.fromkeys(map(points, found.human_lead)))} points"
        )
    figures = {name: getattr(found, name) for name in ReversalRow.model_fields if name != "cell"}
    return ReversalRow(cell=" and ".join(parts), **figures)


# The diagnoses on a page.


def diagnosis_blocks(diagnostics: Sequence[Diagnosis]) -> list[Block]:
    """What was found, in full; and then a row for each question that showed no fault."""
    blocks = [block for each in diagnostics if each.matters for block in _blocks(each)]
    rows: list[list[str | Cell]] = [
        [Cell(each.question, each.finding), each.answer] for each in diagnostics if not each.matters
    ]
    if rows:
        caption = f"On {_counts(diagnostics[0])}, with 95% intervals."
        blocks.append(Grid(["Other questions" if blocks else "Question", "Answer"], rows, caption, n_text=2))
    return blocks


def sweep_charts(diagnostics: Sequence[Diagnosis]) -> list[Chart]:
    return [_sweep(each.sweep) for each in diagnostics if each.sweep is not None]


def _counts(diagnosis: Diagnosis) -> str:
    items = f" on {diagnosis.n_items:,} items" * (diagnosis.n_items < diagnosis.n_votes)
    return counted(diagnosis.n_votes, "vote") + items


def _blocks(diagnosis: Diagnosis) -> list[Block]:
    is_share = diagnosis.topic == "vote_worth"
    effect, unit = cell(diagnosis.effect, percent if is_share else points), "" if is_share else " points"
    detail = "; ".join(filter(None, [str(effect.detail), _counts(diagnosis)]))
    blocks: list[Block] = [
        Tiles([Tile(diagnosis.question, diagnosis.answer), Tile(diagnosis.measure, f"{effect.text}{unit}", detail)]),
        Paragraph(diagnosis.finding),
        Paragraph(f"Advice: {diagnosis.advice}"),
    ]
    if len(diagnosis.stand_ins) > 1:
        blocks.append(_stand_ins(diagnosis.stand_ins))
    if diagnosis.reversals:
        blocks.append(_reversals(diagnosis.reversals))
    if diagnosis.boundary is not None and diagnosis.boundary.items:
        blocks.append(_boundary(diagnosis.boundary))
    if diagnosis.effect_by_confidence is not None:
        other = cell(diagnosis.effect_by_confidence, points)
        text = f"Taking the model's confidence for its accuracy, the figure is {other.text} points ({other.detail})."
        blocks.append(Paragraph(text, quiet=True))
    return blocks


def _stand_ins(stand_ins: Sequence[StandInRow]) -> Grid:
    shown = sorted(stand_ins, key=lambda each: (not each.matters, -each.gap.estimate))[:_MOST_STAND_INS]
    return Grid(
        ["Stand-in", "Tells more than the team knows", "Gap, in points"],
        [[each.name, "yes" if each.matters else "not shown", cell(each.gap, points)] for each in shown],
        "The direction of each gap was found on some items and measured on others, so the true gap may be larger."
        + f" {len(stand_ins) - len(shown)} more are in the JSON." * (len(shown) < len(stand_ins)),
        n_text=2,
        faulty=[index for index, each in enumerate(shown) if each.matters],
    )


def _sweep(sweep: LossByTemperature) -> Chart:
    def draw(axes: "Axes") -> None:
        curves = (
            ("Model alone", "Model's best", sweep.model, sweep.model_best, INK, "s"),
            ("Model times vote", "Team's best", sweep.team, sweep.team_best, BLUE, "o"),
        )
        for name, best_name, losses, best, colour, marker in curves:
            banded(axes, sweep.temperatures, losses, name, colour, linewidth=2)
            lowest = losses[sweep.temperatures.index(best)].estimate
            axes.axvline(best, color=colour, linewidth=1, linestyle=":")
            axes.plot(best, lowest, marker, color=colour, markersize=8, label=f"{best_name}: {amount(best)}")
        axes.set_xscale("log")
        axes.set_xticks([0.5, 1, 2, 4], ["0.5", "1", "2", "4"])
        axes.minorticks_off()
        lows = [min(loss.low for loss in losses) for losses in (sweep.model, sweep.team)]
        top = max(min(loss.high for loss in losses) for losses in (sweep.model, sweep.team))
        if top > 0:
            axes.set_ylim(max(min(lows) - 0.15 * top, 0), min(axes.get_ylim()[1], 1.7 * top))
        axes.set(xlabel="Temperature (higher is less sure)", ylabel="Log loss")

    lost = f" At the model's best, the product's log loss is {in_full(sweep.cost, amount)} higher."
    return Chart(
        "The model's best temperature, and the team's",
        "Lower is better. The recalibrated model's probabilities are softened, and then multiplied by the reviewers' "
        "confusion matrix. Were the two independent, one temperature would be best for both. Shared evidence "
        "parts them, most often by calling for a less sure model. Bands are 95% intervals."
        + lost
        * (sweep.cost.low > 0),
        draw,
        height=3.0,
    )


def _reversals(reversals: Sequence[ReversalRow]) -> Grid:
    rows = [
        [
            Cell(
                each.cell,
                f"{counted(each.n_items, 'item')} should go to {_MEMBERS[each.stronger]}",
            ),
            cell(each.model_error, percent),
            cell(each.human_error, percent),
            cell(each.regret, points),
        ]
        for each in reversals
    ]
    return Grid(
        ["Where the better member changes", "Model wrong", "Person wrong", "Points lost overall"],
        rows,
        "Within each cell, these are the items that a rule learned from other items sends the other way. Each row is "
        "clear of chance, allowing for the number of cells.",
    )


def _boundary(boundary: Boundary) -> Grid:
    shown = boundary.items[:_MOST_ITEMS]
    rows: list[list[str | Cell]] = [
        [
            Cell(each.item, f"now goes to {_MEMBERS[each.goes_to]}"),
            percent(each.model_confidence),
            percent(each.human_accuracy),
            amount(each.expected_gain, 2),
        ]
        for each in shown
    ]
    listed = "them all" if len(boundary.items) == boundary.n_items else f"the first {len(boundary.items):,}"
    return Grid(
        ["Item to collect them for", "Model's chance", "Person's chance", "Mistakes saved"],
        rows,
        f"The first {len(shown)} of {counted(boundary.n_items, 'item')}, with each member's chance of being right "
        f"and the expected saving. The JSON lists {listed}.",
    )
