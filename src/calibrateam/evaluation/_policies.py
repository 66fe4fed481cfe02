"""Replaying several policies on one log, and scoring them all by one standard.

Each policy reads the log in its own way, with its own scores and order of classes, and sees only the votes that it
asks for. The costs, the sampling design and what stands in for a missing truth or review are the same for all. Two
policies that do the same on an item therefore have the same loss on it, whatever the log lacks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse, special

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.errors import InputError, listing, quote
from ..data import ReviewLog
from ..policy._budget import Queue
from ..policy._decisions import RunOptions, allocation_for, claims_of, one_part
from ..policy._format import PolicyFile
from ..policy._record import PlanningRecord
from ..policy._step import without_reviews
from ..policy._strategies import BY_NAME, StrategyName
from ..teaming._costs import Costs
from ..teaming._design import FEWEST_TRUTHS, Design
from ._abstention import WITHOUT_VOTES
from ._answers import Answers, Truths, answers_of
from ._groupings import Grouping
from ._inputs import Request, design_of, observations_of
from ._losses import ExpectedLoss, Losses, Prices, after_review, estimated_loss, expected_truth, inverse, pseudo_labels
from ._replay import Replay, replay
from ._subgroups import Breakdown, Subgroups, subgroups_of
from ._validation import Validation
from ._without_votes import Solo

LIVE, NEW = "live", "new"
"""The names of the policy that a plan starts from, and of the one that it makes."""
MODEL_ALONE, THRESHOLDING = "the model alone", "thresholding"
"""The names of the baselines that an evaluation shows beside its policies."""
_FALSE_TOP_UPS = 1e-4
_FALSE_MATCHES = 0.005
"""A record of fitted items takes a few others for its own. Three matches, and this share of truths, may be such."""


@dataclass(frozen=True)
class Batch:
    """A policy at work on some items."""

    rows: Ints
    """The items' places in the log that all policies share."""
    run: Replay
    asked: Floats
    """The chance that the policy asks about each."""


@dataclass(frozen=True)
class Contender:
    """A policy's work on every item of a log."""

    name: str
    strategy: StrategyName | Literal["cascade"]
    classes: tuple[str, ...]
    actions: tuple[str, ...]
    batches: list[Batch]
    """A cascade has none."""
    fitted: Bools | None
    """The items whose truth it was fitted on. None where it keeps no record of them."""


def saved(name: str, policy: PolicyFile, log: ReviewLog, rows: Ints, budget: float | None) -> Contender:
    """A saved policy, which asks about the very items that `apply` would. `log` is as that policy reads it."""
    everywhere = np.ones(len(log))
    n_abstentions = log.ballots.abstentions.counts(len(log))
    design = Design(log.stake, log.clusters, n_abstentions, everywhere, everywhere, everywhere > 0, everywhere < 0)
    run = replay(policy, log, design)
    claims = claims_of(policy, without_reviews(log), run.priority)
    asked = allocation_for(policy, RunOptions(budget), one_part(claims), len(log)).on_merit(claims)
    fitted = None
    if policy.planned_on is not None:
        fitted = np.zeros(len(log), bool)
        fitted[rows] = fitted_items(policy.planned_on, log)
    return Contender(
        name, policy.strategy, policy.classes, policy.actions, [Batch(rows, run, asked.astype(np.float64))], fitted
    )


def false_matches(n_truths: int) -> int:
    """The most items that a policy may plausibly take for its own, among so many others."""
    return 3 + int(_FALSE_MATCHES * n_truths)


def fitted_items(record: PlanningRecord, log: ReviewLog) -> Bools:
    fitted, n_truths = record.fitted_on(log), int((log.truth != MISSING).sum())
    return np.asarray(fitted & (fitted.sum() > min(false_matches(n_truths), n_truths / 2)))


