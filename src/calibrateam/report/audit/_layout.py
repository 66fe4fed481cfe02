"""The layout of an audit's report."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..._base.errors import quote
from ..._base.words import amount, counted, percent, points, share
from ...diagnostics._calibration import MOST_CLASSES, GapTest, GeneralizedCalibration, GroupingTests, ReliabilityBins
from ...diagnostics._discrimination import LEAST_CONFIDENT, DiscriminationFindings, RocPoints
from .._charts import BLUE, GREY, INK, RED, as_percent, banded, label, whiskers
from .._diagnostics import diagnosis_blocks, sweep_charts
from .._document import Block, Cell, Chart, Document, Grid, Panels, Paragraph, Section, Tabs, Tile
from .._figures import cell, draw_reliability, in_full, tile
from .._notes import RECALIBRATIONS, subtitle
from ._summary import AuditSummary
from ._verdict import fault, repair_sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_MOST_ROWS, _MOST_IN_A_TERMINAL = 24, 12
_T = TypeVar("_T", bound=GapTest)
_TESTED = ["Fault found", "Predicted", "Observed", "Gap, in points"]


def document(audit: AuditSummary) -> Document:
    found = audit.calibration
    return Document(
        title=f"Can the {audit.subject}'s probabilities be trusted?",
        subtitle=subtitle(audit.source, audit.counts, len(audit.classes)),
        verdict=audit.verdict,
        explanation=audit.explanation,
        warnings=audit.warnings,
        tiles=_tiles(audit),
        sections=[
            Section("Calibration: do they mean what they say?", _overall_blocks(audit)),
            Section("Calibration within groups: for whom?", _group_blocks(audit)),
            Section("Calibration in the worst slices", _slice_blocks(audit)),
            Section("Calibration class by class", _class_blocks(audit)),
            Section("Discrimination: do they tell items apart?", _discrimination(audit)),
            Section("What a repair is worth", _repair(audit)),
            Section("How the model and the reviewers work together", diagnosis_blocks(audit.diagnostics)),
            Section(
                "For statisticians",
                [_kinds_table(audit), _rankings(audit), *_split(audit), *sweep_charts(audit.diagnostics)],
            ),
        ],
        table=_terminal_table(audit),
        chart=_reliability_chart(audit, found.by_mass, "Observed against predicted", with_counts=False),
        notes=audit.notes,
        is_bad_news=found.status in ("partly", "miscalibrated") or any(b.status == "broken" for b in audit.guarantee),
    )


def _tiles(audit: AuditSummary) -> list[Tile]:
    found, groups, gap = audit.discrimination, audit.calibration.groups, cell(audit.calibration.overall.ece, points)
    off = Tile("Groups shown to be miscalibrated", f"{sum(group.matters for group in groups)} of {len(groups)}")
    recalls = [each for each in audit.guarantee if each.metric == "recall"][:1]
    return [
        Tile("Calibration: average gap", f"{gap.text}{' points' * bool(audit.calibration.overall.ece)}", gap.detail),
        *[off] * bool(groups),
        tile(
            f"Telling {'the classes apart' if found.auroc else 'right from wrong'} (AUROC)",
            found.auroc or found.error_auroc,
            _area,
        ),
        tile("Wrong answers", found.error, percent),
        *(tile(f"Recall of {quote(each.positive_class, 24)}", each.observed, percent) for each in recalls),
    ]


# Discrimination and repair.


def _discrimination(audit: AuditSummary) -> list[Block]:
    found = audit.discrimination
    return [
        Paragraph(
            "Discrimination limits how good decisions can be, and how well a review can be aimed at the mistakes. "
            "Rescaling the scores does not raise it: that takes more evidence, such as a person's. Here "
            f"{percent(found.error.estimate)} of answers are wrong, against {percent(found.baseline_error.estimate)} "
            "for always giving the commonest class."
        ),
        Panels([*([_roc_chart(audit, found.roc)] if found.roc else []), _risk_chart(found)]),
    ]


def _rankings(audit: AuditSummary) -> Grid:
    found, n = audit.discrimination, audit.calibration.overall.n_items
    caught = f"The share that lie among the least confident {share(LEAST_CONFIDENT)} of items"
    figures = [
        ("AUROC of the classes", "A class's items score above the others'. 0.5 is chance", found.auroc, _area, n),
        ("AUROC of error detection", "A right answer is more confident than a wrong one", found.error_auroc, _area, n),
        ("Mistakes caught", caught, found.mistakes_caught, percent, n),
        ("AURC", "The area under risk against coverage. Lower is better", found.aurc, amount, found.n_sampled),
        ("AUGRC", "The same for wrong answers as a share of all items", found.augrc, amount, found.n_sampled),
        ("Log loss", "Calibration and discrimination together. Lower is better", found.log_loss, amount, n),
    ]
    rows = [
        [Cell(name, meaning), Cell(f"{count:,}"), cell(figure, show)]
        for name, meaning, figure, show, count in figures
        if figure
    ]
    return Grid(["Measure", "Items", "Value"], rows)


def _split(audit: AuditSummary) -> list[Block]:
    if (split := audit.discrimination.split) is None:
        return []
    rows = [
        [Cell("Uncertainty", "The loss of always stating the base rates"), cell(split.uncertainty, amount)],
        [Cell("less discrimination", "What telling items apart takes off it"), cell(split.discrimination, amount)],
        [
            Cell("plus miscalibration", "What a perfect recalibration could win back"),
            cell(split.miscalibration, amount),
        ],
        [Cell("Brier score", "The mean squared error of the probabilities"), cell(split.brier, amount)],
    ]
    caption = (
        f"Of {'the classes' if split.of == 'classes' else 'the confidence'}, by isotonic regression, on "
        f"{counted(split.n_items, 'item')}. Noise raises both middle rows alike."
    )
    return [Grid(["Part of the Brier score", "Value"], rows, caption)]


def _repair(audit: AuditSummary) -> list[Block]:
    blocks: list[Block] = [Paragraph(repair_sentence(audit.repair, audit.calibration.status, audit.subject))]
    if (repair := audit.repair) is None:
        return blocks
    basis = f"Chosen and fitted on {counted(repair.n_fitted, 'item')}, and scored on {repair.n_scored:,} others."
    if len(repair.stages) == 1:
        return [*blocks, Paragraph(basis, quiet=True)]
    method = RECALIBRATIONS[repair.recalibration].replace("recalibrated", "Recalibrated")
    names = {"logged": "As they are", "recalibrated": method, "multicalibrated": "With multicalibration"}
    with_group, with_error = repair.worst_group is not None, repair.stages[0].error is not None
    rows: list[list[str | Cell]] = [
        [
            names[stage.stage],
            cell(stage.log_loss, amount),
            cell(stage.ece, points),
            *[cell(stage.worst_group_gap, points)] * with_group,
            *[cell(stage.error, percent)] * with_error,
        ]
        for stage in repair.stages
    ]
    columns = ["Probabilities", "Log loss", "Average gap, in points"]
    columns += ["Gap in the worst group"] * with_group + ["Wrong answers"] * with_error
    basis += f" The worst group, {repair.worst_group}, was picked on the items used for fitting." * with_group
    return [*blocks, Grid(columns, rows, basis, marked=[len(rows) - 1] * repair.helps)]


# Calibration: overall, by class, in groups and in slices.


def _area(value: float) -> str:
    """An AUROC. It is never rounded to 1."""
    return f"{value:.{4 if 0.9995 <= value < 1 - 1e-12 else 3}f}"


def _worst(rows: Sequence[_T], most: int) -> list[_T]:
    """The rows that are most clearly off, and then the largest, in their own order."""

    def rank(at: int) -> tuple[bool, float]:
        row = rows[at]
        return not row.matters, -row.least_gap if row.matters else -row.n_items

    return [rows[at] for at in sorted(sorted(range(len(rows)), key=rank)[:most])]


def _finding(row: GapTest, audit: AuditSummary) -> str:
    if not row.significant:
        return "too few items" if row.is_inconclusive else "none"
    return fault(row, audit.positive_class) + ", slightly" * (not row.matters)


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.{3 if value < 0.1 else 2}f}"


def _tested(row: GapTest, audit: AuditSummary) -> list[Cell]:
    return [
        Cell(row.group or "", "" if row.is_class else counted(row.n_items, "item")),
        Cell(_finding(row, audit), _p(row.p_adjusted)),
        Cell(percent(row.predicted)),
        Cell(percent(row.observed)),
        cell(row.gap, points),
    ]


def _faulty(rows: Sequence[GapTest]) -> list[int]:
    return [index for index, row in enumerate(rows) if row.matters]


def _columns_caption(audit: AuditSummary) -> str:
    if audit.positive_class is None:
        what = "Predicted is the average confidence, and observed the share of answers that are right."
    else:
        what = f"Predicted is the average probability of {quote(audit.positive_class)}, and observed its real share."
    return (
        f"{what} The gap is their difference, with its 95% interval. Opposite faults cancel in it, so it can be "
        "smaller than the average gap."
    )


def _terminal_table(audit: AuditSummary) -> Grid:
    groups = audit.calibration.groups
    shown = [audit.calibration.overall, *_worst(groups, _MOST_IN_A_TERMINAL)]
    rows: list[list[str | Cell]] = [
        [
            row.name,
            _finding(row, audit),
            f"{row.n_items:,}",
            percent(row.predicted),
            percent(row.observed),
            cell(row.gap, points),
        ]
        for row in shown
    ]
    more = f" {len(groups) + 1 - len(shown)} more groups are in the report and the JSON." * (len(groups) >= len(shown))
    columns = ["Group", _TESTED[0], "Items", *_TESTED[1:]]
    return Grid(columns, rows, f"{_columns_caption(audit)}{more}", n_text=2, faulty=_faulty(shown))


def _overall_blocks(audit: AuditSummary) -> list[Block]:
    found, of_class = audit.calibration, audit.positive_class is not None
    example = (
        f"a probability of 80% turn out to be {quote(audit.positive_class)}" if of_class else "80% confidence are right"
    )
    return [
        Paragraph(
            f"Calibrated probabilities lie on the diagonal: {'items' if of_class else 'answers'} given {example} "
            "80% of the time. That lets you estimate averages without labels and set cutoffs by cost. It does not make "
            "single decisions good."
        ),
        Panels(
            [
                _reliability_chart(audit, found.by_mass, "In bins of about equal size", with_counts=False),
                _reliability_chart(audit, found.by_width, "In bins of equal width", with_counts=True),
            ]
        ),
    ]


def _class_blocks(audit: AuditSummary) -> list[Block]:
    if not (tests := audit.calibration.by_class):
        return []
    first, caption = "Class", f"Each class's probability, on {counted(audit.calibration.n_sampled, 'item')}."
    if not tests[0].is_class:
        first, caption = "Answer", "The confidence in each answer."
    caption += " A fault can hide in a gap of 0, where high and low scores err in opposite ways."
    caption += f" These are the {len(tests)} most suspect." * (len(audit.classes) > MOST_CLASSES)
    return [Grid([first, *_TESTED], [_tested(row, audit) for row in tests], caption, 2, faulty=_faulty(tests))]


def _kinds_table(audit: AuditSummary) -> Grid:
    found, n_items = audit.calibration, audit.calibration.overall.n_items
    n_classwise = found.n_sampled if audit.positive_class is None else n_items
    kinds = [
        ("Marginal", "Each class's mean probability, against its frequency", found.marginal, n_items),
        ("Confidence", "The answer's probability, against how often it is right", found.confidence, n_items),
        ("Class-wise", "Each class's probability, bin by bin", found.classwise, n_classwise),
        ("Smooth", "The diagrams' gap, without bins", found.smooth, found.n_sampled),
    ]
    return Grid(
        ["Kind of calibration", "Items", "Average gap, in points"],
        [[Cell(name, meaning), f"{count:,}", cell(gap, points)] for name, meaning, gap, count in kinds if gap],
        "Noise alone makes an average gap positive, so an interval that reaches 0 shows no fault.",
    )


def _group_blocks(audit: AuditSummary) -> list[Block]:
    groupings = audit.calibration.groupings
    if not groupings:
        return [Paragraph("No groups were named. Good averages can hide a group that is badly off: add --by COLUMN.")]
    intro = (
        "Probabilities can be right on average and wrong for a group. Each group is tested, with p-values corrected "
        "for the number of tests. A fault of under 2 points, or under a fifth of a rare event's frequency, is slight. "
        "Calibration within groups does not give equal error rates; plan --by and evaluate --by compare those."
    )
    faulty_first = sorted(groupings, key=lambda grouping: not _faulty(grouping.groups))
    tabs = {
        grouping.by + f" ({n_off} off)" * (n_off > 0): _grouping(grouping, audit)
        for grouping, n_off in ((each, len(_faulty(each.groups))) for each in faulty_first)
    }
    return [Paragraph(intro), *([Tabs("By", tabs)] if len(tabs) > 1 else next(iter(tabs.values())))]


def _grouping(grouping: GroupingTests, audit: AuditSummary) -> list[Block]:
    shown = _worst(grouping.groups, _MOST_ROWS)
    of_class = audit.positive_class is not None
    rows = [
        [*_tested(row, audit), cell(row.error, percent), cell(row.auroc if of_class else row.error_auroc, _area)]
        for row in shown
    ]
    ranking = "AUROC of the classes" if of_class else "AUROC of error detection"
    caption = (
        f"{_columns_caption(audit)} The last two columns show how good the decisions are, and not calibration: an "
        "AUROC of 0.5 is chance, and 1 perfect."
    )
    blocks: list[Block] = [
        _gap_chart(f"Gap by {grouping.by}", shown, len(grouping.groups) - len(shown)),
        Grid([grouping.by, *_TESTED, "Wrong answers", ranking], rows, caption, n_text=2, faulty=_faulty(shown)),
    ]
    # This test is the weaker one, so its finding nothing is no news where a group is off.
    if (found := grouping.generalized) and (found.significant or not _faulty(shown)):
        blocks.append(Paragraph(_generalized(grouping.by, found), quiet=True))
    return blocks


def _generalized(name: str, found: GeneralizedCalibration) -> str:
    whole = max(found.baseline_loss, 1e-9)
    gain = f"{in_full(found.gain, lambda value: percent(value / whole))} of the log loss"
    basis = f"generalized calibration, {_p(found.p_adjusted)}, {counted(found.n_items, 'item')}"
    if found.significant:
        return (
            f"{quote(name)} tells something about the truth that the probabilities do not ({basis}), so one "
            f"recalibration for all cannot suit every group. Knowing it removes {gain}."
        )
    return f"There is no sign that {quote(name)} adds to the probabilities ({basis}). Knowing it removes {gain}."


def _slice_blocks(audit: AuditSummary) -> list[Block]:
    if (slices := audit.calibration.slices) is None:
        return []
    if not slices:
        return [
            Paragraph(
                "A search of the features found no slice that is worse than the whole and holds up on other items."
            )
        ]
    caption = (
        "Each slice was found on some items. The counts and figures come only from others, on which it was confirmed."
    )
    return [Grid(["Slice", *_TESTED], [_tested(row, audit) for row in slices], caption, 2, faulty=_faulty(slices))]


# Charts.


def _short(count: int) -> str:
    return str(count) if count < 1000 else f"{count / 1000:.1f}k" if count < 9950 else f"{count / 1000:,.0f}k"


def _reliability_chart(audit: AuditSummary, diagram: ReliabilityBins, title: str, *, with_counts: bool) -> Chart:
    """With `with_counts`, each bin's count stands at its foot. Otherwise the caption gives their range."""
    lowest = 0 if audit.positive_class else int(10 * min(*diagram.predicted, *(o.low for o in diagram.observed))) / 10
    lowest, name = min(lowest, 0.9), label(audit.positive_class or "")

    def draw(axes: "Axes") -> None:
        draw_reliability(axes, diagram.predicted, diagram.observed, BLUE, lowest)
        if audit.positive_class:
            axes.set(xlabel=f"Predicted probability of '{name}'", ylabel=f"Share that really are '{name}'")
        else:
            axes.set(xlabel="Confidence", ylabel="Share right")
        if with_counts:
            axes.set_ylim(bottom=lowest - 0.1 * (1 - lowest))
            for predicted, count in zip(diagram.predicted, diagram.counts, strict=True):
                centre = (min(int(10 * predicted + 1e-9), 9) + 0.5) / 10
                axes.text(centre, 0.015, _short(count), transform=axes.get_xaxis_transform(), ha="center", fontsize=7.5)

    fewest, most, unit = min(diagram.counts), max(diagram.counts), "item" if audit.subject == "model" else "trial"
    sizes = counted(most, unit) if fewest == most else f"{fewest:,} to {most:,} {unit}s"
    counts = (
        f"The figures at the foot count each bin's {unit}s."
        if with_counts
        else f"{counted(len(diagram.counts), 'bin')} of {sizes}." + " Tied scores share a bin." * (most > 1.2 * fewest)
    )
    return Chart(title, f"{counts} Whiskers are 95% intervals.", draw, height=3.6)


