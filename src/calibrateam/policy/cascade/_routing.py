"""Fitting a cascade's routing: which sources to keep, and what asking each is worth in every state.

The worth comes from backward induction with regression (Longstaff and Schwartz 2001). From the last state to the first,
what a source and the best steps after it really saved is regressed on features of the belief.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..._base.arrays import MISSING, Floats
from ...stats._softmax import pick
from ...teaming._costs import Costs
from ._beliefs import Beliefs, knots_of
from ._cascade import MOST_MODELS, PERSON, Cascade, Stage, State, belief_features, risk_of, states_of

_KNOTS = 7
_PENALTY = 30.0
"""Of the ridge, in mistakes: a feature needs about so many behind it to count half."""
_RAMP_PENALTY = 5.0
_NEGLIGIBLE = 1e-3
"""A saving below this share of the avoidable cost is never worth another source."""
_LARGE = 0.02
"""One above this share need not be proven: on a thin log, waiting for proof loses more than it saves."""


class Multipliers(NamedTuple):
    """What turns prices and reviews into the unit of the costs."""

    price_weight: float
    review_surcharge: float = 0.0


@dataclass(frozen=True)
class _Position:
    """The trials in one state."""

    loss: Floats
    """Of stopping here, at a stake of 1."""
    surprise: Floats
    """That loss, less what the belief here expects."""
    risk: Floats
    knots: Floats
    features: Floats
    weight: Floats
    """The inverse of the chance that the log has the answers that lead here; 0 where one is lacking or failed."""


class _Move(NamedTuple):
    """Asking one source in one state."""

    ratio: Floats
    """The inverse of the chance that the log has the answer, given that it has the earlier ones; or 0."""
    failed: Floats | None
    """1 where the source failed; None if it never did."""
    weight: Floats
    inverse_gram: Floats
    control: Floats
    """Added to a saving, it takes out the luck of which trials have the answer. It is 0 on a full log."""
    control_sums: Floats
    """Its weighted sum with each feature."""


class Outcome(NamedTuple):
    """For each trial, under a routing that was fitted on it."""

    mistakes: Floats
    """Their cost."""
    spend: Floats
    reviewed: Floats

    def total(self, multipliers: Multipliers) -> Floats:
        return self.mistakes + multipliers.price_weight * self.spend + multipliers.review_surcharge * self.reviewed


class _Gain(NamedTuple):
    """What further sources save on an item."""

    mean: float
    is_clear: bool
    """Whether that is large, or more than its standard error."""


def _after(state: State, source: int, n_answers: int = 1) -> State:
    return (*state[:source], state[source] + n_answers, *state[source + 1 :])


class Router:
    """Fits the routing for any choice of sources and multipliers, and remembers what those fits share."""

    def __init__(self, beliefs: Beliefs, costs: Costs) -> None:
        self.beliefs, self.trials, self.costs = beliefs, beliefs.trials, costs
        self._expected = costs.expected(beliefs.targets)
        self._usual_stake = float(np.average(self.trials.stake, weights=self.trials.share)) or 1.0
        least = beliefs.targets @ costs.expected(np.eye(costs.n_classes)).min(axis=1)
        self._unavoidable = float(np.average(self.trials.stake * least, weights=self.trials.share))
        self._is_person = [source.name == PERSON for source in self.trials.sources]
        self._unit = 1.0 if costs.matrix is None else float(np.ptp(costs.matrix, axis=1).mean()) or 1.0
        self._position, self._move = cache(self._position_in), cache(self._move_from)

    def fit(self, multipliers: Multipliers, times: State | None = None) -> Cascade:
        """The cascade that asks each source so many times at most, or else as `select` finds best."""
        times = self.select(multipliers) if times is None else times
        coefficients, kept = self._induce(times, multipliers)[1], np.flatnonzero(times)
        stages = [
            Stage(
                state=tuple(state[s] for s in kept),
                pool=self.beliefs.pool(state),
                knots=self._position(state).knots,
                saving=coefficients[state][kept, 0],
                later_spend=np.array(multipliers) @ coefficients[state][kept, 1:],
            )
            for state in states_of(times)
        ]
        return Cascade(
            sources=tuple(self.trials.sources[s].model_copy(update={"times": times[s]}) for s in kept),
            answer_models=tuple(self.beliefs.answer_models[s] for s in kept),
            log_prior=self.beliefs.log_prior,
            stages=tuple(stages),
            usual_stake=self._usual_stake,
            **multipliers._asdict(),
        )

    def outcome(self, times: State, multipliers: Multipliers) -> Outcome:
        return self._induce(times, multipliers)[0]

    def select(self, multipliers: Multipliers) -> State:
        """Add the source that helps most while one clearly does, and then drop any that no longer does.

        Some things pay only together: a third opinion with the second, and a dear source with the cheap one that picks
        its items. A first source need not be proven, since thin evidence is no reason to answer blind.
        """
        sources, share = self.trials.sources, self.trials.share / self.trials.share.sum()
        totals = cache(lambda times: self.outcome(times, multipliers).total(multipliers))

        def gain(smaller: State, larger: State) -> _Gain:
            saved = totals(smaller) - totals(larger)
            mean = float(share @ saved)
            error = float(np.linalg.norm(np.bincount(self.trials.item, share * (saved - mean))))
            avoidable = float(share @ totals(smaller)) - self._unavoidable
            return _Gain(mean, mean > max(min(error, _LARGE * avoidable) * any(smaller), _NEGLIGIBLE * avoidable, 0))

        times, hopeful = (0,) * len(sources), list(range(len(sources)))
        while hopeful:
            larger = [(s, _after(times, s, n + 1)) for s in hopeful for n in range(sources[s].times - times[s])]
            gains = {each: gain(times, each) for _, each in larger}
            if not any(times) and not any(each.is_clear for each in gains.values()):
                pairs = (_after(_after(times, a), b) for a, b in combinations(hopeful, 2))
                gains = {each: gain(times, each) for each in pairs}
            if not (clear := [each for each in gains if gains[each].is_clear]):
                break
            if any(times):
                # A source that saves nothing beside some others is not tried beside more.
                hopeful = sorted({s for s, each in larger if gains[each].mean > 0})
            times = max(clear, key=lambda each: gains[each].mean)
            has_room = sum(n for n, person in zip(times, self._is_person, strict=True) if not person) < MOST_MODELS
            hopeful = [s for s in hopeful if times[s] < sources[s].times and (has_room or self._is_person[s])]
        for s in np.flatnonzero(times).tolist():
            fewer = (_after(times, s, n - times[s]) for n in range(times[s]))
            times = next((each for each in fewer if not gain(each, times).is_clear), times)
        return times

    def _induce(self, times: State, multipliers: Multipliers) -> tuple[Outcome, dict[State, Floats]]:
        """In each state, the (sources, 3, features) coefficients that forecast the saving, later spend and reviews.

        to_go(state) = the outcome of the option of highest priority, which is nothing for stopping
        outcome(source) = price + forecast + ratio * (loss(state) - loss(next) + to_go(next) - forecast)
        """
        stake, n, weights = self.trials.stake, len(self.trials), np.array(multipliers)
        to_go, coefficients = dict[State, Floats](), dict[State, Floats]()
        for state in reversed(states_of(times)):
            here, open_ = self._position(state), [s for s, count in enumerate(state) if count < times[s]]
            coefficients[state] = np.zeros((len(times), 3, len(here.features)))
            # The first option is to stop.
            outcome, priority = np.zeros((len(open_) + 1, 3, n)), np.zeros((len(open_) + 1, n))
            fails = [self._move(state, s).failed is not None for s in open_]
            # After a failure the next best option is taken, which is known only once all have been fitted.
            for again in range(1 + any(fails)):
                for option, s in enumerate(open_, 1):
                    if again and not fails[option - 1]:
                        continue
                    move, following = self._move(state, s), _after(state, s)
                    seen = to_go[following].copy()
                    seen[0] += here.loss - self._position(following).loss
                    if move.failed is not None:
                        priority[option] = -np.inf
                        seen += move.failed * ((_best(outcome, priority) if again else 0) - seen)
                    sums = (seen * move.weight) @ here.features.T
                    sums[0] += move.control_sums
                    coefficients[state][s] = fitted = sums @ move.inverse_gram
                    forecast = fitted @ here.features * here.risk
                    price, is_first_review = self.trials.prices[s], self._is_person[s] and not state[s]
                    paid = multipliers.price_weight * price + multipliers.review_surcharge * is_first_review
                    priority[option] = stake * forecast[0] - np.maximum(weights @ forecast[1:], 0) - paid
                    outcome[option] = forecast + move.ratio * (seen - forecast)
                    outcome[option, 0] += move.control
                    outcome[option, 1] += price
                    outcome[option, 2] += is_first_review
            to_go[state] = _best(outcome, priority)
        saved, spend, reviewed = to_go[start := (0,) * len(times)]
        return Outcome(stake * (self._position(start).loss - saved), spend, reviewed), coefficients

    def _position_in(self, state: State) -> _Position:
        trials, costs, probs = self.trials, self.costs, self.beliefs.probs(state)
        action, weight = costs.best(probs), trials.weight(state) * trials.answered(state)
        risk = risk_of(probs, action, costs)
        knots = knots_of(np.log(risk[weight > 0] if weight.any() else risk), _KNOTS)
        evidence, stake = self.beliefs.evidence(state), trials.stake / self._usual_stake
        features = belief_features(probs, action, risk, knots, evidence, stake, costs.n_actions)
        loss = pick(self._expected, action)
        return _Position(loss, loss - pick(costs.expected(probs), action), risk, knots, features, weight)

    def _move_from(self, state: State, source: int) -> _Move:
        """The regression is a ridge one, in which an outcome's variance is taken to grow as the risk does."""
        trials, here = self.trials, self._position(state)
        reached = trials.weight(_after(state, source)) * (here.weight > 0)
        ratio = np.divide(reached, here.weight, out=np.zeros(len(trials)), where=reached > 0)
        scale = trials.share * (trials.share @ (reached > 0)) / (trials.share @ reached or 1)
        weight, saved = scale * reached, here.loss - self._position(_after(state, source)).loss
        slope = (weight * here.surprise) @ saved / ((weight * here.surprise) @ here.surprise or 1)
        control = np.clip(slope, 0, 1) * here.surprise * (1 - ratio) * (here.weight > 0)
        penalty = np.full(len(here.features), _PENALTY)
        penalty[: len(here.knots)] = _RAMP_PENALTY
        penalty[0] = 1e-6
        gram = (here.features * (weight * here.risk)) @ here.features.T + np.diag(penalty * self._unit)
        failed = (reached > 0) & (trials.labels[source][state[source]] == MISSING)
        return _Move(
            ratio,
            failed * 1.0 if failed.any() else None,
            weight,
            np.linalg.inv(gram),
            control,
            here.features @ (scale * here.weight * control),
        )


def _best(outcome: Floats, priority: Floats) -> Floats:
    """(3, trials): the outcome of the option of highest priority."""
    best, highest = outcome[0], priority[0]
    for each, its in zip(outcome[1:], priority[1:], strict=True):
        best, highest = np.where(its > highest, each, best), np.maximum(its, highest)
    return np.asarray(best)
