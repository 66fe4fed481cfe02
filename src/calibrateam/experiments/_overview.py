"""Every experiment in turn, and one page about them all."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .._base.errors import InputError
from .._base.words import counted, joined
from ..report._charts import BLUE, GREY, RED
from ..report._document import Chart, Document, Grid, Paragraph, Section
from ..report._summary import Summary
from ..workflows._result import Result
from ._registry import EXPERIMENTS, reproduce
from ._reproduction import PAPER, POST, ExperimentSummary, Settings, comparison, tally


class OverviewSummary(Summary):
    kind: Literal["reproductions"] = "reproductions"
    experiments: list[ExperimentSummary]
    not_run: dict[str, str]
    """Why, by name."""


def reproduce_all(settings: Settings, folder: Path | None) -> tuple["Overview", list[Path]]:
    """Run and save each experiment. One that lacks its data does not stop the others."""
    found, not_run, written = [], {}, []
    for name in EXPERIMENTS:
        try:
            result = reproduce(name, settings)
        except InputError as error:
            not_run[name] = str(error)
            continue
        found.append(result.findings)
        written += [] if folder is None else result.save(folder)
    return Overview(OverviewSummary(verdict=_verdict(found), experiments=found, not_run=not_run)), written


def _verdict(found: Sequence[ExperimentSummary]) -> str:
    differing = [each.name for each in found if any(claim.agrees is False for claim in each.claims)]
    claims = [claim for each in found for claim in each.claims]
    return (
        f"Of {counted(len(claims), 'published statement')} in {counted(len(found), 'experiment')}, {tally(claims)}."
        + (f" We disagree with the source in {joined(differing)}." if differing else "")
    )


class Overview(Result[OverviewSummary]):
    """All the experiments' findings, which are saved as all.json and all.html."""

    _json_name = "all.json"

    @property
    def not_run(self) -> dict[str, str]:
        return self._summary.not_run

    def _document(self) -> Document:
        found = self._summary.experiments
        table = Grid(
            ["Experiment", "Statements", "Finding"],
            [[each.name, tally(each.claims), each.verdict] for each in found],
            n_text=3,
        )
        chart = Chart("Published statements", "How many of them each experiment bears out.", self._draw)
        return Document(
            title="The two texts, reproduced",
            subtitle=f"{PAPER} and {POST}",
            verdict=self.verdict,
            explanation="Each experiment has a page of its own, NAME.html, with its figure and what was assumed.",
            warnings=[f"{name} did not run." for name in self.not_run],
            tiles=(),
            sections=[Section("At a glance", [chart])]
            + [
                Section(
                    f"{each.name}: {each.title}",
                    [
                        Paragraph(each.verdict),
                        comparison(each.claims, each.rule),
                        *(Paragraph(text, quiet=True) for text in each.substitutions),
                    ],
                )
                for each in found
            ],
            table=table,
            chart=chart,
            notes=[f"Data: {credit}" for each in found for credit in each.credits],
        )

    def _draw(self, axes: Any) -> None:
        found = self._summary.experiments
        left = np.zeros(len(found))
        for answer, name, colour in ((True, "Agree", BLUE), (False, "Differ", RED), (None, "Open", GREY)):
            counts = [sum(claim.agrees is answer for claim in each.claims) for each in found]
            axes.barh([each.name for each in found], counts, left=left, color=colour, label=name)
            left += counts
        axes.invert_yaxis()
        axes.set_xlabel("Statements")

    def _files(self) -> dict[str, str]:
        return {self._json_name: self.to_json(), "all.html": self.to_html()}
