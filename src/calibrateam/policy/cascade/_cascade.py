"""A fitted cascade: what each answer says, the belief after any set of answers, and whom to ask next."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from ..._base.arrays import MISSING, Bools, Floats, Ints
from ..._base.stored import Matrix, Stored, Vector, Weights, require
from ...data import AnswerForm, Answers
from ...stats._softmax import pick, softmax
from ...teaming._costs import Costs
from .._budget import settle

PERSON = "human"
MOST_OPINIONS = 3
MOST_MODELS = 4
MOST_ACTIONS_TOLD_APART = 32
_LEAST_PROBABILITY = 1e-9
_LEAST_RISK = 1e-9

State: TypeAlias = tuple[int, ...]
"""How many answers each source has given."""


class Source(Stored):
    """Something that can be asked about an item, at a price."""

    name: str
    form: AnswerForm
    price: float = Field(ge=0)
    """With a column of prices, their mean in the plan's log. It stands in for an empty cell."""
    price_column: str | None = None
    times: int = Field(1, ge=1, le=MOST_OPINIONS)
    """How often it may be asked about one item. Only people are asked more than once."""


def ramps(values: Floats, knots: Floats) -> Floats:
    """(knots - 1, rows): each rises from 0 to 1 between two knots. A value that is not known stands at the middle."""
    if len(knots) < 2:
        return np.zeros((0, len(values)))
    values = np.where(np.isnan(values), np.median(knots), values)
    return np.asarray(np.clip((values - knots[:-1, None]) / np.diff(knots)[:, None], 0, 1))


def answer_terms(answers: Answers, knots: Floats, n_classes: int) -> list[Floats]:
    """(answers, classes) each: a mark on the class named, that mark times each ramp, and any log probabilities."""
    named = np.asfortranarray(answers.label[:, None] == np.arange(n_classes), np.float64)
    terms = [named, *(named * ramp[:, None] for ramp in ramps(answers.strength, knots))]
    return terms if answers.probs is None else [*terms, np.log(answers.probs + _LEAST_PROBABILITY)]


def centred_logs(probs: Floats) -> Floats:
    logs = np.log(probs + _LEAST_PROBABILITY)
    return np.asarray(logs - logs.mean(axis=1, keepdims=True))


class AnswerModel(Stored):
    """What one answer of a source says on its own: log P(class | answer) - log P(class), but for a constant.

    evidence(k) = [k = label] (w_0 + sum_m w_m ramp_m(strength)) + w_p log p(k) + bias(k) + confusion(label, k)
                  + sum_j centred log p(j) scaling(j, k)
    """

    knots: Vector
    weights: Weights
    bias: Weights
    confusion: Matrix | None = None
    scaling: Matrix | None = None

    def evidence(self, answers: Answers) -> Floats:
        """(answers, classes); 0 for one that failed."""
        terms = answer_terms(answers, self.knots, len(self.bias))
        scores = np.asarray(sum(weight * term for weight, term in zip(self.weights, terms, strict=True)) + self.bias)
        if self.confusion is not None:
            scores += self.confusion[answers.label]
        if self.scaling is not None and answers.probs is not None:
            scores += centred_logs(answers.probs) @ self.scaling
        scores -= scores.max(axis=1, keepdims=True)
        return np.asfortranarray(scores * (answers.label != MISSING)[:, None])


def pooled(log_prior: Floats, weights: Floats, evidence: Sequence[Floats], n_rows: int) -> Floats:
    """P(k | answers) ~ P(k) exp(sum_s w_s evidence_s(k)): a logarithmic opinion pool (Genest and Zidek 1986)."""
    scores = np.tile(log_prior[:, None], n_rows).T
    for weight, each in zip(weights, evidence, strict=True):
        scores += weight * each
    return softmax(scores)


