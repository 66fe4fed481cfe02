"""What all results can do: print, show in a notebook, plot, and turn into JSON and HTML."""

import html
import json
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from markupsafe import escape

from .._base.files import PathLike, write_files
from .._base.remarks import note
from .._base.text import visible
from ..report._charts import figure_of
from ..report._document import Document
from ..report._html import page_of
from ..report._summary import Summary, VerbSummary
from ..report._terminal import terminal_of, text_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_S = TypeVar("_S", bound=Summary)
_V = TypeVar("_V", bound=VerbSummary)


class Result(ABC, Generic[_S]):
    _json_name: str

    def __init__(self, _summary: _S) -> None:
        self._summary = _summary

    @abstractmethod
    def _document(self) -> Document:
        """The summary, laid out by `report`."""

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
        return page_of(self._document())

    def plot(self) -> "Figure":
        """The main chart, as a matplotlib figure."""
        chart = self._document().chart
        assert chart is not None
        return figure_of(chart)

    def save(self, folder: PathLike) -> list[Path]:
        """Write the result's files into a folder, all of them or none, and return their paths.

        Where the folder's `report.html` is another verb's, that page is kept, as `report.plan.html` for instance.
        A page that was kept so is renewed with each later result of its verb.
        """
        files = {Path(folder) / name: content for name, content in self._files().items()}
        report, verb = Path(folder, "report.html"), self._json_name.removesuffix(".json")
        displaced = _displaced(report, verb) if report in files else {}
        kept = report.with_suffix(f".{verb}.html")
        write_files(files | displaced | ({kept: files[report]} if report in files and _text_of(kept) else {}))
        note(f"The report that was in {report} is now {path}." for path in displaced)
        return list(files)

    def _files(self) -> dict[str, str]:
        return {self._json_name: self.to_json(), "report.html": self.to_html()}

    def __repr__(self) -> str:
        return text_of(self._document())

    def __rich__(self) -> Any:
        return terminal_of(self._document())

    def _repr_html_(self) -> str:
        style = "width:100%;height:46rem;border:0"
        page = html.escape(self.to_html())
        return f'<iframe title="calibrateam report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def _displaced(report: Path, verb: str) -> dict[Path, str]:
    """The page that is there, under a name of its own, unless it is this verb's. Its verdict tells whose it is."""
    page = _text_of(report)
    if 'id="verdict"' not in page:
        return {}
    for owner in (verb, "plan", "audit", "estimate", "evaluate"):
        with suppress(ValueError, LookupError, TypeError):
            if escape(visible(str(json.loads(_text_of(report.with_name(f"{owner}.json")))["verdict"]))) in page:
                return {} if owner == verb else {report.with_suffix(f".{owner}.html"): page}
    return {report.with_suffix(".earlier.html"): page}


def _text_of(path: Path) -> str:
    with suppress(OSError, ValueError):
        return path.read_bytes().decode() if path.is_file() else ""
    return ""


class VerbResult(Result[_V]):
    @property
    def warnings(self) -> list[str]:
        """The reasons to distrust the figures, which the report shows as cautions."""
        return list(self._summary.warnings)

    @property
    def notes(self) -> list[str]:
        """What was read, left out or assumed."""
        return list(self._summary.notes)
