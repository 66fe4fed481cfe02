"""A Document as one self-contained page."""

import base64
import hashlib
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from itertools import count
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from .._base.text import visible
from ._charts import NARROW, WIDE, drawing_of
from ._document import Chart, Document, Live, Text

if TYPE_CHECKING:
    import jinja2


@dataclass
class _Steps:
    """Collects what changes with one slider, for the page's script."""

    start: int
    texts: list[list[str]] = field(default_factory=list)
    moves: dict[str, list[tuple[float, float]]] = field(default_factory=dict)


class _Writer:
    """The parts of a page that take more than a template."""

    def __init__(self) -> None:
        self._numbers = count()

    def new_id(self) -> str:
        return f"e{next(self._numbers)}"

    def steps(self, start: int) -> _Steps:
        return _Steps(start)

    def text(self, text: Text, steps: _Steps | None) -> str:
        if not isinstance(text, Live):
            return text
        if steps is None:
            raise TypeError("Live text belongs inside an Explorer.")
        steps.texts.append([visible(version) for version in text.versions])
        return Markup('<span data-live="{}">{}</span>').format(len(steps.texts) - 1, steps.texts[-1][steps.start])

    def svg(self, chart: Chart, wide: bool, steps: _Steps | None) -> Markup:
        name = self.new_id()
        drawing = drawing_of(chart, WIDE if wide else NARROW, name, steps.start if steps else 0)
        if steps:
            steps.moves |= {f"{name}-cursor{number}": moves for number, moves in enumerate(drawing.moves)}
        return Markup(drawing.svg)


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _finalize(value: Any) -> Any:
    return visible(value) if type(value) is str else value


@cache
def _template() -> "jinja2.Template":
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined, finalize=_finalize
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.from_string(_asset("page.html.jinja"))


def page_of(document: Document) -> str:
    script = _asset("page.js")
    return _template().render(
        document=document,
        writer=_Writer(),
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=version("calibrateam"),
    )
