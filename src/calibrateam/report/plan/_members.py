"""What a log says of the model and of the reviewers, whichever policy is run."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..._base.errors import quote
from ..._base.words import amount, counted, percent, points
from ...diagnostics._people import Assistance, PersonView, ReviewerAccuracy, StatedConfidence
from ...diagnostics._strengths import Axis, ErrorBreakdown, StageCalibration
from ...evaluation._inputs import Measure
from .._charts import BLUE, GREY, INK, ORANGE, as_percent, label, whiskers
from .._document import Block, Cell, Chart, Grid, Panels, Paragraph, Row, Tile, Tiles
from .._figures import brief, cell, draw_reliability, in_full
from ._summary import cost_format, gain_format

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STAGES = {
    "logged": "The model, as logged",
    "recalibrated": "The model, recalibrated",
    "team": "The team, after a vote",
}
_AXES = {"confidence": "the model's confidence", "answer": "the model's answer", "top_class": "the model's top class"}
_RIVALS = {
    "logged": "The model's score alone, as logged",
    "human": "A person alone",
    "combine": "A person alone, merged with the model",
    "recommended": "The recommended team",
}
_SHOWN_AT_EACH_END = 10


def axis_name(axis: Axis) -> str:
    return _AXES[axis] if isinstance(axis, str) else axis.name


def strength_blocks(strengths: list[ErrorBreakdown]) -> list[Block]:
    intro = (
        "How often the model and the reviewers are wrong on the same items. A star, in the colour of the better of the "
        "two, marks a clear difference, allowing for the number of comparisons."
    )
    charts = [_strength_chart(breakdown) for breakdown in strengths if len(breakdown.groups) > 1]
    return [Paragraph(intro), Panels(charts)] if charts else []


def _strength_chart(breakdown: ErrorBreakdown) -> Chart:
    groups = breakdown.groups

    def draw(axes: "Axes") -> None:
        at = np.arange(len(groups))
        whiskers(axes, (at - 0.16).tolist(), [g.model_error for g in groups], "Model", INK, sideways=True, marker="s")
        whiskers(axes, (at + 0.16).tolist(), [g.human_error for g in groups], "Reviewers", ORANGE, sideways=True)
        for place, group in enumerate(groups):
            if group.stronger != "unclear":
                colour = INK if group.stronger == "model" else ORANGE
                axes.plot(
                    1.03, place, "*", color=colour, markersize=11, transform=axes.get_yaxis_transform(), clip_on=False
                )
        axes.set_yticks(at, [f"{label(group.group)} ({group.n_reviewed:,})" for group in groups], fontsize=9)
        axes.set(xlabel="Wrong answers", xlim=(0, None), ylim=(len(groups) - 0.5, -0.5))
        axes.grid(axis="y", visible=False)
        axes.locator_params(axis="x", nbins=4)
        as_percent(axes.xaxis)

    more = f" {counted(breakdown.n_left_out, 'smaller group is', 'smaller groups are')} left out."
    caption = "Counts of reviewed items are in brackets." + more * (breakdown.n_left_out > 0)
    return Chart(f"By {axis_name(breakdown.by)}", caption, draw, height=max(2.4, 0.8 + 0.27 * len(groups)))


def calibration_blocks(stages: list[StageCalibration]) -> list[Block]:
    if not stages:
        return [Paragraph("There are too few true labels to tell.")]
    lowest = min(min(*each.confidence, *(band.low for band in each.accuracy)) for each in stages)
    rows: list[Row] = [
        [_STAGES[each.stage], cell(each.ece, points), cell(each.error_auroc, amount), cell(each.log_loss, amount)]
        for each in stages
    ]
    return [
        Paragraph(
            "Calibrated probabilities lie on the diagonal: answers given with 80% confidence are right 80% of the "
            "time. That lets you estimate average results without labels. It does not make single decisions good: "
            "that takes discrimination, or telling right answers from wrong ones."
        ),
        Panels([_reliability_chart(each, int(lowest * 10) / 10) for each in stages], across=3),
        Grid(
            ["Probabilities", "Calibration: average gap, in points", "Discrimination: error AUROC", "Both: log loss"],
            rows,
            "The gap is how far confidence lies from the share right (the expected calibration error). Error AUROC is "
            "the chance that a right answer is more "
            "confident than a wrong one: 0.5 is useless and 1 perfect. A lower log loss is better.",
        ),
    ]


def _reliability_chart(stage: StageCalibration, lowest: float) -> Chart:
    def draw(axes: "Axes") -> None:
        draw_reliability(axes, stage.confidence, stage.accuracy, GREY if stage.stage == "logged" else BLUE, lowest)
        axes.set_xlabel("Confidence in the answer", fontsize=12)
        axes.set_ylabel("Share right", fontsize=12)
        axes.tick_params(labelsize=12)

    unit = "vote" if stage.stage == "team" else "item"
    caption = f"{counted(sum(stage.counts), unit)} in {counted(len(stage.counts), 'bin')}, with 95% intervals."
    return Chart(_STAGES[stage.stage], caption, draw, height=3.7)


def reviewer_blocks(reviewers: list[ReviewerAccuracy]) -> list[Block]:
    if not reviewers:
        return []
    n = _SHOWN_AT_EACH_END
    shown = reviewers if len(reviewers) <= 3 * n else reviewers[:n] + reviewers[-n:]
    caption = (
        "Compare reviewers by the last column. The one before it is a plain count, which flatters whoever got easy "
        "items. The last is what each would get right if all had the same items, with its 95% interval. It is drawn "
        "towards the average where there are few votes, so that luck is not taken for skill."
    )
    if len(shown) < len(reviewers):
        caption += f" These are the best and the worst {n} of {len(reviewers):,}; plan.json has them all."
    habits = any(_confusion(each).text for each in shown)
    rows: list[Row] = [
        [
            each.reviewer,
            *[_confusion(each)] * habits,
            f"{each.n_votes:,}",
            percent(each.observed_accuracy),
            cell(each.accuracy, percent),
        ]
        for each in shown
    ]
    texts = ["Reviewer", *["Mistake made more than others"] * habits]
    return [
        Grid(
            [*texts, "Votes checked", "Right on their own items", "Right if all had the same items"],
            rows,
            caption,
            n_text=len(texts),
        )
    ]


def _confusion(reviewer: ReviewerAccuracy) -> Cell:
    """The first confusion that is clearly more common for this reviewer, if any is."""
    for each in reviewer.confusions:
        if each.rate.low > each.usual_rate:
            rates = f"{in_full(each.rate, percent)}; usually {percent(each.usual_rate)}"
            return Cell(f"Takes {quote(each.truth, 30)} for {quote(each.vote, 30)}", rates)
    return Cell("")


def view_name(view: PersonView) -> str:
    side = f"Says {view.vote}" if view.vote is not None else "Agrees" if view.for_event else "Disagrees"
    if view.confidence_cut is None:
        return side
    cut = amount(view.confidence_cut, 2)
    return f"{side}, confidence {cut} or more" if view.confident else f"{side}, confidence below {cut}"


def stated_blocks(stated: StatedConfidence | None) -> list[Block]:
    if stated is None or stated.error_gain is None or stated.log_loss_gain is None:
        return []
    event = "that the model's answer is right" if stated.event is None else f"of {quote(stated.event)}"
    nats = partial(amount, digits=2)
    helps = "improves the team's probabilities" if stated.log_loss_gain.low > 0 else "is not shown to add anything"
    text = (
        f"The reviewers' stated confidence {helps}. Its gain over merging the bare vote is "
        f"{in_full(stated.error_gain, points, ' points')} in wrong answers and {in_full(stated.log_loss_gain, nats)} "
        f"in log loss, over {counted(stated.n_votes, 'vote')}."
    )
    blocks: list[Block] = [Paragraph(text)]
    if (worst := stated.misalignment) and stated.gap_before and stated.gap_after:
        aligned = "is not aligned" if worst.low > 0 else "is not shown to be out of line"
        blocks.append(
            Paragraph(
                f"The score {aligned} with the people's own confidence. Where both favour an answer more, it should "
                f"never be rarer; at worst it is rarer by {in_full(worst, points, ' points')}. Among people who hold "
                f"the same view, the score misses the real rate by {in_full(stated.gap_before, points, ' points')} on "
                f"average, and the repaired score below by {in_full(stated.gap_after, points)}. To show people that "
                "one, take their vote and confidence first, and show the probability that apply then returns."
            )
        )
    rows: list[Row] = [
        [
            view_name(each.person),
            percent(each.score),
            f"{each.n_votes:,}",
            cell(each.observed, percent),
            percent(each.repaired),
        ]
        for each in stated.cells
        if each.observed
    ]
    columns = ["The person's own view", "Model's score", "Votes", "Real rate", "Repaired score"]
    return [*blocks, Grid(columns, rows, f"Each figure is the chance {event}, out of sample.")] if rows else blocks


def assisted_sentence(assistance: Assistance, measure: Measure) -> str:
    """How people who see the model do, beside the model's own answer."""
    logged, show = assistance.rivals[0], cost_format(measure)
    how = "worse than" if logged.gain.low > 0 else "better than" if logged.gain.high < 0 else "about as well as"
    return (
        f"People who answer after seeing the model ({brief(assistance.cost, show)}) do {how} its score alone "
        f"({brief(logged.cost, show)})."
    )


