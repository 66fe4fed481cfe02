"""Figure 2: the best combination is calibrated on the model's cells and not on the human's."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .. import metrics
from .._base.arrays import Floats, Ints
from .._base.progress import steps
from .._base.stored import Stored
from .._base.words import counted
from ..report._charts import BLUE, GREEN, GREY, ORANGE, PURPLE
from ..report._document import Chart, Grid, Panels, Section
from ..teaming._combiner_estimators import BucketCombiner
from ..teaming._world import World
from ._reproduction import PAPER, Claim, ExperimentSummary, Reproduction, Settings
from ._worlds import figure2_world

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ITEMS, _RUNS = 100_000, 5
_PUBLISHED = {
    ("shared", "model"): 0,
    ("shared", "human"): 0.090,
    ("independent", "model"): 0,
    ("independent", "human"): 0.144,
}


class _Point(Stored):
    cell: int
    mass: float
    predicted: float
    observed: float


class _Diagram(Stored):
    """g* within the cells of one member."""

    exact_ece: float
    sampled_ece: list[float]
    """In each run, on the items that g* was counted from, as in the paper."""
    held_out_ece: list[float]
    equation_1_ece: float
    exact_points: list[_Point]
    sampled_points: list[_Point]
    """From the first run."""


def _buckets(cells: Ints, predicted: Floats) -> Ints:
    return np.asarray(cells * len(cells) + np.unique(predicted, return_inverse=True)[1])


def _diagrams(world: World, n_runs: int, seed: int) -> dict[str, _Diagram]:
    model, runs = world.predict(world.model), []
    for number in steps("Sampling", range(n_runs)):
        state, truth, votes = world.sample(2 * _ITEMS, seed=2**16 * seed + number)
        combiner = BucketCombiner(bins=None, smoothing=0).fit(model[state[:_ITEMS]], votes[:_ITEMS, 0], truth[:_ITEMS])
        runs.append((state, truth, combiner.predict_proba(model[state], votes[:, 0])[:, 1]))

    def errors(cells: Ints, at: slice) -> list[float]:
        return [metrics.ece(y[at], g[at], groups=_buckets(cells[state[at]], g[at])) for state, y, g in runs]

    best = world.best_combination()
    state, truth, predicted = runs[0]
    return {
        member: _Diagram(
            exact_ece=world.calibration_error(best, cells),
            sampled_ece=errors(cells, slice(_ITEMS)),
            held_out_ece=errors(cells, slice(_ITEMS, None)),
            equation_1_ece=world.calibration_error(world.confusion_combination(), cells),
            exact_points=[
                _Point(cell=cell, mass=mass, predicted=said[1], observed=seen[1])
                for cell, mass, said, seen in zip(*world.reliability(best, cells), strict=True)
            ],
            sampled_points=_points(cells[state[:_ITEMS]], truth[:_ITEMS], predicted[:_ITEMS]),
        )
        for member, cells in (("model", world.model), ("human", world.human))
    }


def _points(cells: Ints, truth: Ints, predicted: Floats) -> list[_Point]:
    buckets = _buckets(cells, predicted)
    return [
        _Point(cell=cells[at][0], mass=at.mean(), predicted=predicted[at][0], observed=truth[at].mean())
        for at in (buckets == bucket for bucket in np.unique(buckets))
    ]


def run(settings: Settings) -> Reproduction:
    n_runs = settings.runs or _RUNS
    worlds = {"shared": figure2_world(shared=True), "independent": figure2_world(shared=False)}
    found = {name: _diagrams(world, n_runs, settings.seed) for name, world in worlds.items()}
    diagrams = {f"{name.capitalize()} features, {member}'s cells": found[name][member] for name, member in _PUBLISHED}
    claims = [
        Claim(
            quantity=f"{title}: ECE of g*",
            published=f"{said:.3f}" if said else "0",
            where="section 3.1" if said else "caption",
            ours=f"{diagram.exact_ece:.4f} exact, {np.mean(diagram.sampled_ece):.4f} sampled",
            agrees=abs(diagram.exact_ece - said) <= 0.0005,
        )
        for (title, diagram), said in zip(diagrams.items(), _PUBLISHED.values(), strict=True)
    ]
    dependence = worlds["independent"].dependence()
    claims.append(
        Claim(
            quantity="Independent features are independent given y",
            published="assumed",
            where="section 3.2",
            ours=f"they share {dependence:.4f} nats",
            agrees=dependence < 1e-9,
        )
    )
    findings = ExperimentSummary(
        name="figure2",
        title="Combining loses the human's calibration",
        source=f"Figure 2 of {PAPER}",
        verdict=f"The best combination g* is calibrated on the model's cells. On the human's, its ECE is "
        f"{found['shared']['human'].exact_ece:.4f} with shared features and "
        f"{found['independent']['human'].exact_ece:.4f} with independent ones. Those are not independent given the "
        f"label, as section 3.2 takes them to be, so Eq. 1 has an ECE of "
        f"{found['independent']['model'].equation_1_ece:.4f} even on the model's cells.",
        claims=claims,
        rule="Published values are from the paper's words. Ours agree if the exact value rounds to them.",
        notes=[
            "The human is simulated, and draws one vote from P(y | the human's cell).",
            "Each shared feature is taken as uniform. With probability 0.55 one copies the other; otherwise it is "
            "uniform on all four values, so that they may still be equal.",
            "The ECE is of P(y = 1), with a bin for each value of g* within each cell.",
            f"Sampled values average {counted(n_runs, 'run')} of {_ITEMS:,} items. The paper gives no sample size.",
        ],
        numbers={
            name: {"dependence": worlds[name].dependence(), **{key: each.model_dump() for key, each in pair.items()}}
            for name, pair in found.items()
        },
    )
    charts = [
        Chart(title, "Discs are exact, with area for mass. Crosses are one sample.", partial(_draw, diagram))
        for title, diagram in diagrams.items()
    ]
    table = Grid(
        ["ECE", "g*, exact", "g*, on its own sample", "g*, on new items", "Eq. 1, exact"],
        [
            [title, *(f"{np.mean(v):.4f}" for v in (d.exact_ece, d.sampled_ece, d.held_out_ece, d.equation_1_ece))]
            for title, d in diagrams.items()
        ],
        "On the sample that it was counted from, g* is calibrated on the model's cells by construction.",
    )
    return Reproduction(findings, Panels(charts), [Section("Exact and sampled", [table])])


def _draw(diagram: _Diagram, axes: "Axes") -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
    for cell, colour in enumerate((BLUE, ORANGE, GREEN, PURPLE)):
        x, y, mass = np.transpose([(p.predicted, p.observed, p.mass) for p in diagram.exact_points if p.cell == cell])
        axes.scatter(x, y, 1800 * mass, color=colour, alpha=0.65, linewidths=0)
        axes.plot([], [], "o", color=colour, label=f"Cell {cell}")
    x, y = np.transpose([(point.predicted, point.observed) for point in diagram.sampled_points])
    axes.plot(x, y, "k+", markersize=4, markeredgewidth=0.7, label="Sampled")
    axes.text(0.03, 0.95, f"ECE {diagram.exact_ece:.4f}")
    axes.set(xlim=(0, 1.03), ylim=(0, 1.03), xlabel="g*'s probability of y = 1", ylabel="Frequency of y = 1")
