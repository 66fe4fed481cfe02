"""Figure 3a-c by Appendix E.1, and a search for what puts the paper's optima where they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._base.words import counted, joined, share
from ..report._charts import BLUE, ORANGE, PURPLE
from ..report._document import Chart, Grid, Paragraph, Section, Tabs
from . import _sweep_report as report
from ._datasets import CREDITS, IMAGENET_SCORES, load_imagenet16h
from ._reproduction import MOST_RUNS, PAPER, Claim, ExperimentSummary, Reproduction, Settings
from ._sweep import (
    METRICS,
    SMOOTHING,
    TEMPERATURES,
    SplitRun,
    SweepMetric,
    SweepScores,
    VotedItems,
    VotedRows,
    equation_1,
    sweep,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PUBLISHED: dict[SweepMetric, float] = {"accuracy": 0.22, "ece": 0.10, "log_loss": 0.12}
_NEAR = 0.03
"""About half of what one step of our grid does to the model's ECE near the published values."""
_NOISE, _RUNS, _BATCH = 80, 20, 5
_SMOOTHINGS = (0.0, 0.01, 0.1, 1.0, 3.0, 10.0, 30.0)


def _near(found: SweepScores) -> list[bool]:
    """For each metric, whether the optimum lies where the paper has it."""
    return [abs(best.model_ece - _PUBLISHED[metric]) <= _NEAR for metric, best in found.optima().items()]


@dataclass(frozen=True)
class _Search:
    """Eq. 1 under the choices that the paper leaves open, and at the other noise levels."""

    smoothing: dict[int, dict[str, SweepScores]]
    """By noise level."""
    grids: dict[str, SweepScores]
    many: SweepScores
    independent: SweepScores
    weaker: SweepScores
    """The same votes, with the model's scores on the noisiest copies of the images."""

    def settings(self) -> list[SweepScores]:
        by_noise = [found for level in self.smoothing.values() for found in level.values()]
        return [*by_noise, *self.grids.values(), self.many]

    def hits(self) -> dict[int, list[float]]:
        """By the number of runs averaged: how often each optimum, and all three at once, are near the paper's."""
        total, rates = len(self.many.model_ece), {}
        for size in (1, _BATCH):
            near = np.array([_near(self.many.part(slice(at, at + size))) for at in range(0, total - size + 1, size)])
            rates[size] = [*near.mean(axis=0).tolist(), float(near.all(axis=1).mean())]
        return rates


def _shuffled(rows: VotedRows, random: np.random.Generator) -> VotedRows:
    """With the votes dealt anew within each class, which keeps C and makes them independent of the model."""
    votes = rows.votes.copy()
    for label in np.unique(rows.truth):
        votes[rows.truth == label] = random.permutation(votes[rows.truth == label])
    return replace(rows, votes=votes)


def _search(items: Mapping[int, VotedItems], runs: Sequence[SplitRun], seed: int) -> _Search:
    teams, names = [equation_1(each) for each in _SMOOTHINGS], [f"{each:g}" for each in _SMOOTHINGS]
    fine = np.geomspace(TEMPERATURES[0], TEMPERATURES[-1], 4 * len(TEMPERATURES) - 3)
    (grid,) = sweep("Grids", runs, [equation_1()], fine)
    random = np.random.default_rng(seed)
    shuffled = [replace(run, test=_shuffled(run.test, random)) for run in runs]
    weaker = replace(items[_NOISE], probs=items[max(items)].probs)
    return _Search(
        smoothing={
            noise: dict(zip(names, sweep(f"Noise {noise}", voted.runs(len(runs), seed), teams), strict=True))
            for noise, voted in items.items()
        },
        grids={
            f"{len(fine[::step])} temperatures": grid.part(temperatures=slice(None, None, step)) for step in (1, 8, 16)
        },
        many=sweep("More runs", items[_NOISE].runs(min(10 * len(runs), MOST_RUNS), seed), [equation_1()])[0],
        independent=sweep("Independent votes", shuffled, [equation_1()])[0],
        weaker=sweep("Weaker model", weaker.runs(len(runs), seed), [equation_1()])[0],
    )


def _claims(found: SweepScores, many: SweepScores) -> list[Claim]:
    optima = found.optima()
    ranks = [best.better_calibrated for best in optima.values()]
    return [
        *(
            Claim(
                quantity=f"Model ECE at the team's best {METRICS[metric]}",
                published=f"{_PUBLISHED[metric]:g}",
                where="prose, section 3.2",
                ours=f"{best.model_ece:.3f}",
                agrees=near,
            )
            for (metric, best), near in zip(optima.items(), _near(found), strict=True)
        ),
        *(
            report.beaten_claim(f"Over {len(many.model_ece)} runs, team", metric, best, True, "yes", "caption")
            for metric, best in many.optima().items()
        ),
        Claim(
            quantity="Better-calibrated models that make a worse team",
            published="at least 3 each",
            where="prose, section 3.2",
            ours=joined([str(rank) for rank in ranks]) + ", on our grid",
            agrees=None,
        ),
    ]