def assistance_blocks(helped: Assistance | None, measure: Measure) -> list[Block]:
    if helped is None:
        return []
    priced, gain = measure == "cost", gain_format(measure)
    entries = [("A person who has seen the model", helped.error, helped.cost, Cell(""))]
    entries += [
        (
            _RIVALS[rival.name] + f" (the {rival.n_items:,} with a vote)" * (rival.n_items < helped.n_items),
            rival.error,
            rival.cost,
            cell(rival.gain, gain),
        )
        for rival in helped.rivals
    ]
    rows: list[Row] = [
        [name, Cell(percent(1 - error.estimate)), cell(error, percent), *[cell(cost, amount)] * priced, saved]
        for name, error, cost, saved in entries
    ]
    columns = ["Who answers", "Right", "Wrong answers", *["Cost per item"] * priced, "Gain over the assisted person"]
    tiles = [
        Tile(
            name,
            percent(reliance.rate.estimate),
            f"{cell(reliance.rate, percent).detail}; of {reliance.n_votes:,} {what}",
        )
        for name, reliance, what in (
            ("Over-reliance: gave way to a wrong model", helped.over_reliance, "who were right"),
            ("Under-reliance: ignored a right model", helped.under_reliance, "who were wrong"),
        )
        if reliance
    ]
    return [
        Paragraph(assisted_sentence(helped, measure)),
        Grid(columns, rows, f"On the same {counted(helped.n_items, 'item')}, with 95% intervals.", marked=[0]),
        *([Tiles(tiles)] if tiles else []),
        Paragraph(
            "A vote cast after seeing the model is not independent evidence. Merged with the model's scores as if it "
            "were, it would count them twice. Give the policy votes of the kind that it was planned on."
        ),
    ]
