"""The layout of an estimate's report, with its charts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ..._base.errors import quote
from ..._base.words import Format, amount, counted, percent
from ...monitoring._findings import Basis, MetricEstimate
from ...monitoring._inference import RATIOS
from ...stats._intervals import Interval
from .._charts import BLUE, INK, ORANGE, as_percent, label, whiskers
from .._document import Block, Cell, Chart, Document, Grid, Paragraph, Section, Tabs, Tile
from .._figures import cell, tile
from ._prevalence import SlicePrevalence
from ._summary import ChunkEstimate, EstimateSummary, NamedEstimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMES = {
    "error": "Wrong answers",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "cost": "Cost per item",
    "spend": "Spend per item",
    "review_share": "Reviewed",
}
"""The metrics that a report shows."""

_RESTS_ON = {
    "label-free": "These shares rest on calibration: they are wrong if a score no longer means what it says.",
    "corrected": "The true labels keep these shares right even where the scores are not.",
    "realised": "Every item has its truth, so these shares were counted.",
}

_MOST_MARKS = 120
_MOST_ROWS, _MOST_LINES, _MOST_DRAWN, _MOST_ANSWERS = 60, 12, 20, 10
_Rows: TypeAlias = list[list[str | Cell]]
_COUNTED = {"review_share": "Share reviewed", "spend": "Spend per item"}
"""The metrics that need no truth."""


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
            Section("How much of each class there is", _prevalence(summary)),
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
    return amount if metric in ("cost", "spend") else percent


def _shown(summary: EstimateSummary) -> list[str]:
    slices = [summary.overall, *summary.chunks]
    return [name for name in _NAMES if name in slices[0].metrics and any(each.metrics[name].best for each in slices)]


def _tiles(summary: EstimateSummary) -> list[Tile]:
    names = [name for name in _shown(summary) if name != "f1" or summary.strategy is None]
    return [tile(_title(summary, name), summary.overall.metrics[name].best, _show(name)) for name in names]


def _main_chart(summary: EstimateSummary) -> Chart:
    if len(summary.chunks) > 1:
        return _chunk_chart(summary, "error")
    rows = [(_NAMES[name], summary.overall.metrics[name]) for name in _shown(summary) if name in ("error", *RATIOS)]
    return _list_chart("Estimated performance", rows)


def _name(each: NamedEstimate) -> Cell:
    flags = ["shift"] * (isinstance(each, ChunkEstimate) and each.shifted) + ["contradicted"] * each.contradicted
    return Cell(each.name, ", ".join([each.basis] * (each.basis != "label-free") + flags))


def _grid(
    summary: EstimateSummary,
    first: str,
    slices: Sequence[NamedEstimate],
    metric: str,
    caption: str,
    also: Sequence[str] = (),
) -> Grid:
    """One metric: label-free and, where any truth was used, with it. Otherwise there is room for those in `also`."""
    beside = metric not in _COUNTED and any(each.basis != "label-free" for each in slices)

    def figures(each: NamedEstimate) -> list[Cell]:
        if not beside:
            return [cell(each.metrics[name].best, _show(name)) for name in (metric, *also)]
        figure, show = each.metrics[metric], _show(metric)
        return [cell(figure.without_labels, show), Cell("") if each.basis == "label-free" else cell(figure.best, show)]

    rows: _Rows = [[_name(each), f"{each.n_items:,}", *figures(each)] for each in slices]
    names = [_title(summary, name) for name in (metric, *also)]
    names = [f"{names[0]}, label-free", f"{names[0]}, with true labels"] if beside else names
    faulty = [
        at for at, each in enumerate(slices) if each.contradicted or (isinstance(each, ChunkEstimate) and each.shifted)
    ]
    return Grid(
        [first, "Items", *names], rows, f"With 95% intervals.{_legend(slices, beside=beside)}{caption}", faulty=faulty
    )


def _legend(slices: Sequence[NamedEstimate], *, beside: bool) -> str:
    """What the two kinds of figure, and the marks on some rows, mean. `beside` is whether both kinds are shown."""
    bases = {each.basis for each in slices} if beside else set()
    meanings = {
        " Label-free figures use no true label of these items; go by the others where there are any.": beside,
        " Corrected: adjusted by the true labels that have arrived.": "corrected" in bases,
        " Realised: counted from every item's true label.": "realised" in bases,
        " Shift: the items are unlike the reference's.": any(
            isinstance(s, ChunkEstimate) and s.shifted for s in slices
        ),
        " Contradicted: the true labels disagree with the label-free figure.": any(s.contradicted for s in slices),
    }
    return "".join(text for text, applies in meanings.items() if applies)


def _picked(chunks: Sequence[ChunkEstimate], most: int) -> tuple[list[ChunkEstimate], str]:
    """The latest chunks, and the worst of the others."""
    if len(chunks) <= most:
        return list(chunks), ""
    n_latest = most - most // 3
    worst = sorted(chunks[:-n_latest], key=lambda chunk: -(chunk.metrics["error"].estimate or 0))[: most // 3]
    words = f" Of {len(chunks):,} chunks, these are the last {n_latest} and the {len(worst)} worst before them."
    return [*sorted(worst, key=lambda chunk: chunk.chunk), *chunks[-n_latest:]], words + " The JSON has all."


def _largest(groups: Sequence[NamedEstimate], most: int) -> tuple[list[NamedEstimate], str]:
    kept = sorted(sorted(range(len(groups)), key=lambda at: -groups[at].n_items)[:most])
    words = f" These are the {most} largest of {len(groups):,} groups. The JSON has all." * (len(groups) > most)
    return [groups[at] for at in kept], words


def _terminal(summary: EstimateSummary) -> Grid:
    overall, metrics = summary.overall, _shown(summary)
    if len(summary.chunks) == 1 and not summary.groups:
        beside = overall.basis != "label-free"
        rows: _Rows = []
        for name in ("accuracy", *metrics):
            figures = (overall.metrics[name].best, overall.metrics[name].without_labels)[: 1 + beside]
            title = "Accuracy" if name == "accuracy" else _title(summary, name)
            rows.append([title, *(cell(figure, _show(name)) for figure in figures)])
        shares = summary.prevalence
        for name in shares.spoken_classes:
            of_class = shares.overall.classes[name]
            # The columns are headed by the basis of the other metrics, which need more truths.
            title = _share_of(name) + ", with truth" * (not beside and shares.overall.basis != "label-free")
            rows.append(
                [title, *(cell(each, percent) for each in (of_class.best, of_class.without_labels)[: 1 + beside])]
            )
        columns = ["Metric", overall.basis.capitalize(), "Label-free"] if beside else ["Metric", "Label-free estimate"]
        caption = f"On {counted(overall.n_items, 'item')}, with 95% intervals.{_legend([overall], beside=beside)}"
        return Grid(columns, rows, caption)
    chunks, of_chunks = _picked(summary.chunks if len(summary.chunks) > 1 else [], _MOST_LINES)
    groups, of_groups = _largest(summary.groups, _MOST_LINES)
    also = [name for name in ("spend", "review_share", "cost", "recall") if name in metrics][:1]
    grid = _grid(summary, "", [*chunks, *groups, overall], "error", of_chunks + of_groups, also)
    if not summary.prevalence.spoken_classes:
        return grid
    name = summary.prevalence.spoken_classes[0]
    shown = _shares_in(summary, [*chunks, *groups, overall])
    marks = ["*" * (each.basis == "label-free") for each in shown]
    cells = [cell(each.classes[name].best, percent) for each in shown]
    return replace(
        grid,
        columns=[*grid.columns, _share_of(name)],
        rows=[[*row, replace(c, text=f"{c.text}{mark}")] for row, c, mark in zip(grid.rows, cells, marks, strict=True)],
        caption=f"{grid.caption}{' * If the scores are calibrated.' * any(marks)}",
    )


def _chunks(summary: EstimateSummary) -> list[Block]:
    if len(summary.chunks) == 1:
        return []
    unit, (chunks, caption) = (summary.period or "chunk").capitalize(), _picked(summary.chunks, _MOST_LINES)
    tabs: dict[str, list[Block]] = {
        _NAMES[name]: [_chunk_chart(summary, name), _grid(summary, unit, chunks, name, caption)]
        for name in _shown(summary)
    }
    return [Tabs("Metric", tabs)]


def _groups(summary: EstimateSummary) -> list[Block]:
    tabs: dict[str, list[Block]] = {_NAMES[name]: [] for name in _shown(summary)}
    for by in dict.fromkeys(group.by for group in summary.groups):
        groups = [g.model_copy(update={"name": g.group}) for g in summary.groups if g.by == by]
        drawn, (listed, caption) = _largest(groups, _MOST_DRAWN)[0], _largest(groups, _MOST_ROWS)
        tabs[_NAMES["error"]].append(
            _list_chart(f"Wrong answers by {by}", [(g.name, g.metrics["error"]) for g in drawn])
        )
        for name in _shown(summary):
            tabs[_NAMES[name]].append(_grid(summary, by, listed, name, caption))
    return [Tabs("Metric", tabs)] if summary.groups else []


def _share_of(name: str) -> str:
    return f"Share of {quote(name, 24)}"


def _shares_in(summary: EstimateSummary, slices: Sequence[NamedEstimate]) -> list[SlicePrevalence]:
    shares = summary.prevalence
    by_name = {each.name: each for each in (shares.overall, *shares.chunks, *shares.groups)}
    return [by_name[each.name] for each in slices]


def _prevalence(summary: EstimateSummary) -> list[Block]:
    shares, overall = summary.prevalence, summary.prevalence.overall
    if not shares.spoken_classes:
        return []
    names = list(overall.classes) if len(overall.classes) <= _MOST_ROWS else shares.featured
    rows: _Rows = [
        [name, *_share_cells(overall, name, beside=overall.basis != "label-free", as_items=True)] for name in names
    ]
    columns = ["Class", "Share of items", "Items", *["From the scores alone"] * (overall.basis != "label-free")]
    caption = f"Over all items, with 95% intervals. {_RESTS_ON[overall.basis]}"
    if len(names) < len(overall.classes):
        caption += f" These are {len(names)} of {len(overall.classes):,} classes. The JSON has all."
    blocks: list[Block] = [
        Paragraph(" ".join(shares.in_words())),
        Grid([*columns, f"True labels for {shares.margin}"], rows, caption),
    ]
    if shares.chunks or shares.groups:
        names = shares.spoken_classes
        tabs = {name: _shares_by_slice(summary, name) for name in names}
        blocks += [Tabs("Class", tabs)] if len(names) > 1 else tabs[names[0]]
    return blocks


def _share_cells(place: SlicePrevalence, name: str, *, beside: bool, as_items: bool = False) -> list[Cell]:
    figure = place.classes[name]
    cells = [cell(figure.best, percent)]
    cells += [cell(figure.best, lambda value: f"{value * place.n_items:,.0f}")] * as_items
    cells += [cell(figure.without_labels, percent)] * beside
    return [*cells, Cell("n/a" if figure.truths_needed is None else f"{figure.truths_needed:,}")]


def _shares_by_slice(summary: EstimateSummary, name: str) -> list[Block]:
    shares, blocks = summary.prevalence, list[Block]()

    def grid(first: str, slices: Sequence[NamedEstimate], caption: str) -> Grid:
        places = _shares_in(summary, slices)
        beside = any(each.basis != "label-free" for each in places)
        rows: _Rows = [
            [
                Cell(each.group or each.name, "rests on calibration" * (each.basis == "label-free")),
                f"{each.n_items:,}",
                f"{each.n_truths:,}",
                *_share_cells(each, name, beside=beside),
            ]
            for each in places
        ]
        columns = [first, "Items", "True labels", _share_of(name), *["From the scores alone"] * beside]
        return Grid([*columns, f"True labels for {shares.margin}"], rows, f"With 95% intervals.{caption}")

    if shares.chunks:
        figures = [(each.chunk or 0, each.basis, each.classes[name]) for each in shares.chunks]
        blocks.append(_series_chart(summary, "prevalence", _share_of(name), _share_of(name), figures))
        blocks.append(grid((summary.period or "chunk").capitalize(), *_picked(summary.chunks, _MOST_LINES)))
    for by in dict.fromkeys(group.by for group in summary.groups):
        groups = [group for group in summary.groups if group.by == by]
        drawn = _shares_in(summary, _largest(groups, _MOST_DRAWN)[0])
        blocks.append(_list_chart(f"{_share_of(name)} by {by}", [(g.group or "", g.classes[name]) for g in drawn]))
        blocks.append(grid(by, *_largest(groups, _MOST_ROWS)))
    return blocks


def _classes(summary: EstimateSummary) -> list[Block]:
    names, by_class, caption = summary.classes, summary.by_class, "Over all items, with 95% intervals."
    metrics = [metric for metric in RATIOS if any(each[metric].best for each in by_class.values())]
    if not metrics:
        return []
    caption += (
        " Recall is the share of a class that gets the right answer; precision, the share of those answers that are "
        "right; and F1 blends the two."
    )
    if len(names) > _MOST_ROWS:
        defined = [name for name in names if by_class[name][metrics[-1]].best]
        names = sorted(defined, key=lambda name: by_class[name][metrics[-1]].estimate or 0)[:_MOST_DRAWN]
        caption += f" These are the {len(names)} weakest of {len(by_class):,} classes. The JSON has all."
    rows: _Rows = [[name, *(cell(by_class[name][metric].best, percent) for metric in metrics)] for name in names]
    return [Grid(["Class", *(_NAMES[metric] for metric in metrics)], rows, caption)]


def _count(figure: MetricEstimate) -> Cell:
    return cell(figure.best, lambda value: f"{value:,.0f}")


def _confusion(summary: EstimateSummary) -> list[Block]:
    cells, actions = summary.confusion, summary.actions
    if not cells or any(each.count.best is None for each in cells):
        return []
    if len(actions) <= _MOST_ANSWERS and len(cells) == len(actions) * len(summary.classes):
        lines = (cells[start : start + len(actions)] for start in range(0, len(cells), len(actions)))
        rows: _Rows = [[line[0].truth, *(_count(each.count) for each in line)] for line in lines]
        caption = "Numbers of items, with 95% intervals: a row for each true class, and a column for each answer."
        return [Grid(["True class", *(f"Given {quote(action)}" for action in actions)], rows, caption)]
    mistakes = sorted(
        (each for each in cells if each.truth != each.answer), key=lambda each: -(each.count.estimate or 0)
    )
    rows = [[each.truth, each.answer, _count(each.count)] for each in mistakes[:_MOST_LINES]]
    return [Grid(["True class", "Answer", "Items"], rows, "The commonest mix-ups, with 95% intervals.", n_text=2)]


def _title(summary: EstimateSummary, metric: str) -> str:
    """A metric's name, with the class that it is of."""
    if metric not in RATIOS:
        return _NAMES[metric]
    if summary.positive_class is None:
        return f"{_NAMES[metric]}, mean of {len(summary.classes):,} classes"
    return f"{_NAMES[metric]} of {quote(summary.positive_class, 24)}"


