"""The parts of a plan's report that are about people: assistance, stated confidence and each reviewer."""

from functools import partial

from .._base.errors import quote
from .._base.words import amount, counted, percent, points
from ..workflows.plan._summary import TeamSummary
from ..workflows.team._reviewers import Reviewer
from ..workflows.team._stated import Stated
from ..workflows.team._verdict import assisted
from ._document import Block, Cell, Grid, Paragraph, Row, Tile, Tiles
from ._figures import cell, in_full

_RIVALS = {
    "logged": "The model's score alone, as logged",
    "human": "A person alone",
    "combine": "A person alone, merged with the model",
    "recommended": "The recommended team",
}
_SHOWN_AT_EACH_END = 10


def assistance_blocks(plan: TeamSummary) -> list[Block]:
    helped = plan.assistance
    if helped is None:
        return []
    priced, gain = plan.measure == "cost", amount if plan.measure == "cost" else points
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
        Paragraph(assisted(helped, plan.measure)),
        Grid(columns, rows, f"On the same {counted(helped.n_items, 'item')}, with 95% intervals.", marked=[0]),
        *([Tiles(tiles)] if tiles else []),
        Paragraph(
            "A vote cast after seeing the model is not independent evidence. Merged with the model's scores as if it "
            "were, it would count them twice. Give the policy votes of the kind that it was planned on."
        ),
    ]


def stated_blocks(stated: Stated | None) -> list[Block]:
    if stated is None or stated.error_gain is None or stated.log_loss_gain is None:
        return []
    event = "that the model's answer is right" if stated.event is None else f"of {quote(stated.event)}"
    brief = partial(amount, digits=2)
    helps = "improves the team's probabilities" if stated.log_loss_gain.low > 0 else "is not shown to add anything"
    text = (
        f"The reviewers' stated confidence {helps}. Its gain over merging the bare vote is "
        f"{in_full(stated.error_gain, points, ' points')} in wrong answers and {in_full(stated.log_loss_gain, brief)} "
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
        [each.person, percent(each.score), f"{each.n_votes:,}", cell(each.observed, percent), percent(each.repaired)]
        for each in stated.cells
        if each.observed
    ]
    columns = ["The person's own view", "Model's score", "Votes", "Real rate", "Repaired score"]
    return [*blocks, Grid(columns, rows, f"Each figure is the chance {event}, out of sample.")] if rows else blocks


def reviewer_blocks(reviewers: list[Reviewer]) -> list[Block]:
    if not reviewers:
        return []
    n = _SHOWN_AT_EACH_END
    shown = reviewers if len(reviewers) <= 3 * n else reviewers[:n] + reviewers[-n:]
    caption = (
        "Accuracy is the share that each would get right on the same mix of items, with its 95% interval. It is drawn "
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
    return [Grid([*texts, "Votes checked", "Observed accuracy", "Accuracy"], rows, caption, n_text=len(texts))]


def _confusion(reviewer: Reviewer) -> Cell:
    """The first confusion that is clearly more common for this reviewer, if any is."""
    for each in reviewer.confusions:
        if each.rate.low > each.usual_rate:
            rates = f"{in_full(each.rate, percent)}; usually {percent(each.usual_rate)}"
            return Cell(f"Takes {quote(each.truth, 30)} for {quote(each.vote, 30)}", rates)
    return Cell("")
