"""Section 5's ways out: more votes, multicalibration, and collecting hidden features only at the boundary."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._base.arrays import Floats
from .._base.progress import steps
from .._base.stored import Stored
from .._base.words import counted, percent, share
from ..calibration._estimators import Multicalibration
from ..report._charts import BLUE, GREEN, GREY, ORANGE, as_percent
from ..report._document import Chart, Grid, Panels, Section
from ..teaming._world import World
from ._reproduction import PAPER, Claim, ExperimentSummary, Reproduction, Settings
from ._worlds import HIDDEN_WORLD, by_x, figure2_world, hidden_world, truly_better

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_VOTES = [2**power for power in range(11)]
_SIZES = [100, 300, 1_000, 3_000, 10_000]
_RUNS = 3
_COLLECTED = np.arange(21) / 20
_FIFTH = 4
_HIDDEN_SHARES = (0.25, 0.5, 0.75)


class _Votes(Stored):
    """ECEs on the human's cells, and g*'s log loss, for each number of votes."""

    votes: list[int]
    ece: list[float]
    equation_1_ece: list[float]
    log_loss: list[float]


class _Multicalibrated(Stored):
    ece_before: float
    """The model's own, on the human's cells."""
    vote_gain_before: float
    """What one vote takes off the log loss."""
    team_ece: float
    vote_gain: float
    sizes: list[int]
    fitted_ece: list[float]
    """The exact ECE of a model that was multicalibrated on so many sampled items."""
    fitted_log_loss: list[float]


class _Collection(Stored):
    """A risk, for each share of items whose z is collected, by how they are picked."""

    boundary: list[float]
    random: list[float]
    best: list[float]

    def recovered(self, curve: list[float]) -> float:
        """The part of z's whole worth that collecting it for a fifth of the items brings."""
        return (curve[0] - curve[_FIFTH]) / (curve[0] - curve[-1])


def _more_votes(world: World) -> _Votes:
    best = [world.best_combination(votes=votes) for votes in _VOTES]
    return _Votes(
        votes=_VOTES,
        ece=[world.calibration_error(team, world.human) for team in best],
        equation_1_ece=[world.calibration_error(world.confusion_combination(votes=n), world.human) for n in _VOTES],
        log_loss=[world.log_loss(team) for team in best],
    )


def _vote_gain(world: World) -> float:
    return world.log_loss(world.predict(world.model)) - world.log_loss(world.best_combination())


def _multicalibrate(world: World, n_runs: int, seed: int) -> _Multicalibrated:
    model, scores = world.predict(world.model), np.empty((n_runs, len(_SIZES), 2))
    cells = np.char.add("cell ", world.human.astype(str))
    for number in steps("Multicalibrating", range(n_runs)):
        state, truth, _ = world.sample(_SIZES[-1], seed=2**16 * seed + number)
        for column, size in enumerate(_SIZES):
            at = state[:size]
            repair = Multicalibration().fit(model[at], truth[:size], cells[at])
            repaired = repair.predict_proba(model, cells)
            scores[number, column] = world.calibration_error(repaired, world.human), world.log_loss(repaired)
    ideal = World(world.joint, model=np.column_stack([world.model, world.human]), human=world.human)
    return _Multicalibrated(
        ece_before=world.calibration_error(model, world.human),
        vote_gain_before=_vote_gain(world),
        team_ece=ideal.calibration_error(ideal.best_combination(), ideal.human),
        vote_gain=abs(_vote_gain(ideal)),
        sizes=_SIZES,
        fitted_ece=scores[..., 0].mean(axis=0).tolist(),
        fitted_log_loss=scores[..., 1].mean(axis=0).tolist(),
    )


def _collect(hidden_share: float) -> dict[str, _Collection]:
    """The rejector learns z on some items, chosen by x alone. The model stays as it is."""
    world = hidden_world(hidden_share)
    blind, confidence = world.rule(), world.predict(world.model).max(axis=1)
    distance = by_x(np.abs(world.human_accuracy(world.features) - confidence))[:, 0]
    found = {}
    for name, risk, informed in (
        ("equation_5", world.risk, world.rule(world.states)),
        ("error", world.delegation_error, truly_better(world)),
    ):
        start = risk(blind)
        gains = np.array([start - risk(np.where(world.features == x, informed, blind)) for x in range(len(distance))])
        found[name] = _Collection(
            boundary=_spend(start, gains, distance),
            random=_spend(start, gains, np.zeros(len(gains))),
            best=_spend(start, gains, -gains),
        )
    return found


def _spend(start: float, gains: Floats, priority: Floats) -> list[float]:
    """The risk as equally likely x are taken from the lowest priority up, and tied ones in equal parts."""
    _, group, sizes = np.unique(priority.round(12), return_inverse=True, return_counts=True)
    taken, gained = np.append(0, sizes.cumsum()) / len(gains), np.append(0, np.bincount(group, gains).cumsum())
    return [start - float(gain) for gain in np.interp(_COLLECTED, taken, gained)]


