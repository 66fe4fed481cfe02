"""The layout of an audit's report."""

from .._base.errors import quote
from .._base.words import amount, counted, percent, points, share
from ..workflows.audit._discrimination import REVIEWED
from ..workflows.audit._summary import AuditSummary
from ..workflows.audit._verdict import repair_sentence
from ._audit_calibration import (
    area,
    class_blocks,
    group_blocks,
    kinds_table,
    overall_blocks,
    slice_blocks,
    terminal_table,
)
from ._audit_charts import reliability_chart, risk_chart, roc_chart
from ._diagnostics import diagnosis_blocks, sweep_charts
from ._document import Block, Cell, Document, Grid, Panels, Paragraph, Section, Tile
from ._figures import cell, tile
from ._notes import RECALIBRATIONS
from ._team import subtitle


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
            Section("Calibration: do they mean what they say?", overall_blocks(audit)),
            Section("Calibration within groups: for whom?", group_blocks(audit)),
            Section("Calibration in the worst slices", slice_blocks(audit)),
            Section("Calibration class by class", class_blocks(audit)),
            Section("Discrimination: do they tell items apart?", _discrimination(audit)),
            Section("What a repair is worth", _repair(audit)),
            Section("How the model and the reviewers work together", diagnosis_blocks(audit.diagnostics)),
            Section(
                "For statisticians",
                [kinds_table(audit), _rankings(audit), *_split(audit), *sweep_charts(audit.diagnostics)],
            ),
        ],
        table=terminal_table(audit),
        chart=reliability_chart(audit, found.by_mass, "Observed against predicted", with_counts=False),
        notes=audit.notes,
        is_bad_news=found.status in ("partly", "miscalibrated") or any(b.status == "broken" for b in audit.guarantee),
    )


def _tiles(audit: AuditSummary) -> list[Tile]:
    found, groups, gap = audit.discrimination, audit.calibration.groups, cell(audit.calibration.overall.ece, points)
    off = Tile("Groups shown to be off", f"{sum(group.matters for group in groups)} of {len(groups)}")
    recalls = [each for each in audit.guarantee if each.metric == "recall"][:1]
    return [
        Tile("Calibration: average gap", f"{gap.text}{' points' * bool(audit.calibration.overall.ece)}", gap.detail),
        *[off] * bool(groups),
        tile(f"AUROC of {'the classes' if found.auroc else 'error detection'}", found.auroc or found.error_auroc, area),
        tile("Wrong answers", found.error, percent),
        *(tile(f"Recall of {quote(each.positive_class, 24)}", each.observed, percent) for each in recalls),
    ]


def _discrimination(audit: AuditSummary) -> list[Block]:
    found = audit.discrimination
    return [
        Paragraph(
            "Discrimination limits how good decisions can be, and how well a review can be aimed at the mistakes. "
            "Softening the scores does not raise it: that takes more evidence, such as a person's. Here "
            f"{percent(found.error.estimate)} of answers are wrong, against {percent(found.baseline_error.estimate)} "
            "for always giving the commonest class."
        ),
        Panels([*([roc_chart(audit, found.roc)] if found.roc else []), risk_chart(found)]),
    ]


def _rankings(audit: AuditSummary) -> Grid:
    found, n = audit.discrimination, audit.calibration.overall.n_items
    caught = f"The share that lie among the least confident {share(REVIEWED)} of items"
    figures = [
        ("AUROC of the classes", "A class's items score above the others'. 0.5 is chance", found.auroc, area, n),
        ("AUROC of error detection", "A right answer is more confident than a wrong one", found.error_auroc, area, n),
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
    blocks: list[Block] = [Paragraph(repair_sentence(audit))]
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
    basis += f" The worst group on the former was {repair.worst_group}." * with_group
    helps = repair.gain is not None and repair.gain.low > 0
    return [*blocks, Grid(columns, rows, basis, marked=[len(rows) - 1] * helps)]
