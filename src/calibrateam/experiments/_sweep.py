"""Appendix E's experiment: vary the model's temperature, combine it with one vote by Eq. 1, and score the team."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl
from sklearn.model_selection import train_test_split

from .. import metrics
from .._base.arrays import Floats, Ints
from .._base.progress import steps
from .._base.stored import Stored
from ..stats._intervals import critical_value
from ..stats._softmax import softmax
from ..teaming._combiner_estimators import ConfusionCombiner, JointCombiner

SweepMetric: TypeAlias = Literal["accuracy", "ece", "log_loss"]
METRICS: dict[SweepMetric, str] = {"accuracy": "accuracy", "ece": "ECE", "log_loss": "log loss"}

TEMPERATURES: Floats = 2 ** (np.arange(-8, 11) / 4)
"""0.25 to 5.7. The paper does not give its grid."""

SMOOTHING = ConfusionCombiner().smoothing


@dataclass(frozen=True)
class VotedRows:
    """The model's probabilities, one vote and the truth."""

    probs: Floats
    votes: Ints
    truth: Ints


@dataclass(frozen=True)
class SplitRun:
    """One random split with its votes: C is estimated on one part, and everything is scored on the other."""

    calibration: VotedRows
    test: VotedRows


@dataclass(frozen=True)
class VotedItems:
    """Items with many votes each."""

    probs: Floats
    counts: Floats
    truth: Ints

    @classmethod
    def of(cls, log: pl.DataFrame) -> "VotedItems":
        """From a log with a row for each vote, or with `votes_<class>` columns."""
        classes = classes_of(log)
        counts = [
            (pl.col("human") == name if "human" in log.columns else pl.col(f"votes_{name}"))
            .sum()
            .alias(f"votes_{name}")
            for name in classes
        ]
        items = log.group_by("item").agg(pl.col("^p_.*$", "truth").first(), *counts).sort("item")
        return cls(
            items.select("^p_.*$").to_numpy(),
            items.select("^votes_.*$").to_numpy().astype(np.float64),
            truth_of(items),
        )

    def runs(self, n_runs: int, seed: int, human_temperature: float = 1, most: int | None = None) -> list[SplitRun]:
        """Stratified 70/30 splits with one vote drawn an item. At most `most` items go to estimate C."""
        chances, runs = tempered(self.counts, human_temperature), []
        for number in range(n_runs):
            random = np.random.default_rng([seed, number])
            votes = draw(chances, random)
            first, second = train_test_split(
                np.arange(len(votes)), test_size=0.3, stratify=self.truth, random_state=random.integers(2**32)
            )
            runs.append(
                SplitRun(*(VotedRows(self.probs[at], votes[at], self.truth[at]) for at in (first[:most], second)))
            )
        return runs


def classes_of(log: pl.DataFrame) -> list[str]:
    return [name.removeprefix("p_") for name in log.columns if name.startswith("p_")]


def truth_of(log: pl.DataFrame) -> Ints:
    return np.asarray(log["truth"].cast(pl.Enum(classes_of(log))).to_physical(), np.int64)


def tempered(weights: Floats, temperature: float) -> Floats:
    """Probabilities in proportion to weights ** (1 / temperature)."""
    with np.errstate(divide="ignore"):
        return softmax(np.log(weights) / temperature)


def draw(chances: Floats, random: np.random.Generator) -> Ints:
    """One class from each row of probabilities."""
    edges = chances.cumsum(axis=1)
    return np.asarray((random.random((len(chances), 1)) * edges[:, -1:] >= edges[:, :-1]).sum(axis=1))


class TemperatureCurve(Stored):
    """A predictor's scores at each temperature, averaged over the runs."""

    temperature: list[float]
    model_ece: list[float]
    accuracy: list[float]
    ece: list[float]
    log_loss: list[float]


class Optimum(Stored):
    """The temperature at which the team does best on one metric."""

    temperature: float
    model_ece: float
    value: float
    better_calibrated: int
    """How many temperatures give the model a lower ECE."""
    gain: float
    """Over the team at the best-calibrated temperature. Each run is scored at the other runs' optimum."""
    margin: float | None
    """Half the gain's 95% interval over runs; None after one run."""
    beaten: bool | None
    """Whether the best-calibrated model is beaten. None where the runs' noise hides the answer."""