def cross_validated(request: Request, strategy: StrategyName, validation: Validation) -> Contender:
    """The policy that a plan would make, with each fold decided by the team and the choice made without it."""
    budget, comparison, batches = 1 if request.budget is None else request.budget, validation.comparison, []
    asked = validation.chosen(budget).reviewed
    for fold, (held, choice) in enumerate(zip(validation.held_out, validation.choices(budget), strict=True)):
        own = comparison.batch == fold
        batches.append(Batch(validation.items[own], Replay(held, BY_NAME[choice], request.costs), asked[own]))
    return Contender(NEW, strategy, request.log.classes, request.actions, batches, np.zeros(len(asked), bool))


def cross_validated_without_votes(
    request: Request, strategy: StrategyName, solo: Solo, review_share: float
) -> Contender:
    """The same for a plan on a log without votes."""
    run, n = Replay(solo.held, BY_NAME[strategy], request.costs), len(request.log)
    batch = Batch(np.arange(n), run, Queue(run.priority, np.zeros(n, np.int64)).asked(review_share))
    return Contender(NEW, strategy, request.log.classes, request.actions, [batch], np.zeros(n, bool))


@dataclass(frozen=True)
class Standard:
    """What every policy on a log is scored by."""

    log: ReviewLog
    actions: tuple[str, ...]
    prices: Prices
    design: Design
    assumes_right: bool
    """Whether a person is taken to be always right, as the log has no votes and no policy knows better."""
    belief: Floats
    """(items, classes): what stands in for a missing truth. It is the mean of what the policies believe."""
    answer: Ints
    """The answer of least expected cost before any vote, by the mean of their priors."""
    if_reviewed: Floats
    """(measures, items): what stands in for a missing review. It is that answer's loss, less their mean gain."""
    topped_up: bool
    """Whether reviews were added after their chances were logged. The chances are then estimated instead."""

    @classmethod
    def of(
        cls,
        log: ReviewLog,
        actions: tuple[str, ...],
        prices: Prices,
        all_: Sequence[Contender],
        by: Sequence[Grouping] = (),
    ) -> "Standard":
        if topped_up := any(_is_topped_up(log, each) for each in all_):
            log = replace(log, review_prob=None)
        costs, design = prices.costs, _design(log, all_, by)
        assumes_right = not len(log.votes) and all(each.strategy in WITHOUT_VOTES for each in all_)
        if assumes_right:
            design = replace(design, review_prob=np.ones(len(log)))
        prior, belief, gain = np.zeros(log.probs.shape), np.zeros(log.probs.shape), np.zeros(len(log))
        for contender in all_:
            classes, _, own_costs = _in_own_terms(contender, log.classes, actions, costs)
            for batch in contender.batches:
                held, cells = _under(log, design, batch, classes).held, np.ix_(batch.rows, classes)
                prior[cells] += held.prior.probs / len(all_)
                belief[cells] += expected_truth(held) / len(all_)
                gain[batch.rows] += Replay(held, BY_NAME["consult"], own_costs).gain / len(all_)
        labels = belief if design.jointly_sampled.any() else pseudo_labels(belief, log.truth, design.truth_prob)
        answer = costs.best(np.asfortranarray(prior))
        unaided = ExpectedLoss(costs, labels).of(np.arange(len(log)), answer)
        if_reviewed = unaided - np.array([[costs.matrix is None], [1]]) * gain
        return cls(log, actions, prices, design, assumes_right, belief, answer, if_reviewed, topped_up)


def _is_topped_up(log: ReviewLog, policy: Contender) -> bool:
    """Whether the items that a policy asks about have far more reviews than their logged chances can explain.

    That is so once people have made up the reviews that a comparison lacked. Each would count as many, and could
    prove any gain. The Poisson tail is above that of the sum of the draws.
    """
    if log.review_prob is None:
        return False
    rows = np.concatenate([batch.rows[batch.asked > 0] for batch in policy.batches])
    rows = rows[log.review_prob[rows] < 1]
    n_reviewed = int(log.reviewed[rows].sum())
    return bool(n_reviewed and special.pdtrc(n_reviewed - 1, log.review_prob[rows].sum()) < _FALSE_TOP_UPS)


