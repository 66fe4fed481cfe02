"""Running a cascade over a log's trials, showing it only the answers that it asks for."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TypeAlias

import numpy as np

from ..._base.arrays import MISSING, Bools, Floats, Ints
from ...policy.cascade._cascade import PERSON, Cascade, CascadeStep, Known
from ...policy.cascade._trials import Trials
from ...stats._bins import totals
from ...teaming._costs import Costs
from .._losses import ExpectedLoss, Losses, ObservedLoss
from .._replay import Outcomes

Stepper: TypeAlias = Callable[[Ints, Ints], CascadeStep]
"""From some trials, and how often each of the trials' sources has been asked in them, to their next step."""


@dataclass(frozen=True)
class CascadeLosses:
    """For each item, as means over its trials. Where the log lacks something, they are unbiased estimates."""

    reviewed: Floats
    wrong: Floats
    mistakes: Floats
    """Their cost."""
    spend: Floats

    def priced(self, price_weight: float = 1) -> Losses:
        return Losses(self.reviewed, self.wrong, self.mistakes + price_weight * self.spend)

    @classmethod
    def added(cls, parts: "list[CascadeLosses]") -> "CascadeLosses":
        """Of runs over different items, each of which has zeros for the others."""
        return cls(*(np.sum([getattr(part, field.name) for part in parts], axis=0) for field in fields(cls)))


@dataclass(frozen=True)
class Paths:
    """What happened in each trial. The first axis counts the answers asked for so far."""

    trials: Trials
    source: Ints
    """(steps, trials): the one asked next, or MISSING."""
    action: Ints
    """(steps, trials): the best answer so far."""
    weight: Floats
    """(steps, trials): the inverse of the chance that the log has the answers so far; 0 where it lacks one."""
    weight_with_truth: Floats
    probs: Floats
    """(trials, classes): the last belief."""
    n_asked: Ints
    """(sources, trials), in the end."""
    unlogged: Bools
    """Whether it asked for an answer that had no chance of being logged, which was taken to have failed."""

    def losses(self, costs: Costs, guess: Floats, n_items: int) -> CascadeLosses:
        """L_0 + sum_t W_t (L_t - L_t-1), where L_t is the loss of stopping after t answers, and W_t their weight.

        Each difference is doubly robust: what `guess` expects, and the weighted correction where there is a truth.
        Where a source is asked, L_0 is taken as 0. It cancels in the mean, and a blind answer's loss only adds noise.
        `guess` is (trials, classes), and must rest only on answers that were certain to be logged.
        """
        trials, every = self.trials, np.arange(len(self.trials))

        def changes(scored: ObservedLoss | ExpectedLoss) -> Floats:
            levels = np.array([scored.of(every, action) for action in self.action])
            levels[0] *= self.source[0] == MISSING
            return np.diff(levels, axis=0, prepend=0)

        loss = (self.weight_with_truth[:, None] * changes(ObservedLoss(costs, trials.y))).sum(axis=0)
        if (self.weight != self.weight_with_truth).any():
            loss += ((self.weight - self.weight_with_truth)[:, None] * changes(ExpectedLoss(costs, guess))).sum(axis=0)
        parts = (self.reviewed, loss[0], trials.stake * loss[1], self.spend)
        return CascadeLosses(*(totals(trials.item, trials.share * part, n_items) for part in parts))

    @property
    def spend(self) -> Floats:
        prices = self.trials.prices[self.source, np.arange(len(self.trials))]
        return np.asarray((self.weight * prices * (self.source != MISSING)).sum(axis=0))

    @property
    def reviewed(self) -> Floats:
        is_person = np.array([*(source.name == PERSON for source in self.trials.sources), False])[self.source]
        return np.asarray((self.weight * (is_person & (is_person.cumsum(axis=0) == 1))).sum(axis=0))

    def outcomes(self) -> Outcomes:
        """The final answers in the trials for which the log has all that they asked for, and the truth."""
        rows = np.flatnonzero(weight := self.weight_with_truth[-1] * self.trials.share)
        return Outcomes(self.trials.item[rows], self.probs[rows], self.action[-1, rows], weight[rows])


def follow(step: Stepper, trials: Trials) -> Paths:
    """Step every trial until it stops, or asks for an answer that the log lacks."""
    n, rows = len(trials), np.arange(len(trials))
    n_asked, probs = np.zeros((len(trials.sources), n), np.int64), np.empty((n, trials.n_classes))
    sources, actions, weights = [], [np.zeros(n, np.int64)], [trials.weights(n_asked)]
    while len(rows):
        stepped = step(rows, n_asked[:, rows])
        sources.append(np.full(n, MISSING))
        actions.append(actions[-1].copy())
        probs[rows], actions[-1][rows], sources[-1][rows] = stepped.probs, stepped.action, stepped.source
        rows = rows[stepped.source != MISSING]
        n_asked[sources[-1][rows], rows] += 1
        weights.append(trials.weights(n_asked))
        rows = rows[weights[-1][0, rows] > 0]
    lacking = [
        (turns == MISSING) & (np.arange(len(turns))[:, None] < n_asked[s]) for s, turns in enumerate(trials.turns)
    ]
    unlogged = np.vstack(lacking).any(axis=0) & (weights[-1][0] > 0)
    weight, with_truth = np.array(weights).transpose(1, 0, 2)
    source, action = np.array([*sources, np.full(n, MISSING)]), np.array([*actions[1:], actions[-1]])
    return Paths(trials, source, action, weight, with_truth, probs, n_asked, unlogged)


def replay_cascade(cascade: Cascade, costs: Costs, trials: Trials) -> Paths:
    """The trials may have more sources than the cascade, and in another order."""
    names = [source.name for source in trials.sources]
    places = np.array([names.index(source.name) for source in cascade.sources], np.int64)
    sums = [trials.summed_evidence(s, model) for s, model in zip(places, cascade.answer_models, strict=True)]
    counts = [np.vstack([np.zeros(len(trials), np.int64), trials.labels[s] != MISSING]).cumsum(axis=0) for s in places]

    def step(rows: Ints, n_asked: Ints) -> CascadeStep:
        asked = n_asked[places]
        n_answers = np.array([count[turn, rows] for count, turn in zip(counts, asked, strict=True)], np.int64)
        shown = zip(sums, asked, n_answers, strict=True)
        evidence = [total[turn, rows] / np.maximum(count, 1)[:, None] for total, turn, count in shown]
        known = Known(
            evidence, n_answers.reshape(asked.shape), asked, trials.prices[places][:, rows], trials.stake[rows]
        )
        stepped = cascade.step(known, costs)
        return stepped._replace(source=np.append(places, MISSING)[stepped.source])

    return follow(step, trials)