@dataclass(frozen=True)
class SweepScores:
    temperatures: Floats
    model_ece: Floats
    """(runs, temperatures)."""
    scores: dict[SweepMetric, Floats]
    """Each (runs, temperatures)."""

    def part(self, runs: slice = slice(None), temperatures: slice = slice(None)) -> "SweepScores":
        scores = {metric: values[runs, temperatures] for metric, values in self.scores.items()}
        return SweepScores(self.temperatures[temperatures], self.model_ece[runs, temperatures], scores)

    def curve(self) -> TemperatureCurve:
        means = {str(metric): values.mean(axis=0).tolist() for metric, values in self.scores.items()}
        return TemperatureCurve(
            temperature=self.temperatures.tolist(), model_ece=self.model_ece.mean(axis=0).tolist(), **means
        )

    def optima(self) -> dict[SweepMetric, Optimum]:
        return {metric: self._optimum(metric) for metric in METRICS}

    def _optimum(self, metric: SweepMetric) -> Optimum:
        model_ece, n_runs = self.model_ece.mean(axis=0), len(self.model_ece)
        # In this order, a tie goes to the better-calibrated model.
        order = np.argsort(model_ece, kind="stable")
        losses = self.scores[metric][:, order] * (-1 if metric == "accuracy" else 1)
        rank = int(losses.sum(axis=0).round(10).argmin())
        chosen = (losses.sum(axis=0) - losses).round(10).argmin(axis=1) if n_runs > 1 else np.array([rank])
        gains = losses[:, 0] - losses[np.arange(n_runs), chosen]
        margin, beaten = None, None
        if n_runs > 1:
            margin, leads = float(_margin(gains)), losses - losses[:, :1]
            # "No" needs as much evidence as "yes". It takes every comparison to hold, so none needs a correction.
            if (leads.mean(axis=0) - _margin(leads) > -1e-12).all():
                beaten = False
            elif gains.mean() > margin:
                beaten = True
        return Optimum(
            temperature=self.temperatures[order[rank]],
            model_ece=model_ece[order[rank]],
            value=self.scores[metric][:, order[rank]].mean(),
            better_calibrated=rank,
            gain=gains.mean(),
            margin=margin,
            beaten=beaten,
        )


def _margin(by_run: Floats) -> Floats:
    """Half the 95% interval of the mean over runs."""
    return np.asarray(critical_value(len(by_run) - 1) * by_run.std(axis=0, ddof=1) / len(by_run) ** 0.5)


TeamFitter: TypeAlias = Callable[[SplitRun], Callable[[float, Floats], Floats]]
"""From a run to what turns a temperature, and the test probabilities at it, into the team's probabilities."""


def model_alone(run: SplitRun) -> Callable[[float, Floats], Floats]:
    return lambda temperature, probs: probs


def equation_1(smoothing: float = SMOOTHING) -> TeamFitter:
    def team(run: SplitRun) -> Callable[[float, Floats], Floats]:
        known = run.calibration
        combiner = ConfusionCombiner(smoothing=smoothing, temperature=1).fit(known.probs, known.votes, known.truth)
        return lambda temperature, probs: combiner.predict_proba(probs, run.test.votes)

    return team


def joint(run: SplitRun) -> Callable[[float, Floats], Floats]:
    """The joint combiner, fitted anew at each temperature, on the rows that gave Eq. 1 its C."""

    def predict(temperature: float, probs: Floats) -> Floats:
        known = run.calibration
        combiner = JointCombiner().fit(tempered(known.probs, temperature), known.votes, known.truth)
        return combiner.predict_proba(probs, run.test.votes)

    return predict


def sweep(
    stage: str, runs: Sequence[SplitRun], teams: Sequence[TeamFitter], temperatures: Floats = TEMPERATURES
) -> list[SweepScores]:
    """Score each team on the same runs. The ECE is of the top class, in 15 bins of equal mass."""
    model_ece = np.empty((len(runs), len(temperatures)))
    scores = np.empty((len(teams), len(METRICS), *model_ece.shape))
    for row, run in enumerate(steps(stage, runs)):
        truth, predictors = run.test.truth, [team(run) for team in teams]
        for column, temperature in enumerate(temperatures):
            probs = tempered(run.test.probs, temperature)
            model_ece[row, column] = metrics.ece(truth, probs)
            for index, predict in enumerate(predictors):
                said = predict(temperature, probs)
                accuracy = (said.argmax(axis=1) == truth).mean()
                scores[index, :, row, column] = accuracy, metrics.ece(truth, said), metrics.log_loss(truth, said)
    return [SweepScores(temperatures, model_ece, dict(zip(METRICS, each, strict=True))) for each in scores]
