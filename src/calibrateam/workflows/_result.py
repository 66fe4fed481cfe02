"""What all results can do: print, show in a notebook, plot, and turn into JSON and HTML."""

import html
import json
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .._base.files import PathLike, write_files
from .._base.stored import Stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Summary(Stored):
    """A result's numbers and sentences. Text, JSON, plots and HTML are all made from this."""

    kind: str
    verdict: str


class VerbSummary(Summary):
    """What the JSON of plan, audit and estimate begins with."""

    explanation: str
    """What the verdict rests on."""
    warnings: list[str]
    notes: list[str]


_S = TypeVar("_S", bound=Summary)
_V = TypeVar("_V", bound=VerbSummary)


def _report() -> ModuleType:
    # The one import that points down the layers. It is late, so that numbers never wait for drawing libraries.
    from ..report import _render

    return _render


class Result(Generic[_S]):
    _json_name: str

    def __init__(self, _summary: _S) -> None:
        self._summary = _summary

    @property
    def verdict(self) -> str:
        """The result in a sentence or two."""
        return self._summary.verdict

    def to_dict(self) -> dict[str, Any]:
        """Every figure and sentence, as plain data."""
        return self._summary.model_dump(mode="json")

    def to_json(self) -> str:
        """`to_dict` as JSON text."""
        return json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n"

    def to_html(self) -> str:
        """The report: one self-contained page."""
        return str(_report().page(self._summary))

    def plot(self) -> "Figure":
        """The main chart, as a matplotlib figure."""
        figure: Figure = _report().figure(self._summary)
        return figure

    def save(self, folder: PathLike) -> list[Path]:
        """Write the result's files into a folder, all of them or none, and return their paths."""
        files = {Path(folder) / name: content for name, content in self._files().items()}
        write_files(files)
        return list(files)

    def _files(self) -> dict[str, str]:
        return {self._json_name: self.to_json(), "report.html": self.to_html()}

    def __repr__(self) -> str:
        return str(_report().text(self._summary))

    def __rich__(self) -> Any:
        return _report().terminal(self._summary)

    def _repr_html_(self) -> str:
        style = "width:100%;height:46rem;border:0"
        page = html.escape(self.to_html())
        return f'<iframe title="calibrateam report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


class VerbResult(Result[_V]):
    @property
    def warnings(self) -> list[str]:
        """The reasons to distrust the figures, which the report shows as cautions."""
        return list(self._summary.warnings)

    @property
    def notes(self) -> list[str]:
        """What was read, left out or assumed."""
        return list(self._summary.notes)
