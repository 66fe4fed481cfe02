"""What an experiment takes and what it returns: published claims beside our numbers, and a figure."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import JsonValue

from .._base.files import PathLike, write_files
from .._base.options import as_whole
from .._base.stored import Stored
from .._base.words import counted, joined
from ..data import TableLike
from ..report._charts import NARROW, styled
from ..report._document import Cell, Document, Grid, Panels, Section
from ..report._summary import Summary
from ..workflows._result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAPER = '"Human-AI Teaming Through the Lens of Calibration"'
POST = '"What (and What Not) are Calibrated Probabilities Actually Useful for?"'
MOST_RUNS = 200


@dataclass(frozen=True)
class Settings:
    """What the user chose. An experiment reads only the settings that bear on it."""

    runs: int | None = None
    """How often to repeat whatever is random; None leaves that to the experiment."""
    seed: int = 0
    data: PathLike | None = None
    """A folder or base address of the public data sets."""
    scores: Mapping[str, TableLike] = field(default_factory=dict)
    """The user's own HAM10000 score tables, by role."""

    def __post_init__(self) -> None:
        as_whole(self.seed, "seed")
        if self.runs is not None:
            as_whole(self.runs, "runs", 1, MOST_RUNS)


class Claim(Stored):
    """Something that a text says, beside what we find."""

    quantity: str
    published: str
    where: str
    """The place in the text."""
    ours: str
    agrees: bool | None
    """Computed from our numbers. None where they cannot tell, or the text gives nothing to compare with."""


class ExperimentSummary(Summary):
    """An experiment's JSON. `verdict` says what came out, and plainly where the source is not borne out."""

    kind: Literal["reproduction"] = "reproduction"
    name: str
    title: str
    source: str
    claims: list[Claim]
    rule: str
    """What counts as agreeing."""
    substitutions: Sequence[str] = ()
    """Where we could not do what the source did."""
    notes: Sequence[str] = ()
    credits: Sequence[str] = ()
    numbers: dict[str, JsonValue]
    """Everything that is plotted or tabled."""


def tally(claims: Sequence[Claim]) -> str:
    """As in "we agree with 5, differ from 1 and leave 2 open"."""
    phrases = {True: "agree with {}", False: "differ from {}", None: "leave {} open"}
    counts = Counter(claim.agrees for claim in claims)
    return "we " + (joined([text.format(counts[key]) for key, text in phrases.items() if counts[key]]) or "check none")


def comparison(claims: Sequence[Claim], caption: str = "") -> Grid:
    """The table of published values beside ours, in which disagreements stand out."""
    answers = {True: "yes", False: "NO", None: "open"}
    return Grid(
        ["Quantity", "Published", "Ours", "Agrees"],
        [[each.quantity, Cell(each.published, each.where), each.ours, answers[each.agrees]] for each in claims],
        caption,
        n_text=4,
        faulty=[row for row, claim in enumerate(claims) if claim.agrees is False],
    )


class Reproduction(Result[ExperimentSummary]):
    """One experiment's result, which is saved as NAME.json, NAME.png and NAME.html.

    Args:
        figure: The panels of the PNG file. The page shows them under the table, unless `figure_on_page` is off.
        sections: The rest of the page, made of any blocks, interactive ones included.
    """

    def __init__(
        self,
        findings: ExperimentSummary,
        figure: Panels,
        sections: Sequence[Section] = (),
        *,
        figure_on_page: bool = True,
    ) -> None:
        super().__init__(findings)
        self.findings, self._figure = findings, figure
        self._sections = [Section("Figure", [figure] if figure_on_page else []), *sections]

    def _document(self) -> Document:
        found = self.findings
        table = comparison(found.claims, found.rule)
        return Document(
            title=found.title,
            subtitle=f"{found.name}: {found.source}",
            verdict=found.verdict,
            explanation=f"Of {counted(len(found.claims), 'published statement')}, {tally(found.claims)}.",
            warnings=found.substitutions,
            tiles=(),
            sections=[Section("Published and ours", [table]), *self._sections],
            table=table,
            chart=self._figure.charts[0],
            notes=[*found.notes, *(f"Data: {credit}" for credit in found.credits)],
        )

    def plot(self) -> "Figure":
        """All panels as one matplotlib figure, with the data's credit."""
        return _sheet(self._figure, self.findings)

    def save(self, folder: PathLike) -> list[Path]:
        image = io.BytesIO()
        with styled():
            self.plot().savefig(image, format="png", dpi=130, metadata={"Software": None})
        contents: dict[str, str | bytes] = {"json": self.to_json(), "png": image.getvalue(), "html": self.to_html()}
        files = {Path(folder) / f"{self.findings.name}.{ending}": content for ending, content in contents.items()}
        write_files(files)
        return list(files)


def _sheet(panels: Panels, findings: ExperimentSummary) -> "Figure":
    from matplotlib.figure import Figure

    across = min(panels.across, len(panels.charts))
    down = -(-len(panels.charts) // across)
    height = max(chart.height for chart in panels.charts) + 0.9
    with styled():
        figure = Figure(figsize=(max(across, 2) * (NARROW + 0.5), down * height + 0.6), layout="constrained")
        figure.suptitle(findings.title, fontweight="bold", fontsize=13)
        for place, chart in enumerate(panels.charts, 1):
            axes = figure.add_subplot(down, across, place)
            chart.draw(axes)
            axes.set_title(chart.title, fontweight="bold", fontsize=10.5)
            if labels := axes.get_legend_handles_labels()[1]:
                n_columns = max(1, int(NARROW / (0.5 + 0.065 * max(map(len, labels)))))
                axes.legend(
                    loc="upper center", bbox_to_anchor=(0.5, -0.19), ncols=n_columns, fontsize=9, columnspacing=1
                )
        captions = {chart.caption for chart in panels.charts}
        if footer := [*(captions if len(captions) == 1 else ()), *findings.credits]:
            figure.supxlabel("\n".join(footer), fontsize=9)
        figure.draw_without_rendering()
    return figure
