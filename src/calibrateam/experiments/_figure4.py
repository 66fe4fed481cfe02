"""Figure 4: what features that only the human sees cost a rejector, and what combining makes of them."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._base.progress import steps
from .._base.stored import Stored
from .._base.words import counted, percent, points, share
from ..report._charts import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, as_percent
from ..report._document import Chart, Grid, Panels, Section
from ._reproduction import PAPER, Claim, ExperimentSummary, Reproduction, Settings
from ._worlds import HIDDEN_VALUES, HIDDEN_WORLD, by_x, hidden_world, truly_better

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHARES = (np.arange(21) / 20).tolist()
_HALF = _SHARES.index(0.5)


class _HiddenShareResult(Stored):
    """Exact values at one hidden share. From `model` on, they are true error rates."""

    hidden_share: float
    crossing: float
    """The share of x at which P(h = y | x, z) lies on both sides of max f(x)."""
    deferred: float
    excess_risk: float
    """Eq. 5 for the best rejector that sees x, less Eq. 5 for the oracle that sees z too."""
    model: float
    human: float
    delegation: float
    paper_oracle: float
    """Defers where P(h = y | x, z) > max f(x)."""
    best_oracle: float
    """Defers where P(h = y | x, z) > P(the model is right | x, z)."""
    combination: float
    equation_1: float


class _Example(Stored):
    """The human's accuracy at one x, for each z."""

    accuracy: list[float]
    mean: float
    confidence: float
    crossings: int


def _step(hidden_share: float, n_classes: int = 5) -> _HiddenShareResult:
    world = hidden_world(hidden_share, n_classes)
    rule, oracle = world.rule(), world.rule(world.states)
    return _HiddenShareResult(
        hidden_share=hidden_share,
        crossing=np.ptp(by_x(oracle), axis=1).mean(),
        deferred=rule.mean(),
        excess_risk=world.excess_risk(),
        model=world.error_rate(world.predict(world.model)),
        human=world.delegation_error(np.ones_like(rule)),
        delegation=world.delegation_error(rule),
        paper_oracle=world.delegation_error(oracle),
        best_oracle=world.delegation_error(truly_better(world)),
        combination=world.error_rate(world.best_combination()),
        equation_1=world.error_rate(world.confusion_combination()),
    )


def _example(hidden_share: float) -> _Example:
    """Of the x that the rejector keeps from the human, the one where z would most often say otherwise."""
    world = hidden_world(hidden_share)
    oracle = by_x(world.rule(world.states))
    x = (oracle * by_x(~world.rule())).sum(axis=1).argmax()
    accuracy = by_x(world.human_accuracy(world.states))[x]
    return _Example(
        accuracy=accuracy.tolist(),
        mean=accuracy.mean(),
        confidence=by_x(world.predict(world.model).max(axis=1))[x, 0],
        crossings=np.count_nonzero(np.diff(oracle[x])),
    )


def _claims(curve: list[_HiddenShareResult], example: _Example) -> list[Claim]:
    half = curve[_HALF]
    consistent = sum((step.excess_risk > 1e-12) == (step.crossing > 0) for step in curve)
    leads = np.array([step.delegation - step.combination for step in curve[_HALF:]])
    fewer, more = int((leads > 1e-12).sum()), int((leads < -1e-12).sum())
    return [
        Claim(
            quantity="z crosses the threshold at an x that is never deferred",
            published="it can",
            where="prose on Figure 4",
            ours=f"{counted(example.crossings, 'time')}, with half hidden",
            agrees=example.crossings > 0 and example.mean < example.confidence,
        ),
        Claim(
            quantity="The excess risk vanishes only where z never crosses",
            published="always",
            where="after Cor. 4.2",
            ours=f"at {consistent} of {len(curve)} hidden shares",
            agrees=consistent == len(curve),
        ),
        Claim(
            quantity="Hidden features leave an irreducible excess risk",
            published="likely",
            where="section 1",
            ours=f"{points(half.excess_risk)} points, with half hidden",
            agrees=half.excess_risk > 1e-12,
        ),
        Claim(
            quantity="Eq. 5 is the team's 0-1 risk, also for the oracle that sees z",
            published="assumed",
            where="section 4",
            ours=f"it gives {percent(half.delegation - half.excess_risk)}; the error is {percent(half.paper_oracle)}",
            agrees=abs(half.delegation - half.excess_risk - half.paper_oracle) < 1e-9,
        ),
        Claim(
            quantity="With much hidden, combining beats delegating",
            published="more natural",
            where="section 5",
            ours=f"of {len(leads)} shares from half up, fewer errors at {fewer} and more at {more}",
            agrees=fewer > 0 and more == 0,
        ),
    ]