def run(settings: Settings) -> Reproduction:
    items = {noise: VotedItems.of(load_imagenet16h(noise, source=settings.data)) for noise in IMAGENET_SCORES}
    runs = items[_NOISE].runs(settings.runs or _RUNS, settings.seed)
    lines, search = report.three_teams(runs), _search(items, runs, settings.seed)
    main = lines["Eq. 1"].sweep
    matches = np.array([_near(found) for found in search.settings()])
    ours = joined([f"{best.model_ece:.3f}" for best in main.optima().values()])
    findings = ExperimentSummary(
        name="imagenet16h",
        title="Does a better-calibrated model make a better team? ImageNet-16H",
        source=f"Figure 3a-c of {PAPER}",
        verdict=f"We {'reproduce' if all(_near(main)) else 'do not reproduce'} the paper's optima: the team's "
        f"accuracy, ECE and log loss are best at model ECEs of {ours}, where it has "
        f"{joined([f'{each:g}' for each in _PUBLISHED.values()])}. Of {len(matches)} choices of "
        f"smoothing, noise level, grid and runs, {matches.all(axis=1).sum() or 'none'} put all three there. "
        + report.joint_sentence(lines),
        claims=_claims(main, search.many),
        rule=f"Published values are from the paper's words, not its plots. A model ECE agrees within {_NEAR}. "
        + report.BEATEN,
        substitutions=[
            "The data is a third party's extract. We cannot check that its VGG-19 scores are those the paper used.",
            report.SMOOTHED,
        ],
        notes=[
            f"Noise level {_NOISE}; {counted(len(runs), 'run')}, each a stratified 70/30 split with one real vote "
            'drawn for each image. The paper says only "multiple" runs. Small gains need more, so Eq. 1 is also run '
            f"{len(search.many.model_ece)} times.",
            report.GRID,
            report.READING,
        ],
        credits=[str(CREDITS["imagenet16h"])],
        numbers={
            "runs": len(runs),
            "teams": {name: report.numbers(line.sweep) for name, line in lines.items()},
            "noise_and_smoothing": {
                str(noise): {name: report.optima_numbers(found) for name, found in level.items()}
                for noise, level in search.smoothing.items()
            },
            "grids": {name: report.optima_numbers(found) for name, found in search.grids.items()},
            "more_runs": {"runs": len(search.many.model_ece), **report.numbers(search.many)},
            "near_published_by_runs_averaged": {
                str(size): dict(zip([*METRICS, "all"], rates, strict=True)) for size, rates in search.hits().items()
            },
            "independent_votes": report.numbers(search.independent),
            "weaker_model": report.numbers(search.weaker),
        },
    )
    return Reproduction(findings, report.panels(lines, _PUBLISHED), _sections(search, main, lines["Model alone"].sweep))


def _sections(search: _Search, main: SweepScores, alone: SweepScores) -> list[Section]:
    curve, n_runs, many = alone.curve(), len(main.model_ece), search.many
    flatter = slice(int(np.argmin(curve.model_ece)), None)
    needed = np.interp(list(_PUBLISHED.values()), curve.model_ece[flatter], curve.temperature[flatter])
    counts = np.sum([_near(found) for found in search.settings()], axis=0)
    summary = (
        f"The model errs on {share(1 - curve.accuracy[0])} of the images, and sharpening cannot take its ECE beyond "
        f"that. By flattening, the published optima need temperatures of {joined([f'{each:.1f}' for each in needed])}; "
        f"the model is best calibrated at {curve.temperature[flatter][0]:.1f}. Of the {len(search.settings())} "
        f"settings below, the optimum is within {_NEAR} of the paper's in "
        f"{joined([f'{count} for {name}' for count, name in zip(counts, METRICS.values(), strict=True)])}."
    )
    drift = Chart(
        f"Where the optima lie, at noise {_NOISE}",
        "Dotted lines are the paper's values. Smoothing weakens the vote, and a flatter model makes up for that.",
        partial(_draw_drift, search.smoothing[_NOISE]),
    )
    tables = {str(noise): [report.optima_table("Added to C", level)] for noise, level in search.smoothing.items()}
    others = {
        f"As above: {len(TEMPERATURES)} temperatures, {counted(n_runs, 'run')}": main,
        **search.grids,
        counted(len(many.model_ece), "run"): many,
    }
    luck = Grid(
        ["Runs averaged", *(f"Best {name}" for name in METRICS.values()), "All three"],
        [[str(size), *map(share, rates)] for size, rates in search.hits().items()],
        f"How often a few of the {len(many.model_ece)} runs put an optimum within {_NEAR} of the paper's, by luck.",
    )
    control = report.optima_table(
        "Data",
        {"As above": main, "Votes shuffled within each class": search.independent, "A weaker model": search.weaker},
        "Shuffling keeps C and makes the votes independent of the model, as Eq. 1 assumes, so it takes away the shared "
        f"evidence. The weaker model is VGG-19 at noise {max(IMAGENET_SCORES)}, beside the same votes. It shows what "
        "would happen if the paper's scores were poorer than the extract's.",
    )
    return [
        Section("Smoothing and noise level", [Paragraph(summary), drift, Tabs("Noise level", tables)]),
        Section(
            "Grid and runs",
            [
                report.optima_table("Setting", others, f"At noise {_NOISE}, with {SMOOTHING:g} added to C."),
                luck,
            ],
        ),
        Section("Shared evidence, and a weaker model", [control]),
    ]


def _draw_drift(sweeps: Mapping[str, SweepScores], axes: "Axes") -> None:
    for (metric, name), colour, marker in zip(METRICS.items(), (BLUE, ORANGE, PURPLE), "osx", strict=True):
        optima = [found.optima()[metric].model_ece for found in sweeps.values()]
        axes.plot(optima, color=colour, marker=marker, markersize=5, label=f"Best {name}")
        axes.axhline(_PUBLISHED[metric], color=colour, linestyle=":")
    axes.set_xticks(range(len(sweeps)), list(sweeps))
    axes.set(xlabel="Added to each count of C", ylabel="Model's own ECE", ylim=(0, None))
