"""Checks of a review log. Each finds a reason to distrust the figures that are drawn from it, or nothing.

A caution is a small frozen record of what was found. `report/_cautions.py` puts each kind into words.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from ..data import Feature, ReviewLog, Wanted, lacking_roles, unread_labels
from ..evaluation._abstention import may_ask
from ..evaluation._inputs import Request
from ..evaluation._policies import Scored, Standard
from ..evaluation._rule_rates import RuleRates
from ..evaluation._validation import Validation
from ..policy._strategies import BY_NAME
from ..teaming._design import FEWEST_TRUTHS, Design, second_votes_follow_dissent
from ..teaming._strata import Stratum

_FEW_ITEMS = 200
NEGLIGIBLE_SHARE = 0.002
_MANY_ALARMS = 0.5


class Caution:
    """A reason to distrust a result."""


# Whether the table is what it was taken for.


@dataclass(frozen=True)
class UnreadLabels(Caution):
    """Votes or truths are wanting, and unused columns hold class names."""

    roles: list[str]
    columns: list[str]


@dataclass(frozen=True)
class TruthCopiedFromVotes(Caution):
    n_votes: int


@dataclass(frozen=True)
class TruthIsMajorityVote(Caution):
    pass


@dataclass(frozen=True)
class StrayPredictions(Caution):
    """Classes that only the model ever names. A typo or a refusal by a language model becomes one."""

    classes: list[str]
    n_items: int
    first_place: str


@dataclass(frozen=True)
class RepeatedRows(Caution):
    n_rows: int
    n_distinct: int


@dataclass(frozen=True)
class SeveralVersions(Caution):
    versions: tuple[str, ...]


def check_table(log: ReviewLog, wanted: Wanted) -> list[Caution]:
    """The checks that need nothing fitted, and hold for any use of a log."""
    return [*_truth_from_votes(log), *_stray_predictions(log), *_repeated_rows(log, wanted)]


def _unread_labels(log: ReviewLog) -> Iterator[Caution]:
    if (roles := lacking_roles(log)) and (columns := unread_labels(log)):
        yield UnreadLabels(list(roles), list(columns))


def _truth_from_votes(log: ReviewLog) -> Iterator[Caution]:
    votes = log.votes[log.truth[log.votes.item] != MISSING]
    counts, right = votes.counts(len(log)), votes.label == log.truth[votes.item]
    if len(votes) >= 30 and right.all():
        yield TruthCopiedFromVotes(len(votes))
        return
    cells, tallies = np.unique(votes.item * len(log.classes) + votes.label, return_counts=True)
    most = np.zeros(len(log), np.int64)
    np.maximum.at(most, cells // len(log.classes), tallies)
    # Where the votes are split, a truth found separately sides with a minority now and then.
    if ((most < counts) & (counts > 2)).sum() >= 30 and (np.bincount(votes.item, right, len(log)) == most).all():
        yield TruthIsMajorityVote()


def _stray_predictions(log: ReviewLog) -> Iterator[Caution]:
    if log.form != "top":
        return
    labels, top = np.concatenate([log.truth[log.truth != MISSING], log.votes.label]), log.probs.argmax(axis=1)
    strays = np.setdiff1d(top, labels)
    if len(strays) and len(labels) >= 20 * len(log.classes):
        rows = log.items.first_row[np.isin(top, strays)]
        yield StrayPredictions([log.classes[k] for k in strays], len(rows), log.items.table.where(int(rows.min())))


def _repeated_rows(log: ReviewLog, wanted: Wanted) -> Iterator[Caution]:
    if log.items.column is not None or wanted.cluster is not None:
        return
    scores = np.column_stack([log.probs.max(axis=1), log.probs[:, 0]])
    distinct, with_truth = (len(np.unique(rows, axis=0)) for rows in (scores, np.column_stack([scores, log.truth])))
    if 30 < distinct < 0.8 * len(log) and with_truth < 1.01 * distinct:
        yield RepeatedRows(len(log), distinct)


# Whether a log with votes can show how a team would do.


@dataclass(frozen=True)
class TruthInferred(Caution):
    """For a share of the items, the truth comes only from how the model and the reviewers agree."""

    n_truths: int
    share: float


@dataclass(frozen=True)
class AgreementTooGood(Caution):
    """The model's error as its own scores expect it, and the far lower one that the reviewers' agreement implies."""

    expected_error: float
    implied_error: float


@dataclass(frozen=True)
class NeverReviewed(Caution):
    """Strata that had no chance of a review, with the classes and features in which their limits are stated."""

    share: float
    strata: tuple[Stratum, ...]
    classes: tuple[str, ...]
    features: tuple[Feature, ...]


@dataclass(frozen=True)
class SeldomReviewed(Caution):
    share: float
    n_reviewed: int


@dataclass(frozen=True)
class FewReviewedTruths(Caution):
    n_items: int


@dataclass(frozen=True)
class OnlyAssistedVotes(Caution):
    pass


@dataclass(frozen=True)
class ChancesDoNotAddUp(Caution):
    """Weighted by the inverse of their logged chances, the chosen items do not add up to all that could be chosen."""

    columns: tuple[str, ...]
    weighted_count: float
    n_items: int


@dataclass(frozen=True)
class SecondVotesFollowDissent(Caution):
    pass


@dataclass(frozen=True)
class FewLargeStakes(Caution):
    n_items: int
    effective_count: float
    """Kish's (Σ stake)² / Σ stake²."""


