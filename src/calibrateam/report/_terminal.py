"""A Document for a terminal: the verdict, its cautions, its tables and the notes."""

import io
from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from .._base.text import visible
from . import _document
from ._document import Cell, Document, Grid


def _plain(text: _document.Text, style: str = "") -> Text:
    if not isinstance(text, str):
        raise TypeError("A terminal cannot show Live text.")
    return Text(visible(text), style)


def _table(grid: Grid, before_detail: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, name in enumerate(grid.columns):
        table.add_column(_plain(name), justify="left" if index < grid.n_text else "right", overflow="fold")
    for index, row in enumerate(grid.rows):
        cells = [cell if isinstance(cell, Cell) else Cell(cell) for cell in row]
        texts = [
            _plain(c.text) + (Text(before_detail) + _plain(f"({c.detail})", "dim") if c.detail else "") for c in cells
        ]
        table.add_row(*texts, style="bold" if index in (*grid.marked, *grid.faulty) else None)
    return table


@dataclass(frozen=True)
class _Fitted:
    """A table with each interval beside its figure or, where a line is too short for that, under it."""

    grid: Grid

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        beside = _table(self.grid, " ")
        widest = [
            max(cell_len(str(cell)) for cell in [*column.cells, *str(column.header).split(), ""])
            for column in beside.columns
        ]
        yield beside if sum(widest) + 2 * (len(widest) - 1) <= options.max_width else _table(self.grid, "\n")


def terminal_of(document: Document) -> RenderableType:
    parts: list[RenderableType] = [_plain(document.subtitle, "dim"), "", _plain(document.verdict, "bold")]
    for number, text in enumerate(document.paragraphs):
        parts += ["", _plain(text)] if number else [_plain(text)]
    for warning in document.warnings:
        parts += ["", Text("Caution: ", "bold yellow") + _plain(warning, "not bold")]
    for block in filter(None, [document.table, *document.after_table]):
        if isinstance(block, Grid):
            parts += ["", _Fitted(block), _plain(block.caption, "dim")]
        else:
            parts += ["", _plain(block.text, "dim" * block.quiet)]
    if document.notes:
        notes = Table.grid(padding=(0, 1))
        notes.add_column()
        notes.add_column(overflow="fold")
        for note in document.notes:
            notes.add_row("-", _plain(note), style="dim")
        parts += ["", notes]
    return Group(*parts)


def text_of(document: Document) -> str:
    text = io.StringIO()
    Console(file=text, width=100, color_system=None, force_jupyter=False).print(terminal_of(document))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