def run(settings: Settings) -> Reproduction:
    curve, example = [_step(each) for each in steps("Hidden shares", _SHARES)], _example(0.5)
    half, peak, binary = curve[_HALF], max(curve, key=lambda step: step.excess_risk), _step(0.5, n_classes=2)
    findings = ExperimentSummary(
        name="figure4",
        title="Hidden features limit delegation",
        source=f"Figure 4 and Corollary 4.2 of {PAPER}",
        verdict=f"The excess risk peaks at {points(peak.excess_risk)} points when {share(peak.hidden_share)} of the "
        f"signal is hidden. With half hidden, delegating errs on {percent(half.delegation)} of items and combining on "
        f"{percent(half.combination)}. But Eq. 5 is not the error of a rule that sees z: it credits the paper's oracle "
        f"with {percent(half.delegation - half.excess_risk)} there, and that oracle errs on "
        f"{percent(half.paper_oracle)}.",
        claims=_claims(curve, example),
        rule="The paper gives no numbers here, so its words are checked against exact values in a world of ours.",
        notes=[
            HIDDEN_WORLD,
            "Eq. 5 scores the model by its confidence, which is its accuracy over all z, not over the z at which a "
            "rule keeps the item. The plotted errors are true error rates.",
            "Combining needs a vote on every item, and delegating only on those it defers.",
            "With two classes, one vote can only be followed or ignored, so combining has no edge in error: with half "
            f"hidden it errs on {percent(binary.combination)} and delegating on {percent(binary.delegation)}.",
        ],
        numbers={
            "curve": [step.model_dump() for step in curve],
            "example": example.model_dump(),
            "two_classes": binary.model_dump(),
        },
    )
    charts = [
        Chart("One x, with half hidden", "The rejector sees only the mean, and never defers.", partial(_draw, example)),
        *(
            Chart(title, caption, partial(_draw_lines, curve, ylabel, lines))
            for title, caption, ylabel, lines in _panels(curve)
        ),
    ]
    fields = {
        "Model": "model",
        "Human": "human",
        "Delegate": "delegation",
        "Paper's oracle": "paper_oracle",
        "Best rule with z": "best_oracle",
        "Combine, g*": "combination",
        "Combine, Eq. 1": "equation_1",
    }
    table = Grid(
        ["Hidden", *fields],
        [[share(step.hidden_share), *(percent(getattr(step, f)) for f in fields.values())] for step in curve[::2]],
        "The paper's oracle defers where the human's accuracy, given z, exceeds the model's confidence. The best rule "
        "compares it with the model's accuracy given z.",
    )
    return Reproduction(findings, Panels(charts), [Section("True error rates", [table])])


_Lines = dict[str, tuple[list[float], str, str]]


def _panels(curve: list[_HiddenShareResult]) -> list[tuple[str, str, str, _Lines]]:
    return [
        (
            "Threshold crossings",
            "Where z decides whether the human's accuracy exceeds the model's confidence.",
            "Share of items",
            {
                "z crosses the threshold": ([step.crossing for step in curve], INK, "-"),
                "Deferred": ([step.deferred for step in curve], RED, "--"),
            },
        ),
        (
            "What not seeing z costs",
            "By the paper's formula, and in errors that a rule could really avoid.",
            "Share of items",
            {
                "Excess risk, by Eq. 5": ([step.excess_risk for step in curve], INK, "-"),
                "Errors that z could avoid": ([step.delegation - step.best_oracle for step in curve], PURPLE, "--"),
            },
        ),
        (
            "Combining beside delegating",
            "True error rates. Only the dashed rule sees z.",
            "Error",
            {
                "Model alone": ([step.model for step in curve], GREY, ":"),
                "Human alone": ([step.human for step in curve], ORANGE, ":"),
                "Delegate": ([step.delegation for step in curve], RED, "-"),
                "Combine, g*": ([step.combination for step in curve], GREEN, "-"),
                "Best rule with z": ([step.best_oracle for step in curve], PURPLE, "--"),
            },
        ),
    ]


def _draw_lines(curve: list[_HiddenShareResult], ylabel: str, lines: _Lines, axes: "Axes") -> None:
    for name, (values, colour, style) in lines.items():
        axes.plot([step.hidden_share for step in curve], values, style, color=colour, label=name)
    axes.set(xlabel="Hidden share of the signal", ylabel=ylabel)
    if "Human alone" in lines:
        # The model alone soon does so badly that it would flatten the lines of interest.
        axes.set_ylim(min(min(line[0]) for line in lines.values()) - 0.01, max(lines["Human alone"][0]) + 0.02)
    as_percent(axes.xaxis)
    as_percent(axes.yaxis)


def _draw(example: _Example, axes: "Axes") -> None:
    z, accuracy = np.arange(HIDDEN_VALUES), np.array(example.accuracy)
    better = (accuracy > example.confidence).tolist()
    axes.fill_between(z, accuracy, example.confidence, where=better, interpolate=True, color=BLUE, alpha=0.15, lw=0)
    axes.plot(z, accuracy, color=INK, label="P(h = y | x, z)")
    axes.axhline(example.confidence, color=BLUE, label="max f(x)")
    axes.axhline(example.mean, color=RED, linestyle="--", label="Mean over z")
    axes.set(xlabel="Hidden feature z", ylabel="Chance of being right")
    as_percent(axes.yaxis)