def risk_of(probs: Floats, action: Ints, costs: Costs) -> Floats:
    """What knowing the truth would save: the action's expected cost, less that of the right action."""
    if costs.matrix is None:
        return np.maximum(1 - pick(probs, action), _LEAST_RISK)
    regret = costs.matrix - costs.matrix.min(axis=1, keepdims=True)
    return np.asarray(np.maximum(pick(probs @ regret, action), _LEAST_RISK * (regret.max() or 1)))


def belief_features(
    probs: Floats,
    action: Ints,
    risk: Floats,
    knots: Floats,
    evidence: Sequence[Floats],
    stake: Floats,
    n_actions: int,
) -> Floats:
    """(features, rows), from which the share of the risk that a source removes is forecast.

    They are a constant, ramps in the log of the risk, the log of the stake over its usual size, the runner-up's share
    of the doubt, how well each source's own answer supports the leading class, and a mark for the action.
    """
    top, two = probs.argmax(axis=1), np.partition(probs, -2, axis=1)
    runner_up = two[:, -2] / np.maximum(1 - two[:, -1], _LEAST_RISK)
    support = [pick(softmax(each), top) for each in evidence]
    marks = action == np.arange(n_actions if n_actions <= MOST_ACTIONS_TOLD_APART else 0)[:, None]
    size = np.log(np.clip(stake, 0.01, 100))
    return np.vstack([np.ones(len(risk)), ramps(np.log(risk), knots), size, runner_up, *support, marks])


def n_features(n_knots: int, n_answered: int, n_actions: int) -> int:
    return n_knots + 2 + n_answered + n_actions * (n_actions <= MOST_ACTIONS_TOLD_APART)


class Stage(Stored):
    """The belief and the forecasts for the items on which the same sources have answered."""

    state: State
    pool: Weights
    """A weight for each source that has answered. They were fitted together, so shared evidence counts once."""
    knots: Vector
    saving: Matrix
    """(sources, features): times the risk, the cost of mistakes saved by asking a source and going on from there."""
    later_spend: Matrix
    """(sources, features): times the risk, the weighted prices that are paid after that source."""


@dataclass(frozen=True)
class Known:
    """What is known of some items. Each list and each first axis has an entry for each source."""

    evidence: list[Floats]
    """(items, classes): the mean over the source's answers."""
    n_answers: Ints
    n_asked: Ints
    prices: Floats
    stake: Floats


class CascadeStep(NamedTuple):
    probs: Floats
    action: Ints
    source: Ints
    """The one to ask next, or MISSING."""
    priority: Floats
    """The most that asking a source is expected to save, net of all prices; 0 where none is left."""


def states_of(times: Sequence[int]) -> list[State]:
    """Every state, each after all those from which it can be reached."""
    return list(product(*(range(most + 1) for most in times)))


