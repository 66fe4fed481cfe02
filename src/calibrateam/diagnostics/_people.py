"""What a log shows of its reviewers: how accurate each is, what their stated confidence adds, and how they do after
seeing the model.
"""

from dataclasses import replace

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from .._base.stored import Stored
from ..calibration._ece import ece_interval
from ..calibration._scores import log_losses
from ..data import ReviewLog
from ..evaluation._losses import Losses, ObservedLoss
from ..evaluation._replay import HeldOut, Replay
from ..evaluation._validation import Validation
from ..policy._strategies import BY_NAME, StrategyName
from ..stats._bins import assign_bins, assign_cells
from ..stats._cluster_intervals import bootstrap, mean_interval, rate_interval
from ..stats._intervals import ClusterSample, Interval
from ..stats._sampling import subsample
from ..stats._softmax import pick
from ..teaming._prior import log_odds
from ..teaming._skills import confusions, skills
from ..teaming._team import opinion_shares

_MOST_CONFUSIONS = 3
_MOST_VOTES = 10_000
"""From each fold."""
_FEWEST_VOTES = 100
_FEWEST_IN_CELL = 30
_SCORE_BANDS = 4


# Each reviewer's accuracy.


class ReviewerConfusion(Stored):
    """How often one reviewer says `vote` where the truth is `truth`."""

    truth: str
    vote: str
    rate: Interval
    usual_rate: float
    n_votes: int


class ReviewerAccuracy(Stored):
    reviewer: str
    n_votes: int
    """Those that could be judged."""
    observed_accuracy: float
    accuracy: Interval
    """Shrunken, and on the mix of items that all reviewers got."""
    confusions: list[ReviewerConfusion]
    """Those that this reviewer makes most in excess of the others."""


def reviewer_accuracies(log: ReviewLog, batches: list[HeldOut]) -> list[ReviewerAccuracy]:
    """The named reviewers, best first. Empty where there are not two to compare."""
    names, k = log.vocabulary.reviewers, len(log.classes)
    if len(names) < 2:
        return []
    *codes, hit, odds, weights = np.hstack([_named_votes(batch) for batch in batches])
    who, truth, vote = (each.astype(np.int64) for each in codes)
    counts = np.bincount(who, minlength=len(names))
    if np.count_nonzero(counts) < 2:
        return []
    weights = weights * weights.sum() / max(weights @ weights, weights.sum())
    accuracy, mix_ups = skills(who, hit, odds, weights, len(names)), confusions(who, truth, vote, weights, k)
    observed = np.bincount(who, weights * hit) / np.maximum(np.bincount(who, weights), 1e-300)

    own: dict[int, list[ReviewerConfusion]] = {}
    excess = mix_ups.count - mix_ups.usual * mix_ups.out_of
    for at in np.argsort(-excess, kind="stable")[: int((excess >= 1).sum())]:
        if len(listed := own.setdefault(int(mix_ups.reviewer[at]), [])) < _MOST_CONFUSIONS:
            listed.append(
                ReviewerConfusion(
                    truth=log.classes[mix_ups.truth[at]],
                    vote=log.classes[mix_ups.vote[at]],
                    rate=_interval(mix_ups.rate[at]),
                    usual_rate=mix_ups.usual[at],
                    n_votes=round(mix_ups.out_of[at]),
                )
            )
    return [
        ReviewerAccuracy(
            reviewer=names[code],
            n_votes=int(counts[code]),
            observed_accuracy=observed[code],
            accuracy=_interval(accuracy[code]),
            confusions=own.get(int(code), []),
        )
        for code in np.argsort(-accuracy[:, 1], kind="stable")
        if counts[code]
    ]


def _interval(ends: Floats) -> Interval:
    return Interval(estimate=ends[1], low=ends[0], high=ends[2])


def _named_votes(batch: HeldOut) -> Floats:
    """A column for each named vote whose truth is known, or can only be inferred."""
    votes, chance = batch.votes, batch.design.truth_prob[batch.votes.item]
    truth, inferred = batch.y[votes.item], chance == 0
    hit, used = (votes.label == truth) * 1.0, (votes.reviewer != MISSING) & (inferred | (truth != MISSING))
    if inferred.any():
        hit = np.where(inferred, batch.posterior[votes.item, votes.label], hit)
        truth = np.where(inferred, batch.posterior.argmax(axis=1)[votes.item], truth)
    odds, weights = (
        log_odds(batch.team.rho(batch.prior))[votes.item],
        opinion_shares(votes) / np.where(inferred, 1, chance),
    )
    return np.array([votes.reviewer, truth, votes.label, hit, odds, weights])[:, used]


# What stated confidence adds, and how well the model's score is aligned with it.


class PersonView(Stored):
    """A band of votes: those for the event or against it, given with more or with less confidence."""

    for_event: bool
    vote: str | None
    """With two classes, the one that was voted for."""
    confident: bool
    confidence_cut: float | None
    """The least confidence that counts as high. None where all are alike."""


