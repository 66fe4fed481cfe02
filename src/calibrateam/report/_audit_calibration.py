"""The calibration in an audit's report: overall, in groups and in slices."""

from collections.abc import Sequence
from typing import TypeVar

from .._base.errors import quote
from .._base.words import counted, percent, points
from ..workflows.audit._calibration import MOST_CLASSES
from ..workflows.audit._summary import AuditSummary, Generalized, GroupingResult, Tested
from ..workflows.audit._verdict import fault, is_thin
from ._audit_charts import gap_chart, reliability_chart
from ._document import Block, Cell, Grid, Panels, Paragraph, Tabs
from ._figures import cell, in_full

_MOST_ROWS, _MOST_IN_A_TERMINAL = 24, 12
_T = TypeVar("_T", bound=Tested)


def area(value: float) -> str:
    """An AUROC. It is never rounded to 1."""
    return f"{value:.{4 if 0.9995 <= value < 1 - 1e-12 else 3}f}"


def _worst(rows: Sequence[_T], most: int) -> list[_T]:
    """The rows that are most clearly off, and then the largest, in their own order."""

    def rank(at: int) -> tuple[bool, float]:
        row = rows[at]
        return not row.matters, -max(row.gap.low, -row.gap.high) if row.matters else -row.n_items

    return [rows[at] for at in sorted(sorted(range(len(rows)), key=rank)[:most])]


def _finding(row: Tested, audit: AuditSummary) -> str:
    if not row.significant:
        return "too few items" if is_thin(row) else "none"
    return fault(row, audit) + ", slightly" * (not row.matters)


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.{3 if value < 0.1 else 2}f}"


def _tested(row: Tested, audit: AuditSummary) -> list[Cell]:
    return [
        Cell(
            row.group or "",
            "" if row.is_class else counted(row.n_items, "item"),
        ),
        Cell(_finding(row, audit), _p(row.p_adjusted)),
        Cell(percent(row.predicted)),
        Cell(percent(row.observed)),
        cell(row.gap, points),
    ]


_TESTED = ["Fault found", "Predicted", "Observed", "Gap, in points"]


def _faulty(rows: Sequence[Tested]) -> list[int]:
    return [index for index, row in enumerate(rows) if row.matters]


def terminal_table(audit: AuditSummary) -> Grid:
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
    return Grid(columns, rows, f"With 95% intervals.{more}", n_text=2, faulty=_faulty(shown))


def overall_blocks(audit: AuditSummary) -> list[Block]:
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
                reliability_chart(audit, found.by_mass, "In bins of about equal size", with_counts=False),
                reliability_chart(audit, found.by_width, "In bins of equal width", with_counts=True),
            ]
        ),
    ]


def class_blocks(audit: AuditSummary) -> list[Block]:
    if not (tests := audit.calibration.by_class):
        return []
    first, caption = "Class", f"Each class's probability, on {counted(audit.calibration.n_sampled, 'item')}."
    if not tests[0].is_class:
        first, caption = "Answer", "The confidence in each answer."
    caption += " A fault can hide in a gap of 0, where high and low scores err in opposite ways."
    caption += f" These are the {len(tests)} most suspect." * (len(audit.classes) > MOST_CLASSES)
    return [Grid([first, *_TESTED], [_tested(row, audit) for row in tests], caption, 2, faulty=_faulty(tests))]


def kinds_table(audit: AuditSummary) -> Grid:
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


def group_blocks(audit: AuditSummary) -> list[Block]:
    groupings = audit.calibration.groupings
    if not groupings:
        return [Paragraph("No groups were named. Good averages can hide a group that is badly off: add --by COLUMN.")]
    intro = (
        "Probabilities can be right on average and wrong for a group. Each group is tested, with p-values corrected "
        "for the number of tests. A fault of under 2 points, or under a fifth of a rare event's frequency, is slight."
    )
    faulty_first = sorted(groupings, key=lambda grouping: not _faulty(grouping.groups))
    tabs = {
        grouping.by + f" ({n_off} off)" * (n_off > 0): _grouping(grouping, audit)
        for grouping, n_off in ((each, len(_faulty(each.groups))) for each in faulty_first)
    }
    return [Paragraph(intro), *([Tabs("By", tabs)] if len(tabs) > 1 else next(iter(tabs.values())))]


def _grouping(grouping: GroupingResult, audit: AuditSummary) -> list[Block]:
    shown = _worst(grouping.groups, _MOST_ROWS)
    of_class = audit.positive_class is not None
    rows = [
        [*_tested(row, audit), cell(row.error, percent), cell(row.auroc if of_class else row.error_auroc, area)]
        for row in shown
    ]
    ranking = "AUROC of the classes" if of_class else "AUROC of error detection"
    caption = "The last two columns are discrimination, and not calibration."
    blocks: list[Block] = [
        gap_chart(f"Gap by {grouping.by}", shown, len(grouping.groups) - len(shown)),
        Grid([grouping.by, *_TESTED, "Wrong answers", ranking], rows, caption, n_text=2, faulty=_faulty(shown)),
    ]
    # This test is the weaker one, so its finding nothing is no news where a group is off.
    if (found := grouping.generalized) and (found.significant or not _faulty(shown)):
        blocks.append(Paragraph(_generalized(grouping.by, found), quiet=True))
    return blocks


def _generalized(name: str, found: Generalized) -> str:
    whole = max(found.baseline_loss, 1e-9)
    gain = f"{in_full(found.gain, lambda value: percent(value / whole))} of the log loss"
    basis = f"generalized calibration, {_p(found.p_adjusted)}, {counted(found.n_items, 'item')}"
    if found.significant:
        return (
            f"{quote(name)} tells something about the truth that the probabilities do not ({basis}), so one "
            f"recalibration for all cannot suit every group. Knowing it removes {gain}."
        )
    return f"There is no sign that {quote(name)} adds to the probabilities ({basis}). Knowing it removes {gain}."


def slice_blocks(audit: AuditSummary) -> list[Block]:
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