class Cascade(Stored):
    """Sources, a belief model and a routing rule."""

    sources: tuple[Source, ...] = Field(max_length=MOST_MODELS + 1)
    answer_models: tuple[AnswerModel, ...]
    log_prior: Weights
    stages: tuple[Stage, ...]
    usual_stake: float = Field(gt=0)
    price_weight: float = Field(ge=0)
    """What a unit of price counts for in the unit of the costs. Under a limit, it is the Lagrange multiplier."""
    review_surcharge: float = Field(0, ge=0)
    """The multiplier of a budget, which is added to the weighted price of an item's first review."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        n, k = len(self.sources), len(self.log_prior)
        require(len({source.name for source in self.sources}) == n == len(self.answer_models), "the sources vary")
        require(all(s.times == 1 or s.name == PERSON for s in self.sources), "only people can be asked again")
        require([stage.state for stage in self.stages] == states_of(self.times), "needs a stage for every state")
        for source, model in zip(self.sources, self.answer_models, strict=True):
            n_terms = max(len(model.knots), 1) + (source.form == "probabilities")
            require(len(model.weights) == n_terms and len(model.bias) == k, "an answer model has the wrong size")
            tables = [table for table in (model.confusion, model.scaling) if table is not None]
            require(all(table.shape == (k, k) for table in tables), "the number of classes varies")
        for knots in [*(model.knots for model in self.answer_models), *(stage.knots for stage in self.stages)]:
            require((np.diff(knots) > 0).all(), "knots must rise")
        for stage in self.stages:
            require(len(stage.pool) == np.count_nonzero(stage.state) and len(stage.knots), "a stage has the wrong size")
        return self

    def fits(self, costs: Costs) -> bool:
        """Whether its sizes agree with those of the costs."""

        def shape(stage: Stage) -> tuple[int, int]:
            return len(self.sources), n_features(len(stage.knots), len(stage.pool), costs.n_actions)

        sized = all(stage.saving.shape == stage.later_spend.shape == shape(stage) for stage in self.stages)
        return len(self.log_prior) == costs.n_classes and (sized or not self.sources)

    @cached_property
    def times(self) -> tuple[int, ...]:
        return tuple(source.times for source in self.sources)

    @cached_property
    def is_person(self) -> Bools:
        return np.array([source.name == PERSON for source in self.sources], bool)

    def known(self, answers: Sequence[Answers], prices: Floats, stake: Floats) -> Known:
        """From all the answers so far. A price that is NaN is taken to be the usual one."""
        n, evidence = len(stake), []
        n_answers, n_asked = np.zeros((2, len(self.sources), n), np.int64)
        for s, (model, given) in enumerate(zip(self.answer_models, answers, strict=True)):
            n_asked[s] = np.bincount(given.item, minlength=n)
            n_answers[s] = np.bincount(given.item[given.label != MISSING], minlength=n)
            sums = np.zeros((n, len(self.log_prior)), order="F")
            np.add.at(sums, given.item, model.evidence(given))
            evidence.append(sums / np.maximum(n_answers[s], 1)[:, None])
        usual = np.array([source.price for source in self.sources])[:, None]
        return Known(evidence, n_answers, n_asked, np.where(np.isnan(prices), usual, prices), stake)

    def step(self, known: Known, costs: Costs, may_ask_people: Bools | bool = True) -> CascadeStep:
        """Ask the source of highest priority, if that is above 0. One that has failed on an item is passed over.

        priority_s = stake * saving_s - price_weight * price_s - later_spend_s
        """
        n, times = len(known.stake), np.array(self.times, np.int64)[:, None]
        place = np.zeros(n, np.int64)
        for most, count in zip(self.times, np.minimum(known.n_answers, times), strict=True):
            place = place * (most + 1) + count
        probs, action = np.empty((n, costs.n_classes), order="F"), np.empty(n, np.int64)
        saving, later_spend = np.zeros((2, len(self.sources), n))
        for index in np.unique(place):
            stage, rows = self.stages[index], np.flatnonzero(place == index)
            evidence = [each[rows] for each, count in zip(known.evidence, stage.state, strict=True) if count]
            probs[rows] = belief = pooled(self.log_prior, stage.pool, evidence, len(rows))
            action[rows] = best = costs.best(belief)
            if stage.state != self.times:
                risk, stake = risk_of(belief, best, costs), known.stake[rows] / self.usual_stake
                features = risk * belief_features(belief, best, risk, stage.knots, evidence, stake, costs.n_actions)
                saving[:, rows], later_spend[:, rows] = stage.saving @ features, stage.later_spend @ features
        if not self.sources:
            return CascadeStep(probs, action, np.full(n, MISSING), np.zeros(n))
        first_review = self.is_person[:, None] & (known.n_asked == 0)
        spend = self.price_weight * known.prices + self.review_surcharge * first_review + np.maximum(later_spend, 0)
        is_open = (known.n_asked < times) & (~self.is_person[:, None] | may_ask_people)
        priorities = np.where(is_open, settle(known.stake * saving - spend), -np.inf)
        priority = np.where(is_open.any(axis=0), priorities.max(axis=0), 0)
        return CascadeStep(probs, action, np.where(priority > 0, priorities.argmax(axis=0), MISSING), priority)