class AlignmentCell(Stored):
    """The votes of one band of the person's own view, on items in one band of the model's score."""

    person: PersonView
    score: float
    n_votes: int
    observed: Interval | None
    repaired: float
    """The team's mean probability: the score to show someone who holds that view."""


class StatedConfidence(Stored):
    """With two classes the event is the second class; with more, that the model's answer is right."""

    n_votes: int
    event: str | None
    error_gain: Interval | None
    log_loss_gain: Interval | None
    """Both compare merging a vote with and without its confidence."""
    cells: list[AlignmentCell]
    misalignment: Interval | None
    """The most by which the event is rarer in a cell where both the score and the person favour it more."""
    gap_before: Interval | None
    gap_after: Interval | None
    """The calibration error within bands of the person's view: of the score as logged, and repaired."""


def stated_confidence(classes: tuple[str, ...], batches: list[HeldOut], seed: int) -> StatedConfidence | None:
    """Judge held-out votes that have a confidence and a truth."""
    if batches[0].votes.confidence is None:
        return None
    table = np.hstack([_stated_votes(batch, seed) for batch in batches])
    if table.shape[1] < _FEWEST_VOTES:
        return None
    happened, score, repaired, agrees, confidence, error_gain, log_loss_gain, weights, cluster_ids = table
    clusters = np.unique(cluster_ids, return_inverse=True)[1]
    view, views = _views(agrees > 0, confidence, weights, classes)
    band = np.unique(assign_bins(score, weights, _SCORE_BANDS), return_inverse=True)[1]
    codes, cell, sizes = np.unique(view * _SCORE_BANDS + band, return_inverse=True, return_counts=True)
    cells = []
    for index, code in enumerate(codes):
        rows = cell == index
        observed = (
            rate_interval(happened[rows], weights[rows], clusters[rows]) if sizes[index] >= _FEWEST_IN_CELL else None
        )
        cells.append(
            AlignmentCell(
                person=views[code // _SCORE_BANDS],
                score=np.average(score[rows], weights=weights[rows]),
                n_votes=int(sizes[index]),
                observed=observed,
                repaired=np.average(repaired[rows], weights=weights[rows]),
            )
        )

    (by_view, by_band), full = np.divmod(codes, _SCORE_BANDS), sizes >= _FEWEST_IN_CELL
    ordered = (by_view[:, None] <= by_view) & (by_band[:, None] <= by_band) & full[:, None] & full

    def misalignment(drawn: Floats) -> float:
        rates = np.bincount(cell, drawn * happened) / np.bincount(cell, drawn)
        return float((rates[:, None] - rates).max(initial=0, where=ordered))

    gaps = [
        ece_interval(happened, p, weights, clusters, assign_cells(p, weights, view, 5, "mass"))
        for p in (score, repaired)
    ]
    return StatedConfidence(
        n_votes=len(weights),
        event=classes[1] if len(classes) == 2 else None,
        error_gain=mean_interval(error_gain, weights, clusters),
        log_loss_gain=mean_interval(log_loss_gain, weights, clusters),
        cells=cells,
        misalignment=bootstrap(misalignment, weights, clusters, fitted=True) if full.sum() > 1 else None,
        gap_before=gaps[0],
        gap_after=gaps[1],
    )


def _stated_votes(batch: HeldOut, seed: int) -> Floats:
    design, every = batch.design, batch.votes
    used = subsample(~np.isnan(np.asarray(every.confidence)) & (batch.y[every.item] != MISSING), _MOST_VOTES, seed)
    votes = every[used]
    view, truth = batch.prior[votes.item], batch.y[votes.item]
    event = np.ones(len(votes), np.int64) if view.n_classes == 2 else view.logged.argmax(axis=1)
    with_it, without = (batch.team.after_vote(view, each) for each in (votes, replace(votes, confidence=None)))
    errors = [(probs.argmax(axis=1) != truth) * 1.0 for probs in (without, with_it)]
    losses = [log_losses(truth, probs) for probs in (without, with_it)]
    weights = every.shares()[used] / (design.truth_prob * design.review_prob)[votes.item]
    forecast = [truth == event, pick(view.logged, event), pick(with_it, event), votes.label == event, votes.confidence]
    return np.array([*forecast, errors[0] - errors[1], losses[0] - losses[1], weights, design.clusters[votes.item]])


def _views(
    for_event: Bools, confidence: Floats, weights: Floats, classes: tuple[str, ...]
) -> tuple[Ints, list[PersonView]]:
    """Each vote's place among four views, which run from firmly against the event to firmly for it."""
    confident = np.unique(assign_bins(confidence, weights, 2), return_inverse=True)[1]
    cut = float(confidence[confident == confident.max()].min()) if confident.max() else None
    views = [
        PersonView(
            for_event=side, vote=classes[side] if len(classes) == 2 else None, confident=firm, confidence_cut=cut
        )
        for side, firm in ((False, True), (False, False), (True, False), (True, True))
    ]
    return np.where(for_event, 2 + confident, 1 - confident), views


# People who answer after seeing the model, beside the other ways of teaming.


class AssistedComparison(Stored):
    """Another way to decide the same items, and what it saves over the assisted person."""

    name: str
    """The model as "logged", the "human" alone, "combine", or the "recommended" team."""
    n_items: int
    error: Interval
    cost: Interval
    gain: Interval


class Reliance(Stored):
    rate: Interval
    n_votes: int


class Assistance(Stored):
    n_items: int
    error: Interval
    cost: Interval
    gain_over_threshold: Interval | None
    rivals: list[AssistedComparison]
    over_reliance: Reliance | None
    """How often a person who was right gave way to a model that was wrong."""
    under_reliance: Reliance | None
    """How often a person who was wrong did not follow a model that was right."""


def assistance_of(log: ReviewLog, validation: Validation, budget: float) -> Assistance | None:
    """Compare, in pairs, on the items that have an assisted label and a truth. Only what was seen is counted."""
    design, prices = validation.comparison.design, validation.comparison.prices
    judged = ((log.ballots.assisted.counts(len(log)) > 0) & (log.truth != MISSING))[validation.items]
    if len(np.unique(design.clusters[judged])) < 2:
        return None
    folds = [_observed_losses(log, validation, number) for number in range(len(validation.held_out))]
    own, human, combine, logged = (Losses.joined(list(parts)) for parts in zip(*folds, strict=True))
    least, most = np.multiply(prices.costs.extremes(), design.stake.mean())

    def rival(name: str, losses: Losses, rows: Bools) -> AssistedComparison:
        sample, weights = ClusterSample(design.clusters[rows]), 1 / design.truth_prob[rows]
        return AssistedComparison(
            name=name,
            n_items=int(rows.sum()),
            error=sample.weighted_mean(losses.wrong[rows], weights, 0, 1).clipped(0, 1),
            cost=sample.weighted_mean(losses.cost[rows], weights, least, most),
            gain=sample.weighted_difference((own.cost - losses.cost)[rows], weights, most - least),
        )

    same, rivals, over_threshold = rival("assisted", own, judged), [rival("logged", logged, judged)], None
    voted = judged & (log.votes.counts(len(log)) > 0)[validation.items]
    if len(np.unique(design.clusters[voted])) > 1:
        rivals += [rival("human", human, voted)] * (not log.ballots.only_assisted) + [rival("combine", combine, voted)]
    # The strategies' losses are plain observations only where no review or truth had to be made up for.
    if (design.review_prob * design.truth_prob)[judged].min() == 1:
        rivals.append(rival("recommended", validation.chosen(budget), judged))
        over_threshold = -rival("threshold", validation.deployed("threshold", budget), judged).gain
    return Assistance(
        n_items=same.n_items,
        error=same.error,
        cost=same.cost,
        gain_over_threshold=over_threshold,
        rivals=rivals,
        **_reliance(log, design.truth_prob[np.argsort(validation.items)]),
    )


def _observed_losses(log: ReviewLog, validation: Validation, fold: int) -> tuple[Losses, Losses, Losses, Losses]:
    """Those of the assisted labels, the votes, the votes merged with the scores, and the logged scores alone.

    Abstentions are left out, as they are among assisted labels.
    """
    held, prices = validation.held_out[fold], validation.comparison.prices
    design, loss = replace(held.design, n_abstentions=np.zeros(len(held), np.int64)), ObservedLoss(prices.costs, held.y)
    in_fold = np.isin(np.arange(len(log)), validation.items[validation.comparison.batch == fold])
    voted, assisted = (
        replace(held, votes=votes, design=design) for votes in (held.votes, log.ballots.assisted.on(in_fold))
    )

    def reviewed(items: HeldOut, name: StrategyName) -> Losses:
        return Losses.priced(
            Replay(items, BY_NAME[name], prices.costs).reviewed_loss(loss), design.stake, prices.review
        )

    logged = Losses.priced(Replay(held, BY_NAME["threshold"], prices.costs).unaided_loss(loss), design.stake)
    return reviewed(assisted, "human"), reviewed(voted, "human"), reviewed(voted, "combine"), logged


def _reliance(log: ReviewLog, truth_prob: Floats) -> dict[str, Reliance | None]:
    after, before = log.ballots.assisted, log.ballots.unassisted
    truth, advice = log.truth[after.item], log.probs.argmax(axis=1)[after.item]
    split, followed = (truth != MISSING) & (before != MISSING) & (before != advice), (after.label == advice) * 1.0

    def rate(values: Floats, rows: Bools) -> Reliance | None:
        if not rows.any():
            return None
        items = after.item[rows]
        found = ClusterSample(log.clusters[items]).weighted_mean(values[rows], 1 / truth_prob[items], 0, 1)
        return Reliance(rate=found.clipped(0, 1), n_votes=len(items))

    return {
        "over_reliance": rate(followed, split & (before == truth)),
        "under_reliance": rate(1 - followed, split & (advice == truth)),
    }
