"""The layout of an estimate's report."""

from collections.abc import Sequence
from typing import TypeAlias

from .._base.words import Format, amount, counted, percent
from ..monitoring._metrics import RATIOS
from ..workflows.estimate._summary import Chunk, EstimateSummary, Figure, Slice
from ._document import Block, Cell, Chart, Document, Grid, Paragraph, Section, Tabs, Tile
from ._estimate_charts import NAMES, chunk_chart, list_chart, title_of
from ._figures import cell, tile

_MOST_ROWS, _MOST_LINES, _MOST_DRAWN, _MOST_ANSWERS = 60, 12, 20, 10
_Rows: TypeAlias = list[list[str | Cell]]


def document(summary: EstimateSummary) -> Document:
    overall = summary.overall
    facts = [counted(overall.n_items, "item"), counted(len(summary.classes), "class", "classes")]
    facts += [counted(overall.n_truths, "true label")] * (overall.n_truths > 0)
    facts += [counted(len(summary.chunks), summary.period or "chunk")] * (len(summary.chunks) > 1)
    against = "" if summary.reference is None else f" Calibrated on {summary.reference}."
    return Document(
        title=f"How the {summary.subject} is doing",
        subtitle=f"From {summary.source}: {', '.join(facts)}.{against}",
        verdict=summary.verdict,
        explanation=summary.explanation,
        warnings=summary.warnings,
        tiles=_tiles(summary),
        sections=[
            Section("Over time" if summary.period else "Chunk by chunk", _chunks(summary)),
            Section(
                "With and without the truth",
                [_main_chart(summary)] * (len(summary.chunks) == 1 and overall.basis != "label-free"),
            ),
            Section("By group", _groups(summary)),
            Section("By class", _classes(summary)),
            Section("What is taken for what", _confusion(summary)),
            Section("What these figures can tell", _LIMITS),
        ],
        table=_terminal(summary),
        chart=_main_chart(summary),
        notes=summary.notes,
    )


_LIMITS = [
    Paragraph(
        "Calibration is what allows an estimate without labels: if answers given with 80% confidence are right 80% of "
        "the time, the mean confidence is the accuracy. It holds for averages only. How good single decisions can be "
        "depends on discrimination, or telling right answers from wrong ones, which no recalibration improves."
    )
]


def _show(metric: str) -> Format:
    return amount if metric == "cost" else percent


def _shown(summary: EstimateSummary) -> list[str]:
    slices = [summary.overall, *summary.chunks]
    return [name for name in NAMES if name in slices[0].metrics and any(each.metrics[name].best for each in slices)]


def _tiles(summary: EstimateSummary) -> list[Tile]:
    names = [name for name in _shown(summary) if name != "f1" or summary.strategy is None]
    return [tile(title_of(summary, name), summary.overall.metrics[name].best, _show(name)) for name in names]


def _main_chart(summary: EstimateSummary) -> Chart:
    if len(summary.chunks) > 1:
        return chunk_chart(summary, "error")
    rows = [(NAMES[name], summary.overall.metrics[name]) for name in _shown(summary) if name in ("error", *RATIOS)]
    return list_chart("Estimated performance", rows)


def _name(each: Slice) -> Cell:
    flags = ["shift"] * (isinstance(each, Chunk) and each.shifted) + ["contradicted"] * each.contradicted
    return Cell(each.name, ", ".join([each.basis] * (each.basis != "label-free") + flags))


def _grid(
    summary: EstimateSummary, first: str, slices: Sequence[Slice], metric: str, caption: str, also: Sequence[str] = ()
) -> Grid:
    """One metric: label-free and, where any truth was used, with it. Otherwise there is room for those in `also`."""
    beside = metric != "review_share" and any(each.basis != "label-free" for each in slices)

    def figures(each: Slice) -> list[Cell]:
        if not beside:
            return [cell(each.metrics[name].best, _show(name)) for name in (metric, *also)]
        figure, show = each.metrics[metric], _show(metric)
        return [cell(figure.unaided, show), Cell("") if each.basis == "label-free" else cell(figure.best, show)]

    rows: _Rows = [[_name(each), f"{each.n_items:,}", *figures(each)] for each in slices]
    names = [title_of(summary, name) for name in (metric, *also)]
    names = [f"{names[0]}, label-free", "With truth"] if beside else names
    faulty = [at for at, each in enumerate(slices) if each.contradicted or (isinstance(each, Chunk) and each.shifted)]
    return Grid([first, "Items", *names], rows, f"With 95% intervals.{caption}", faulty=faulty)