@dataclass(frozen=True)
class HiddenSelection(Caution):
    """Reviewed items are harder than their scores explain, so something that is not in the log prompted reviews."""


def check_team_log(request: Request, validation: Validation, unreviewed: tuple[Stratum, ...]) -> list[Caution]:
    log = request.log
    return [
        *_unread_labels(log),
        *_inferred_truth(request, validation),
        *_review_coverage(log, validation, unreviewed),
        *_logged_chances(log, validation.comparison.design, validation.items),
        *_votes_and_stakes(log),
        *check_table(log, request.wanted),
        *_hidden_selection(validation),
    ]


def check_evaluated_log(standard: Standard, wanted: Wanted, policies: list[Scored]) -> list[Caution]:
    """The same for saved policies that are replayed on a log."""
    log, design, cautions = standard.log, standard.design, list(_unread_labels(standard.log))
    n_truths = int((log.truth != MISSING).sum())
    if (inferred := float((design.truth_prob == 0).mean())) > NEGLIGIBLE_SHARE:
        is_unchecked = inferred > 0.5 and not len(log.votes)
        cautions.append(CalibrationAssumed(n_truths) if is_unchecked else TruthInferred(n_truths, inferred))
    if standard.assumes_right and any(each.losses.reviewed.any() for each in policies):
        cautions.append(PersonAssumedRight())
    chances = () if standard.assumes_right else _logged_chances(log, design, np.arange(len(log)))
    # A cascade is replayed with such votes in their order.
    averages = any(each.contender.strategy != "cascade" for each in policies)
    others = (each for each in _votes_and_stakes(log) if averages or not isinstance(each, SecondVotesFollowDissent))
    return [*cautions, *chances, *others, *check_table(log, wanted)]


def _inferred_truth(request: Request, validation: Validation) -> Iterator[Caution]:
    log, comparison = request.log, validation.comparison
    if (inferred := float((comparison.design.truth_prob == 0).mean())) == 0:
        return
    yield TruthInferred(request.counts.n_truths, inferred)
    expected, implied = 1 - log.probs.max(axis=1).mean(), comparison.arms["threshold"].unaided.wrong.mean()
    if request.costs.matrix is None and request.counts.n_truths < FEWEST_TRUTHS and implied < expected / 2:
        yield AgreementTooGood(float(expected), float(implied))


def _review_coverage(log: ReviewLog, validation: Validation, unreviewed: tuple[Stratum, ...]) -> Iterator[Caution]:
    design = validation.comparison.design
    if (never := float((design.review_prob == 0).mean())) > NEGLIGIBLE_SHARE:
        yield NeverReviewed(never, unreviewed, log.classes, log.vocabulary.features)
    seldom = (design.review_prob > 0) & (design.review_prob < 0.2)
    if seldom.mean() > 0.25 and (n_reviewed := int(log.reviewed[validation.items][seldom].sum())) < _FEW_ITEMS // 2:
        yield SeldomReviewed(float(seldom.mean()), n_reviewed)
    if 0 < (n_both := int((log.reviewed & (log.truth != MISSING)).sum())) < _FEW_ITEMS and design.truth_prob.all():
        yield FewReviewedTruths(n_both)
    if log.ballots.only_assisted:
        yield OnlyAssistedVotes()