def _design(log: ReviewLog, contenders: Sequence[Contender], by: Sequence[Grouping]) -> Design:
    """Any of the policies may have chosen the log's reviews, so chances that were not logged may follow its asking."""
    observations = observations_of(log)
    whole = [each.batches[0] for each in contenders if len(each.batches) == 1]
    asking = [column[np.argsort(batch.rows)] for batch in whole for column in (batch.asked, batch.run.priority)]
    features = np.column_stack([*([] if log.features is None else [log.features]), *asking])
    categorical = (*observations.categorical, *[False] * len(asking))
    design = design_of(log, replace(observations, features=features, categorical=categorical), by)[0]
    known = log.truth != MISSING
    if log.truth_prob is None or design.jointly_sampled.any():
        return design
    # Truths too few to check a whole policy can still settle a few disagreements, if their chances are known.
    chance = log.truth_prob if known.sum() < FEWEST_TRUTHS else design.truth_prob
    if len(np.unique(chance[~known])) == 1 and chance[~known].any() and (weight := 1 / chance[known] - 1).any():
        # A list gives no chances for the items that it passed over. Most are like its least likely ones.
        chance = np.where(known, chance, 1 / np.average(1 + weight, weights=weight))
    return replace(design, truth_prob=chance)


def _under(log: ReviewLog, design: Design, batch: Batch, classes: Ints) -> Replay:
    """A batch's replay under the shared truths and design. `classes` are the places of its own among the log's."""
    y = np.append(np.argsort(classes), MISSING)[log.truth[batch.rows]]
    return replace(batch.run, held=replace(batch.run.held, y=y, design=design[batch.rows]))


def _in_own_terms(
    contender: Contender, classes: tuple[str, ...], actions: tuple[str, ...], costs: Costs
) -> tuple[Ints, Ints, Costs]:
    """The places of a policy's classes and answers among the shared ones, and the shared costs in its own order.

    A policy that answers with classes, where the costs price other answers, takes the answer that the class calls for.
    """
    if set(contender.classes) != set(classes):
        raise InputError(
            f"The policy {quote(contender.name)} knows the classes {listing(contender.classes)}, but the log was read "
            f"with {listing(classes)}. Only policies for the same classes can be compared."
        )
    class_places = np.array([classes.index(name) for name in contender.classes])
    places = dict(zip(classes, costs.answer.tolist(), strict=True)) | {name: at for at, name in enumerate(actions)}
    action_places = np.array([places.get(name, MISSING) for name in contender.actions])
    if MISSING in action_places or len(set(action_places)) < len(action_places) or set(costs.answer) - {*action_places}:
        raise InputError(
            f"The policy {quote(contender.name)} answers {listing(contender.actions)}, but the costs that all are "
            f"scored by are for {listing(actions)}. Give --costs for its answers, or put it first."
        )
    if costs.matrix is None:
        return class_places, action_places, costs
    names_classes = np.array_equal(action_places[: len(classes)], costs.answer[class_places])
    matrix = costs.matrix[np.ix_(class_places, action_places)]
    return class_places, action_places, Costs(n_classes=len(classes), matrix=matrix, names_classes=names_classes)


@dataclass(frozen=True)
class Scored:
    """A policy, reduced to what comparing it takes. Everything is in the order of the shared log."""

    contender: Contender
    losses: Losses
    answers: sparse.csr_array
    """(items, actions): the weight of each answer in the item's loss. Where two policies' rows agree, so do the parts
    of their losses that depend on the truth.
    """
    final: Answers | None = None
    """A cascade's answers. Those of another policy follow from its batches."""
    spend: float | None = None
    """For one item, where sources have prices."""


