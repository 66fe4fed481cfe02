"""What a report says, apart from how a page or a terminal shows it. All text here is plain text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARAGRAPH_BREAK = "\n\n"


@dataclass(frozen=True)
class Live:
    """Text inside an Explorer, with one version for each of its steps."""

    versions: Sequence[str]


Text: TypeAlias = str | Live


@dataclass(frozen=True)
class Cell:
    """A figure with smaller print, such as its interval."""

    text: Text
    detail: Text = ""


Row: TypeAlias = Sequence[Text | Cell]


@dataclass(frozen=True)
class Paragraph:
    text: Text
    quiet: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Tile:
    label: Text
    value: Text
    detail: Text = ""


@dataclass(frozen=True)
class Tiles:
    """A few figures in large print."""

    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Grid:
    """A table. Its first `n_text` columns are words and the rest figures."""

    columns: Sequence[str]
    rows: Sequence[Row]
    caption: Text = ""
    n_text: int = 1
    marked: Sequence[int] = ()
    """The rows that stand out as the best, or as the subject."""
    faulty: Sequence[int] = ()
    """The rows that stand out as being at fault."""
    marked_by_step: Sequence[int] = ()
    """Inside an Explorer: the row that stands out at each step."""


@dataclass(frozen=True)
class Cursor:
    """Where each step of an Explorer lies on a chart: at a point or, without `y`, on a vertical line."""

    x: Sequence[float]
    y: Sequence[float] | None = None


@dataclass(frozen=True)
class Chart:
    """One set of axes. `caption` says what it shows, also to a screen reader.

    Labelled artists get a legend. Users' text must pass through `_charts.label`.
    """

    title: str
    caption: str
    draw: Callable[["Axes"], None]
    cursors: Sequence[Cursor] = ()
    height: float = 3.3
    """In inches, without the legend."""


@dataclass(frozen=True)
class Panels:
    """Small charts, side by side where there is room."""

    charts: Sequence[Chart]
    across: Literal[2, 3] = 2
    """Three across are drawn smaller, so they need larger text."""


@dataclass(frozen=True)
class Explorer:
    """Blocks that follow a slider. Without JavaScript, and in a terminal, they show step `start`."""

    label: str
    steps: Sequence[str]
    start: int
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Tabs:
    """Alternatives to switch between. Without JavaScript, and in print, all are shown."""

    label: str
    tabs: Mapping[str, Sequence["Block"]]


Block: TypeAlias = Paragraph | Bullets | Tiles | Grid | Chart | Panels | Explorer | Tabs


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    verdict: str
    """A sentence or two, which open the page."""
    explanation: str
    """What the verdict rests on. A blank line parts paragraphs."""
    warnings: Sequence[str]
    tiles: Sequence[Tile]
    sections: Sequence[Section]
    """Those without blocks are left out."""
    table: Grid | None
    """What a terminal shows under the verdict."""
    chart: Chart | None
    """What `plot()` draws. Every verb's result has one."""
    notes: Sequence[str] = ()
    """What was read, dropped or assumed. It closes the page, and a terminal shows it too."""
    is_bad_news: bool = False
    after_table: Sequence[Grid | Paragraph] = ()
    """What a terminal shows besides. A page has it in its sections."""

    @property
    def paragraphs(self) -> list[str]:
        """Of the explanation."""
        return [text for text in self.explanation.split(_PARAGRAPH_BREAK) if text]


def in_paragraphs(*texts: str) -> str:
    """An explanation of several paragraphs. Empty ones are left out."""
    return _PARAGRAPH_BREAK.join(filter(None, texts))
