"""The team diagnostics on a page."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._base.words import amount, counted, percent, points
from ..workflows.diagnostics._summary import Boundary, Diagnosis, Reversal, StandIn, TemperatureSweep
from ._charts import BLUE, INK, banded
from ._document import Block, Cell, Chart, Grid, Paragraph, Tile, Tiles
from ._figures import cell, in_full

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ITEMS = 10
_MOST_STAND_INS = 8
_MEMBERS = {"human": "a person", "model": "the model"}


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


def _stand_ins(stand_ins: Sequence[StandIn]) -> Grid:
    shown = sorted(stand_ins, key=lambda each: (not each.matters, -each.gap.estimate))[:_MOST_STAND_INS]
    return Grid(
        ["Stand-in", "Tells more than the team knows", "Gap, in points"],
        [[each.name, "yes" if each.matters else "not shown", cell(each.gap, points)] for each in shown],
        "The direction of each gap was found on some items and measured on others, so the true gap may be larger."
        + f" {len(stand_ins) - len(shown)} more are in the JSON." * (len(shown) < len(stand_ins)),
        n_text=2,
        faulty=[index for index, each in enumerate(shown) if each.matters],
    )


def _sweep(sweep: TemperatureSweep) -> Chart:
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


def _reversals(reversals: Sequence[Reversal]) -> Grid:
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
