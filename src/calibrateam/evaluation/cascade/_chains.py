"""The baselines of a cascade: each source alone, and the best chain of confidence thresholds.

A chain asks up to three sources in order of price, stops at the first that is sure enough, and takes the last answer
(FrugalGPT: Chen, Zaharia and Zou 2023).
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..._base.arrays import MISSING, Floats, Ints
from ...policy.cascade._beliefs import Beliefs
from ...policy.cascade._cascade import PERSON, CascadeStep
from ...policy.cascade._trials import Trials
from ...teaming._costs import Costs
from ._replay import Paths, follow

_LONGEST = 3
_BINS = 20


@dataclass(frozen=True)
class Chain:
    sources: tuple[int, ...]
    cuts: tuple[int, ...] = ()
    """An item goes on from a source whose confidence lies in a bin up to this."""


class Chains:
    """Every chain's cost on the trials that some beliefs were fitted on."""

    def __init__(self, beliefs: Beliefs, costs: Costs) -> None:
        self._beliefs, self._costs, trials = beliefs, costs, beliefs.trials
        said = [self._said(trials, s) for s in range(len(trials.sources))]
        self._edges = [np.quantile(sure, np.arange(1, _BINS) / _BINS, method="lower") for _, sure in said]
        self._bins = [edges.searchsorted(sure, "right") for edges, (_, sure) in zip(self._edges, said, strict=True)]
        self._mistakes = [trials.stake * costs.of(trials.y, action) for action, _ in said]
        by_price = np.argsort([source.price for source in trials.sources], kind="stable").tolist()
        self._chains = [each for n in range(1, _LONGEST + 1) for each in combinations(by_price, n)]
        self._tables = [self._table(chain) for chain in self._chains]

    def best(self, price_weight: float, max_spend: float = np.inf, budget: float = 1) -> Chain | None:
        """The one with the least mistakes plus weighted spend, within the limits; None where none keeps them."""
        totals = [
            np.where((spend <= max_spend) & (reviewed <= budget + 1e-9), mistakes + price_weight * spend, np.inf)
            for mistakes, spend, reviewed in self._tables
        ]
        index = int(np.argmin([total.min() for total in totals]))
        cuts = np.unravel_index(totals[index].argmin(), totals[index].shape)
        return Chain(self._chains[index], tuple(map(int, cuts))) if np.isfinite(totals[index].min()) else None

    def replays(self, chains: list[Chain], trials: Trials) -> list[Paths]:
        said = [self._said(trials, s) for s in range(len(trials.sources))]
        bins = [edges.searchsorted(sure, "right") for edges, (_, sure) in zip(self._edges, said, strict=True)]
        prior = np.exp(self._beliefs.log_prior)[None]

        def replay(chain: Chain) -> Paths:
            def step(rows: Ints, n_asked: Ints) -> CascadeStep:
                action, source = self._costs.best(prior).repeat(len(rows)), np.full(len(rows), chain.sources[0])
                if depth := int(n_asked[:, 0].sum()):
                    last = chain.sources[depth - 1]
                    action, source = said[last][0][rows], np.full(len(rows), MISSING)
                    if depth < len(chain.sources):
                        source[bins[last][rows] <= chain.cuts[depth - 1]] = chain.sources[depth]
                return CascadeStep(prior, action, source, np.zeros(len(rows)))

            return follow(step, trials)

        return [replay(chain) for chain in chains]

    def _said(self, trials: Trials, source: int) -> tuple[Ints, Floats]:
        """A source's own answer and how sure it is. Under a table of costs, that is its calibrated best action."""
        beliefs, costs, label = self._beliefs, self._costs, trials.labels[source][0]
        probs = beliefs.probs_on(trials, beliefs.alone(source))
        action, sure = costs.best(probs), -costs.expected(probs).min(axis=1)
        if costs.matrix is None and trials.sources[source].form != "class_rating":
            action = np.where(label == MISSING, action, label)
            sure = np.nan_to_num(np.append(trials.answers[source].strength, 0)[trials.turns[source][0]])
        return action, np.where(label == MISSING, -np.inf, sure)

    def _table(self, chain: tuple[int, ...]) -> Floats:
        """(3, cuts of the first source, cuts of the second): the mean cost of mistakes, spend and share reviewed."""
        trials = self._beliefs.trials
        state = tuple(int(s in chain) for s in range(len(trials.sources)))
        weight = trials.weight(state, with_truth=True) * trials.share
        table = np.full((3, *[_BINS] * (len(chain) - 1)), 0.0 if weight.any() else np.nan)
        cell, before = np.zeros(len(trials), np.int64), np.zeros(len(trials))
        for depth, s in enumerate(chain):
            added = (self._mistakes[s] - before, trials.prices[s], trials.sources[s].name == PERSON)
            sums = np.array([np.bincount(cell, weight * each, _BINS**depth) for each in added]) / (weight.sum() or 1)
            sums = sums.reshape(3, *[_BINS] * depth)
            for axis in range(depth):
                sums = sums.cumsum(axis=axis + 1)
            table += sums.reshape(*sums.shape, *[1] * (len(chain) - 1 - depth))
            cell, before = cell * _BINS + self._bins[s], self._mistakes[s]
        return table