def _logged_chances(log: ReviewLog, design: Design, rows: Ints) -> Iterator[Caution]:
    reviewed, known = log.reviewed[rows], log.truth[rows] != MISSING
    draws: dict[tuple[str, ...], tuple[Floats, Bools]] = {}
    if log.review_prob is not None:
        draws["review_prob",] = log.review_prob[rows], reviewed
    if log.truth_prob is not None:
        draws["truth_prob",] = design.truth_prob, known
        draws["review_prob", "truth_prob"] = design.truth_prob * design.review_prob, reviewed & known
    for columns, (chance, chosen) in draws.items():
        possible = chance > 0
        excess = np.bincount(design.clusters[possible], chosen[possible] / chance[possible] - 1)
        noise = np.sqrt(max(excess @ excess, (1 / chance[possible] - 1).sum()))
        if abs(excess.sum()) > max(4 * noise, 0.02 * possible.sum()):
            yield ChancesDoNotAddUp(columns, float(possible.sum() + excess.sum()), int(possible.sum()))
            return


def _votes_and_stakes(log: ReviewLog) -> Iterator[Caution]:
    if second_votes_follow_dissent(log.probs, log.votes, log.clusters):
        yield SecondVotesFollowDissent()
    if (effective := log.stake.sum() ** 2 / (log.stake @ log.stake)) < min(_FEW_ITEMS, len(log) / 5):
        yield FewLargeStakes(len(log), float(effective))


def _hidden_selection(validation: Validation) -> Iterator[Caution]:
    """If reviews went only by what the log shows, the reviewed items, weighted, are as hard as all items."""
    comparison, design = validation.comparison, validation.comparison.design
    reviewed = np.concatenate([b.votes.counts(len(b)) + b.design.n_abstentions > 0 for b in validation.held_out])
    expected = np.concatenate([1 - batch.prior.probs.max(axis=1) for batch in validation.held_out])
    chance = np.where((design.review_prob > 0) & (design.truth_prob > 0), design.review_prob, np.nan)
    excess = np.nan_to_num(reviewed / chance - 1) * (comparison.arms["model"].unaided.wrong - expected)
    if comparison.prices.costs.matrix is None and excess.mean() > 3.5 * comparison.sample.standard_error(excess) > 0:
        yield HiddenSelection()


# What a plan on a log without votes has to assume.


@dataclass(frozen=True)
class CalibrationAssumed(Caution):
    """There are too few truths to check the scores against."""

    n_truths: int


@dataclass(frozen=True)
class StrataWithoutTruth(Caution):
    share: float


@dataclass(frozen=True)
class OneTrueClass(Caution):
    name: str


@dataclass(frozen=True)
class PersonAssumedRight(Caution):
    pass


def check_log_without_votes(request: Request, truth_prob: Floats) -> list[Caution]:
    """`truth_prob` is each item's chance of a truth that could be used."""
    log, unchecked = request.log, float((truth_prob == 0).mean())
    cautions = list(_unread_labels(log))
    if unchecked == 1:
        cautions.append(CalibrationAssumed(request.counts.n_truths))
    elif unchecked > NEGLIGIBLE_SHARE:
        cautions.append(StrataWithoutTruth(unchecked))
    if unchecked < 1 and len(seen := np.unique(log.truth[log.truth != MISSING])) == 1:
        cautions.append(OneTrueClass(log.classes[seen[0]]))
    if may_ask(request) and not (request.strategy and BY_NAME[request.strategy].never_asks):
        cautions.append(PersonAssumedRight())
    return cautions


# What makes a guarantee dearer than it need be.


@dataclass(frozen=True)
class ManyFalseAlarms(Caution):
    name: str
    rate: float


@dataclass(frozen=True)
class MissingTruthsCountAsWrong(Caution):
    n_items: int


@dataclass(frozen=True)
class MissingReviewsCountAsWrong(Caution):
    n_items: int
    has_review_prob: bool


def check_guarantee(log: ReviewLog, rule: RuleRates, chances: Floats, *, certified: bool) -> list[Caution]:
    """`chances` holds, for every item, that of having a truth and that of having a review."""
    cautions: list[Caution] = []
    if not len(log.votes) and rule.review_share > 0:
        cautions.append(PersonAssumedRight())
    for name, alarms in rule.false_alarms.items():
        if certified and alarms and alarms.estimate > _MANY_ALARMS:
            cautions.append(ManyFalseAlarms(name, alarms.estimate))
    no_truth, no_review = (chances == 0).sum(axis=1).tolist()
    if no_truth:
        cautions.append(MissingTruthsCountAsWrong(no_truth))
    if no_review:
        cautions.append(MissingReviewsCountAsWrong(no_review, log.review_prob is not None))
    return cautions