def _chunk_chart(summary: EstimateSummary, metric: str) -> Chart:
    figures = [(chunk.chunk, chunk.basis, chunk.metrics[metric]) for chunk in summary.chunks]
    return _series_chart(summary, metric, _NAMES[metric], _title(summary, metric), figures)


def _series_chart(
    summary: EstimateSummary, metric: str, name: str, title: str, series: Sequence[tuple[int, Basis, MetricEstimate]]
) -> Chart:
    """One figure for each chunk, given with the chunk's number and the figure's basis."""
    chunks, unit = summary.chunks, summary.period or "chunk"

    def draw(axes: "Axes") -> None:
        small = len(chunks) > _MOST_MARKS
        _shade(axes, chunks)
        free = [(chunk, figure) for chunk, _, each in series if (figure := each.without_labels)]
        if free:
            _steps(axes, free, _COUNTED.get(metric, "Label-free estimate"))
        for basis, legend, marker in (("corrected", "Corrected by some truth", "D"), ("realised", "Realised", "o")):
            shown = [(chunk, best) for chunk, its_basis, each in series if its_basis == basis and (best := each.best)]
            if shown and metric not in _COUNTED:
                at, figures = zip(*shown, strict=True)
                whiskers(axes, at, figures, legend, INK, marker=marker, markersize=1.5 if small else 3.5)
        axes.set(xlim=(chunks[0].chunk - 0.5, chunks[-1].chunk + 0.5), ylabel=label(name))
        axes.grid(visible=False, axis="x")
        _ticks(axes, summary)
        if metric in ("cost", "spend"):
            axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        else:
            as_percent(axes.yaxis)

    caption = f"{title} in each {unit}."
    caption += " The band is the 95% interval for the real figure." * (metric not in _COUNTED)
    return Chart(f"{name} by {unit}", caption, draw)