def _gap_chart(title: str, rows: Sequence[GapTest], n_left_out: int) -> Chart:
    def draw(axes: "Axes") -> None:
        axes.axvline(0, color=GREY, linewidth=1, linestyle="--")
        for name, colour, marker, wanted in (
            ("Miscalibrated", RED, "D", True),
            ("No fault that matters", INK, "o", False),
        ):
            if at := [place for place, row in enumerate(rows) if row.matters == wanted]:
                whiskers(axes, at, [rows[place].gap for place in at], name, colour, sideways=True, marker=marker)
        axes.set_yticks(
            np.arange(len(rows)), [f"{label(row.group or '')} ({row.n_items:,})" for row in rows], fontsize=9
        )
        axes.set(xlabel="Observed minus predicted, in points", ylim=(len(rows) - 0.5, -0.5))
        axes.grid(axis="y", visible=False)
        axes.locator_params(axis="x", nbins=5)
        axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:.6g}")

    more = f" {counted(n_left_out, 'more group is', 'more groups are')} in the JSON." * (n_left_out > 0)
    return Chart(title, f"Counts of items are in brackets.{more}", draw, height=max(1.7, 0.9 + 0.24 * len(rows)))


def _roc_chart(audit: AuditSummary, roc: RocPoints) -> Chart:
    name = label(audit.positive_class or "")

    def draw(axes: "Axes") -> None:
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
        axes.plot(roc.false_positive_rate, roc.true_positive_rate, color=BLUE, linewidth=2)
        if audit.positive_class:
            axes.set(xlabel="Share of the others flagged", ylabel=f"Share of '{name}' flagged")
        else:
            axes.set(xlabel="Wrong answers accepted", ylabel="Right answers accepted")
        for axis in (axes.xaxis, axes.yaxis):
            as_percent(axis)

    what = f"as {quote(audit.positive_class)}" if audit.positive_class else "by confidence"
    verb = "Flagging items" if audit.positive_class else "Accepting answers"
    return Chart("ROC curve", f"{verb} {what}, at every cutoff. The diagonal is chance.", draw, height=3.6)


def _risk_chart(found: DiscriminationFindings) -> Chart:
    def draw(axes: "Axes") -> None:
        axes.axhline(found.error.estimate, color=GREY, linewidth=1, linestyle="--")
        if len(found.risk) > 1:
            banded(axes, found.coverage, found.risk, "", BLUE, linewidth=2, marker="o", markersize=3)
        else:
            whiskers(axes, found.coverage, found.risk, "", BLUE)
        axes.set(
            xlabel="Share of items kept, most confident first",
            ylabel="Wrong among them",
            xlim=(0, 1.03),
            ylim=(0, None),
        )
        for axis in (axes.xaxis, axes.yaxis):
            as_percent(axis)

    caption = f"Items kept at random are {percent(found.error.estimate)} wrong (dashed). The band is a 95% interval."
    return Chart("Wrong answers among the surest items", caption, draw, height=3.6)