def scored(contender: Contender, standard: Standard) -> Scored:
    """A policy's doubly robust loss on each item."""
    log, parts, entries = standard.log, [], []
    classes, actions, costs = _in_own_terms(contender, log.classes, standard.actions, standard.prices.costs)
    for batch in contender.batches:
        run, rows, asked = _under(log, standard.design, batch, classes), batch.rows, batch.asked
        held, design = run.held, run.held.design
        loss = estimated_loss(held, costs, standard.belief[np.ix_(rows, classes)])
        if standard.assumes_right:
            reviewed = Losses.priced(loss.if_right(), design.stake, standard.prices.review)
        else:
            prices = replace(standard.prices, costs=costs)
            voting = replace(run, held=replace(held, assumes_right=False))
            reviewed = after_review(voting, loss, standard.if_reviewed[:, rows], prices, len(log))
        parts.append(Losses.priced(run.unaided_loss(loss), design.stake).mixed(reviewed, asked))

        each_review = asked * inverse(design.review_prob * held.n_reviews)
        unseen = (asked - each_review * held.n_reviews) * (not standard.assumes_right)
        entries += [
            (1 - asked + each_review * design.n_abstentions, rows, actions[run.unaided]),
            (each_review[held.votes.item], rows[held.votes.item], actions[run.after_vote]),
            (unseen, rows, standard.answer[rows]),
        ]
    weights, items, answers = (np.concatenate(column) for column in zip(*entries, strict=True))
    order = np.argsort(np.concatenate([batch.rows for batch in contender.batches]))
    shape = len(log), len(standard.actions)
    return Scored(contender, Losses.joined(parts)[order], sparse.csr_array((weights, (items, answers)), shape=shape))


def subgroups_under(standard: Standard, results: Sequence[Scored], breakdown: Breakdown) -> Subgroups:
    """Every policy's rates by class and group, and those of the first one's baselines.

    The gaps of the others are compared with the first's, and those of a single policy with its model's.
    """
    log, names = standard.log, [each.contender.name for each in results]
    baselines = [
        scored(each, standard) for each in _baselines(results[0].contender, standard) if each.name not in names
    ]
    policies = {each.contender.name: each.final or _answers(each, standard) for each in (*results, *baselines)}
    truths = Truths(
        np.asfortranarray(pseudo_labels(standard.belief, log.truth, standard.design.truth_prob)), log.clusters
    )
    baseline = MODEL_ALONE if len(names) == 1 and MODEL_ALONE in policies else names[0]
    return subgroups_of(policies, truths, breakdown, np.arange(len(log)), baseline=baseline, judged=names)


def _baselines(policy: Contender, standard: Standard) -> list[Contender]:
    """A policy's model alone, and thresholding its logged scores with as many reviews. Both go by the shared costs."""
    if not policy.batches:
        return []
    costs = _in_own_terms(policy, standard.log.classes, standard.actions, standard.prices.costs)[2]

    def following(strategy: StrategyName, batch: Batch) -> Batch:
        run, share = Replay(batch.run.held, BY_NAME[strategy], costs), batch.asked.mean() * (strategy != "model")
        return Batch(batch.rows, run, Queue(run.priority, np.zeros(len(batch.rows), np.int64)).asked(float(share)))

    strategies: dict[str, StrategyName] = {MODEL_ALONE: "model", THRESHOLDING: "threshold"}
    return [
        replace(policy, name=name, strategy=strategy, batches=[following(strategy, each) for each in policy.batches])
        for name, strategy in strategies.items()
    ]


def _answers(result: Scored, standard: Standard) -> Answers:
    """In the shared log's order of items, classes and actions."""
    contender, parts = result.contender, []
    classes, actions, costs = _in_own_terms(contender, standard.log.classes, standard.actions, standard.prices.costs)
    for batch in contender.batches:
        run = _under(standard.log, standard.design, batch, classes)
        run = replace(run, held=replace(run.held, assumes_right=standard.assumes_right))
        parts.append(answers_of(run, batch.asked, costs))
    own = Answers.joined(parts).moved_to(np.concatenate([batch.rows for batch in contender.batches]))
    label = np.where(own.label == MISSING, MISSING, classes[own.label])
    return replace(own, action=actions[own.action], label=label, wrong=result.losses.wrong)