def _steps(axes: "Axes", figures: list[tuple[int, Interval]], name: str) -> None:
    """A level for each chunk, with a break where there are no items."""
    rows: list[tuple[float, ...]] = []
    for at, figure in figures:
        if rows and rows[-1][0] != at - 0.5:
            rows.append((np.nan,) * 4)
        rows += [(at + side, figure.estimate, figure.low, figure.high) for side in (-0.5, 0.5)]
    x, middle, low, high = np.array(rows).T
    axes.fill_between(x, low, high, color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(x, middle, color=BLUE, linewidth=1.5, label=name)


def _shade(axes: "Axes", chunks: Sequence[ChunkEstimate]) -> None:
    if shifted := [(chunk.chunk - 0.5, 1.0) for chunk in chunks if chunk.shifted]:
        style = {"transform": axes.get_xaxis_transform(), "linewidth": 0, "label": "Unlike the reference"}
        axes.broken_barh(shifted, (0, 1), color=ORANGE, alpha=0.2, antialiased=False, **style)  # type: ignore[arg-type]


def _ticks(axes: "Axes", summary: EstimateSummary) -> None:
    from matplotlib.ticker import MaxNLocator

    chunks, wide = summary.chunks, axes.figure.bbox.width / axes.figure.dpi > 6
    if summary.chunk_rows is not None:
        axes.xaxis.set_major_locator(MaxNLocator(10 if wide else 5, integer=True, steps=[1, 2, 5, 10]))
        axes.set_xlabel(f"Chunk of {summary.chunk_rows:,} rows")
        return
    most, ticks = (5 if wide else 2) + (summary.period in ("month", "quarter", "year")), [chunks[0]]
    for chunk in chunks:
        if chunk.chunk - ticks[-1].chunk > (chunks[-1].chunk - chunks[0].chunk) / (most + 0.5):
            ticks.append(chunk)
    texts = [chunk.name.removeprefix("week of ").replace(" ", "\n") for chunk in ticks]
    axes.set_xticks([chunk.chunk for chunk in ticks], texts)
    axes.set_xlabel("Week beginning" if summary.period == "week" else "")


def _list_chart(title: str, rows: Sequence[tuple[str, MetricEstimate]]) -> Chart:
    """Rates one below the other: label-free and, where there is truth, with it."""

    def draw(axes: "Axes") -> None:
        informed = [(at, f.best) for at, (_, f) in enumerate(rows) if f.best and f.best != f.without_labels]
        free = [(at, f.without_labels) for at, (_, f) in enumerate(rows) if f.without_labels]
        apart = 0.14 * bool(informed)
        for shown, name, colour, offset in (
            (free, "Label-free estimate", BLUE, -apart),
            (informed, "With the truth that has arrived", INK, apart),
        ):
            if shown:
                whiskers(axes, [at + offset for at, _ in shown], [f for _, f in shown], name, colour, sideways=True)
        axes.set_yticks(range(len(rows)), [label(name) for name, _ in rows])
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.grid(visible=False, axis="y")
        as_percent(axes.xaxis)
        axes.locator_params(axis="x", nbins=5)

    return Chart(title, "Each line is a 95% interval for the real figure.", draw, height=0.9 + 0.33 * len(rows))
