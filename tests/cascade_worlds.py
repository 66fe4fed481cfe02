"""Small worlds of priced sources, in which the best cascade and any policy's figures can be worked out exactly.

An item has a class and is easy or hard. Given both, the sources are independent, so hard items make them err together.
"""

from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product

import numpy as np
import polars as pl
from cascade_logs import run_by_apply


@dataclass(frozen=True)
class Asked:
    price: float
    right: tuple[float, float]
    """The chance of naming the true class, on an easy item and on a hard one."""
    sure: tuple[float, float] | None = None
    """If it gives a rating: the chance of a high one with a right answer, and with a wrong one."""
    fails: float = 0
    times: int = 1

    def answers(self, k):
        """Each is a class with a rating; the last, if it can fail, has neither."""
        return [*product(range(k), (1, 2) if self.sure else (None,)), *[(None, None)] * (self.fails > 0)]

    def likelihood(self, k):
        """(answers, classes, hardness)."""
        rows = []
        for label, rating in self.answers(k):
            is_true, right = (np.arange(k) == label)[:, None], np.array(self.right)
            high = np.where(is_true, *self.sure) if self.sure else None
            chance = np.where(is_true, right, (1 - right) / (k - 1)) * (
                high if rating == 2 else 1 - high if rating else 1
            )
            rows.append(np.full((k, 2), self.fails) if label is None else (1 - self.fails) * chance)
        return np.array(rows)


@dataclass(frozen=True)
class World:
    prior: tuple[float, ...]
    hard: float
    sources: dict[str, Asked] = field(hash=False)
    miss: float = 1
    """What missing the last class costs. Other mistakes cost 1."""

    @property
    def costs(self):
        costs = 1 - np.eye(len(self.prior))
        costs[-1] *= self.miss
        return costs

    @property
    def terms(self):
        """For `plan`."""
        names = [f"c{k}" for k in range(len(self.prior))]
        costs = {
            truth: dict(zip(names, row, strict=True)) for truth, row in zip(names, self.costs.tolist(), strict=True)
        }
        return {"prices": {n: s.price for n, s in self.sources.items()}, "costs": None if self.miss == 1 else costs}

    def optimum(self, *, look_ahead=True):
        """The least expected mistakes plus spending, by dynamic programming over all that may have been said.

        Without `look_ahead`, it is the cost of asking whichever source would pay best if it were the last.
        """
        sources, k = list(self.sources.values()), len(self.prior)
        likelihoods = [source.likelihood(k) for source in sources]

        @cache
        def joint(said):
            factors = [each[answer] for each, answers in zip(likelihoods, said, strict=True) for answer in answers]
            return np.prod([np.outer(self.prior, [1 - self.hard, self.hard]), *factors], axis=0)

        def stopping(said):
            return (joint(said).sum(axis=1) @ self.costs).min()

        def asking(said, s, then):
            later = ((*said[:s], tuple(sorted((*said[s], a))), *said[s + 1 :]) for a in range(len(likelihoods[s])))
            return joint(said).sum() * sources[s].price + sum(map(then, later))

        @cache
        def value(said):
            open_ = [s for s, source in enumerate(sources) if len(said[s]) < source.times]
            if look_ahead:
                return min([stopping(said), *(asking(said, s, value) for s in open_)])
            best = min(open_, key=lambda s: asking(said, s, stopping), default=None)
            return (
                stopping(said)
                if best is None or asking(said, best, stopping) >= stopping(said)
                else asking(said, best, value)
            )

        return float(value(((),) * len(sources)))

    @cached_property
    def _every_case(self):
        """Every way in which all the sources can answer, as (cases, turns), with its (cases, classes) chances."""
        k, joint = len(self.prior), np.outer(self.prior, [1 - self.hard, self.hard])[None]
        turns = [source.likelihood(k) for source in self.sources.values() for _ in range(source.times)]
        for likelihood in turns:
            joint = (joint[:, None] * likelihood).reshape(-1, k, 2)
        return np.array(list(product(*(range(len(each)) for each in turns)))), joint.sum(axis=2)

    def _log(self, cases, truth):
        k, n_rows = len(self.prior), max(source.times for source in self.sources.values())
        item, turn = np.divmod(np.arange(len(cases) * n_rows), n_rows)
        columns, first = {"item": [f"{i:06}" for i in item], "truth": [f"c{y}" for y in truth[item]]}, 0
        for name, source in self.sources.items():
            said, (labels, ratings) = cases[item, first + turn % source.times], zip(*source.answers(k), strict=True)
            named = pl.Series([None if label is None else f"c{label}" for label in labels]).gather(said)
            columns[name if name == "human" else f"{name}_prediction"] = named
            columns |= {f"{name}_rating": pl.Series(ratings).gather(said)} if source.sure else {}
            columns |= {f"{name}_failed": named.is_null()} if source.fails else {}
            first += source.times
        return pl.DataFrame(columns)

    def sample(self, n, seed):
        cases, chances = self._every_case
        case, truth = np.divmod(np.random.default_rng(seed).choice(chances.size, n, p=chances.ravel()), len(self.prior))
        return self._log(cases[case], truth)

    def exactly(self, policy):
        """The long-run figures of a policy that is run as in production."""
        cases, chances = self._every_case
        decided, calls = run_by_apply(policy, self._log(cases, np.zeros(len(cases), int)), self.sources)
        action = decided["label"].str.slice(1).cast(int).to_numpy()
        right = chances * (action[:, None] == np.arange(len(self.prior)))
        spend = sum(chances.sum(axis=1) @ calls[name] * source.price for name, source in self.sources.items())
        return {
            "error": 1 - right.sum(),
            "recall": right.sum(axis=0) / self.prior,
            "spend": spend,
            "cost": (chances * self.costs.T[action]).sum() + spend,
            "calls": {name: chances.sum(axis=1) @ count for name, count in calls.items()},
        }


WORLDS = {
    "three models that err together": World(
        (0.5, 0.3, 0.2),
        0.25,
        {
            "small": Asked(0.003, (0.9, 0.45), (0.75, 0.2)),
            "medium": Asked(0.015, (0.96, 0.55), (0.8, 0.3)),
            "large": Asked(0.06, (0.99, 0.75), (0.8, 0.3)),
        },
    ),
    "a model and three opinions": World(
        (0.5, 0.5), 0.2, {"small": Asked(0.002, (0.88, 0.6), (0.7, 0.25)), "human": Asked(0.02, (0.9, 0.75), times=3)}
    ),
    "a screen that pays only with a test": World(
        (0.92, 0.08), 0.2, {"screen": Asked(0.005, (0.85, 0.75)), "test": Asked(0.2, (0.995, 0.97))}, miss=2
    ),
    "a model that fails, and two opinions": World(
        (0.4, 0.3, 0.3),
        0.3,
        {
            "small": Asked(0.002, (0.85, 0.5), (0.7, 0.2)),
            "large": Asked(0.02, (0.98, 0.7), (0.8, 0.3), fails=0.2),
            "human": Asked(0.08, (0.97, 0.85), times=2),
        },
    ),
}