def _picked(chunks: Sequence[Chunk], most: int) -> tuple[list[Chunk], str]:
    """The latest chunks, and the worst of the others."""
    if len(chunks) <= most:
        return list(chunks), ""
    n_latest = most - most // 3
    worst = sorted(chunks[:-n_latest], key=lambda chunk: -(chunk.metrics["error"].estimate or 0))[: most // 3]
    words = f" Of {len(chunks):,} chunks, these are the last {n_latest} and the {len(worst)} worst before them."
    return [*sorted(worst, key=lambda chunk: chunk.chunk), *chunks[-n_latest:]], words + " The JSON has all."


def _largest(groups: Sequence[Slice], most: int) -> tuple[list[Slice], str]:
    kept = sorted(sorted(range(len(groups)), key=lambda at: -groups[at].n_items)[:most])
    words = f" These are the {most} largest of {len(groups):,} groups. The JSON has all." * (len(groups) > most)
    return [groups[at] for at in kept], words


def _terminal(summary: EstimateSummary) -> Grid:
    overall, metrics = summary.overall, _shown(summary)
    if len(summary.chunks) == 1 and not summary.groups:
        beside = overall.basis != "label-free"
        rows: _Rows = []
        for name in ("accuracy", *metrics):
            figures = (overall.metrics[name].best, overall.metrics[name].unaided)[: 1 + beside]
            title = "Accuracy" if name == "accuracy" else title_of(summary, name)
            rows.append([title, *(cell(figure, _show(name)) for figure in figures)])
        columns = ["Metric", overall.basis.capitalize(), "Label-free"][: 2 + beside]
        return Grid(columns, rows, f"On {counted(overall.n_items, 'item')}, with 95% intervals.")
    chunks, of_chunks = _picked(summary.chunks if len(summary.chunks) > 1 else [], _MOST_LINES)
    groups, of_groups = _largest(summary.groups, _MOST_LINES)
    also = [name for name in ("review_share", "cost", "recall") if name in metrics][:1]
    return _grid(summary, "", [*chunks, *groups, overall], "error", of_chunks + of_groups, also)


def _chunks(summary: EstimateSummary) -> list[Block]:
    if len(summary.chunks) == 1:
        return []
    unit, (chunks, caption) = (summary.period or "chunk").capitalize(), _picked(summary.chunks, _MOST_LINES)
    tabs: dict[str, list[Block]] = {
        NAMES[name]: [chunk_chart(summary, name), _grid(summary, unit, chunks, name, caption)]
        for name in _shown(summary)
    }
    return [Tabs("Metric", tabs)]


def _groups(summary: EstimateSummary) -> list[Block]:
    tabs: dict[str, list[Block]] = {NAMES[name]: [] for name in _shown(summary)}
    for by in dict.fromkeys(group.by for group in summary.groups):
        groups = [g.model_copy(update={"name": g.group}) for g in summary.groups if g.by == by]
        drawn, (listed, caption) = _largest(groups, _MOST_DRAWN)[0], _largest(groups, _MOST_ROWS)
        tabs[NAMES["error"]].append(list_chart(f"Wrong answers by {by}", [(g.name, g.metrics["error"]) for g in drawn]))
        for name in _shown(summary):
            tabs[NAMES[name]].append(_grid(summary, by, listed, name, caption))
    return [Tabs("Metric", tabs)] if summary.groups else []


def _classes(summary: EstimateSummary) -> list[Block]:
    names, by_class, caption = summary.classes, summary.by_class, "Over all items, with 95% intervals."
    metrics = [metric for metric in RATIOS if any(each[metric].best for each in by_class.values())]
    if not metrics:
        return []
    if len(names) > _MOST_ROWS:
        defined = [name for name in names if by_class[name][metrics[-1]].best]
        names = sorted(defined, key=lambda name: by_class[name][metrics[-1]].estimate or 0)[:_MOST_DRAWN]
        caption += f" These are the {len(names)} weakest of {len(by_class):,} classes. The JSON has all."
    rows: _Rows = [[name, *(cell(by_class[name][metric].best, percent) for metric in metrics)] for name in names]
    return [Grid(["Class", *(NAMES[metric] for metric in metrics)], rows, caption)]


def _count(figure: Figure) -> Cell:
    return cell(figure.best, lambda value: f"{value:,.0f}")


def _confusion(summary: EstimateSummary) -> list[Block]:
    cells, actions = summary.confusion, summary.actions
    if not cells or any(each.count.best is None for each in cells):
        return []
    if len(actions) <= _MOST_ANSWERS and len(cells) == len(actions) * len(summary.classes):
        lines = (cells[start : start + len(actions)] for start in range(0, len(cells), len(actions)))
        rows: _Rows = [[line[0].truth, *(_count(each.count) for each in line)] for line in lines]
        caption = "Numbers of items, with 95% intervals: a row for each true class, and a column for each answer."
        return [Grid(["True class", *actions], rows, caption)]
    mistakes = sorted(
        (each for each in cells if each.truth != each.answer), key=lambda each: -(each.count.estimate or 0)
    )
    rows = [[each.truth, each.answer, _count(each.count)] for each in mistakes[:_MOST_LINES]]
    return [Grid(["True class", "Answer", "Items"], rows, "The commonest mix-ups, with 95% intervals.", n_text=2)]