def _claims(votes: _Votes, multi: _Multicalibrated, collected: dict[str, _Collection]) -> list[Claim]:
    risk, error = collected["equation_5"], collected["error"]
    rows = [
        (
            "More votes restore calibration on the human's cells",
            "asymptotically",
            f"ECE {votes.ece[0]:.4f} with 1 vote, {votes.ece[-1]:.4f} with {votes.votes[-1]:,}",
            votes.ece[-1] < 0.001,
        ),
        ("So does a multicalibrated model", "yes", f"ECE {multi.team_ece:.4f}", multi.team_ece < 0.001),
        (
            "Multicalibration collapses the team into the model",
            "yes",
            f"a vote gains {multi.vote_gain:.4f} nats, down from {multi.vote_gain_before:.4f}",
            multi.vote_gain < 0.001,
        ),
        *(
            (
                f"z for the fifth of items nearest the boundary: {name}",
                "could improve considerably",
                f"{percent(each.boundary[0])} to {percent(each.boundary[_FIFTH])}; "
                f"{percent(each.random[_FIFTH])} for a random fifth",
                each.boundary[_FIFTH] < each.random[_FIFTH],
            )
            for name, each in (("Eq. 5's risk", risk), ("true error", error))
        ),
    ]
    return [Claim(quantity=a, published=b, where="section 5", ours=c, agrees=d) for a, b, c, d in rows]


def run(settings: Settings) -> Reproduction:
    world, n_runs = figure2_world(shared=False), settings.runs or _RUNS
    votes, multi = _more_votes(world), _multicalibrate(world, n_runs, settings.seed)
    by_share = {each: _collect(each) for each in steps("Collecting z", _HIDDEN_SHARES)}
    risk, error = by_share[0.5].values()
    enough = next(n for n, ece in zip(votes.votes, votes.ece, strict=True) if ece < votes.ece[0] / 10)
    findings = ExperimentSummary(
        name="remedies",
        title="Three ways out",
        source=f"section 5 of {PAPER}",
        verdict=f"With {enough} votes an item, the ECE on the human's cells falls below a tenth of one vote's. "
        f"Multicalibration removes it, and the vote's worth with it. Collecting z for the fifth of items nearest the "
        f"boundary removes {share(risk.recovered(risk.boundary))} of the excess risk and "
        f"{share(error.recovered(error.boundary))} of the errors that z could avoid; a random fifth removes "
        f"{share(error.recovered(error.random))}.",
        claims=_claims(votes, multi, by_share[0.5]),
        rule="The paper gives no numbers here. Below 0.001 counts as gone, and the boundary must beat a random choice. "
        "Whether its gain is considerable is for the reader to judge.",
        notes=[
            "Votes and multicalibration are tried in the world of Figure 2(b), with its simulated human. All values "
            f"are exact, but the fitted multicalibration averages {counted(n_runs, 'sample')}.",
            "Multicalibration must know the human's cell on every item, also when it predicts.",
            "Eq. 1 multiplies in C once a vote, as if votes on one item were independent given y. They share a cell.",
            f"z is collected with half of the signal hidden. {HIDDEN_WORLD}",
            "The boundary is where |P(h = y | x) - max f(x)| is least. Given z, the rejector follows the paper's "
            "oracle for Eq. 5's risk, and picks whoever is more often right for the true error.",
        ],
        numbers={
            "votes": votes.model_dump(),
            "multicalibration": multi.model_dump(),
            "collected_share": _COLLECTED.tolist(),
            "collection": {
                str(hidden): {name: each.model_dump() for name, each in pair.items()}
                for hidden, pair in by_share.items()
            },
        },
    )
    charts = [
        Chart("More votes", "Calibration of the team, as votes on one item add up.", partial(_draw_votes, votes)),
        Chart("Multicalibration", "Calibration of the repaired model, with no vote.", partial(_draw_repair, multi)),
        Chart("Collecting z: the paper's risk", "Half is hidden.", partial(_draw_collection, risk, "Eq. 5's risk")),
        Chart("Collecting z: true error", "Half is hidden.", partial(_draw_collection, error, "Error")),
    ]
    table = Grid(
        ["Hidden", "Measure", "At the boundary", "At random", "Best choice of x"],
        [
            [share(hidden), name, *(share(each.recovered(curve)) for curve in (each.boundary, each.random, each.best))]
            for hidden, pair in by_share.items()
            for name, each in zip(("Eq. 5's risk", "True error"), pair.values(), strict=True)
        ],
        "The part of z's whole worth that is gained by collecting it for a fifth of the items.",
        n_text=2,
    )
    return Reproduction(findings, Panels(charts), [Section("Where to collect z", [table])])


def _on_log_scale(axes: "Axes", ticks: list[int], name: str) -> None:
    axes.set(xscale="log", xlabel=name, ylabel="ECE on the human's cells", ylim=(-0.005, None))
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()


def _draw_votes(votes: _Votes, axes: "Axes") -> None:
    axes.plot(votes.votes, votes.ece, "o-", color=GREEN, markersize=4, label="g*")
    axes.plot(votes.votes, votes.equation_1_ece, "s-", color=ORANGE, markersize=4, label="Eq. 1, once a vote")
    _on_log_scale(axes, votes.votes[::2], "Votes an item")


def _draw_repair(multi: _Multicalibrated, axes: "Axes") -> None:
    axes.axhline(multi.ece_before, color=GREY, linestyle=":", label="Before")
    axes.plot(multi.sizes, multi.fitted_ece, "o-", color=BLUE, markersize=4, label="Fitted")
    axes.axhline(multi.team_ece, color=GREEN, linestyle="--", label="Exact")
    axes.margins(y=0.1)
    _on_log_scale(axes, multi.sizes, "Items with truth")


def _draw_collection(collection: _Collection, name: str, axes: "Axes") -> None:
    axes.plot(_COLLECTED, collection.random, ":", color=GREY, label="At random")
    axes.plot(_COLLECTED, collection.boundary, color=BLUE, label="Boundary first")
    axes.plot(_COLLECTED, collection.best, "--", color=GREEN, label="Best choice of x")
    axes.set(xlabel="Items whose z is collected", ylabel=name)
    as_percent(axes.xaxis)
    as_percent(axes.yaxis)
