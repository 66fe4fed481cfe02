"""What the reader of a plan should beware of."""

import numpy as np

from ..._base.arrays import MISSING
from ..._base.errors import listing, quote
from ..._base.words import amount, counted, joined, percent, share
from ...data import ReviewLog, lacking_roles, unread_labels
from ...evaluation._validation import Validation
from ...teaming._kinds import DOUBT, FIRST_FEATURE, STAKE, TOP_CLASS, Limit, Stratum
from ...teaming._sampling import FEWEST_TRUTHS, second_votes_follow_dissent
from ._task import Request

_FEW_ITEMS = 200


def warnings_of(request: Request, validation: Validation, unreached: tuple[Stratum, ...]) -> list[str]:
    log, design, warnings = request.log, validation.trials.design, overlooked(request.log)
    n_known, inferred = int((log.truth != MISSING).sum()), float((design.truth_prob == 0).mean())
    if inferred > 0:
        few = (
            f"only {n_known} items have a truth, and {FEWEST_TRUTHS} are needed to check"
            if n_known
            else "no item has a truth"
        )
        why = (
            few
            if n_known < FEWEST_TRUTHS
            else f"for kinds of item that make up {share(inferred)} of the log, none has a truth"
        )
        warnings.append(
            f"Every figure rests on assumptions, because {why}. The truth was inferred from how the model and the "
            "reviewers agree. Where they are misled by the same evidence they agree on wrong answers, so the real "
            "error is probably higher, and may lie outside the ranges shown."
        )
        claimed, implied = 1 - log.probs.max(axis=1).mean(), validation.trials.arms["threshold"].unaided.wrong.mean()
        if request.costs.matrix is None and n_known < FEWEST_TRUTHS and implied < claimed / 2:
            warnings.append(
                f"The model's own scores expect {percent(claimed)} wrong answers, but the reviewers agree with it as "
                f"if it made {percent(implied)}. Either it is underconfident, or they share its evidence and these "
                "figures are far too good. About 100 true labels would tell; --items-to-label lists them."
            )
    if (blind := float((design.review_prob == 0).mean())) > 0.002:
        kinds = "; or ".join(_described(kind, request) for kind in unreached[:3]) + "; and others" * (
            len(unreached) > 3
        )
        warnings.append(
            f"Nobody ever reviewed {share(blind)} of the items{f' (those where {kinds})' if kinds else ''}. Nothing is "
            "known of how reviews would go there, so figures that depend on it are given as bounds, and the policy "
            "does not count on a gain there. Run apply with --explore to find out."
        )
    thin = (design.review_prob > 0) & (design.review_prob < 0.2)
    if thin.mean() > 0.25 and (seen := int(log.reviewed[validation.items][thin].sum())) < _FEW_ITEMS // 2:
        warnings.append(
            f"For {share(thin.mean())} of the items, only {counted(seen, 'review stands', 'reviews stand')} for all, "
            "which widens the ranges. More of the usual escalations will not help; random reviews, from apply "
            "--explore, will."
        )
    if 0 < (usable := int((log.reviewed & (log.truth != MISSING)).sum())) < _FEW_ITEMS and not inferred:
        warnings.append(
            f"Only {counted(usable, 'item has', 'items have')} both a review and a truth, so the ranges are wide."
        )
    if log.ballots.only_assisted:
        warnings.append(
            "The only votes were cast after seeing the model, so they are not independent evidence: they repeat it in "
            "part. The policy allows for that, but only if reviewers go on seeing the model in the same way, and the "
            "figures for reviewers alone are really for assisted ones."
        )
    return (
        warnings
        + _doubts_about_chances(log, validation)
        + _doubts_about_design(log)
        + doubts_about_log(request)
        + _doubts_about_selection(validation)
    )


def overlooked(log: ReviewLog) -> list[str]:
    """Where votes or truths are wanting, they may be under a name that was not recognised."""
    roles = lacking_roles(log)
    if not roles or not (columns := unread_labels(log)):
        return []
    what = joined([{"truth": "the truth", "human": "the votes"}[role] for role in roles], "or")
    flags = joined([f"--columns {role}=NAME" for role in roles], "or")
    return [f"There are class names in the unused {listing(columns)}. If that is {what}, say so with {flags}."]


def doubts_about_log(request: Request) -> list[str]:
    """Signs that the table is not what it was taken for."""
    return _doubts_about_truth(request.log) + _stray_predictions(request.log) + _repeated_rows(request)


def _described(kind: Stratum, request: Request) -> str:
    tightest = {(limit.column, limit.level, limit.above): limit for limit in kind.limits}
    return joined([_phrase(limit, request) for limit in tightest.values()])


def _phrase(limit: Limit, request: Request) -> str:
    log = request.log
    if limit.column == DOUBT:
        return f"the model's confidence is {'below' if limit.above else 'above'} {percent(1 - limit.cut)}"
    name, levels = "the model's answer" if limit.column == TOP_CLASS else "the stake", log.classes
    if limit.column > STAKE:
        feature = log.vocabulary.features[limit.column - FIRST_FEATURE]
        name, levels = quote(feature.name), feature.levels or ()
    if limit.level is not None:
        return f"{name} is {'' if limit.above else 'not '}{quote(levels[limit.level])}"
    if limit.cut > 1e50:
        return f"{name} is {'' if limit.above else 'not '}empty"
    return f"{name} is {'above' if limit.above else 'at most'} {amount(limit.cut)}"


def _doubts_about_chances(log: ReviewLog, validation: Validation) -> list[str]:
    """Weighted by their logged chances, the chosen items should add up to all that could have been chosen."""
    design, rows = validation.trials.design, validation.items
    reviewed, known = log.reviewed[rows], log.truth[rows] != MISSING
    checks = [] if log.review_prob is None else [("review_prob", log.review_prob[rows], reviewed)]
    if log.truth_prob is not None:
        both = design.truth_prob * design.review_prob
        checks += [("truth_prob", design.truth_prob, known), ("review_prob and truth_prob", both, reviewed & known)]
    for columns, chance, chosen in checks:
        possible = chance > 0
        excess = np.bincount(design.clusters[possible], chosen[possible] / chance[possible] - 1)
        noise = np.sqrt(max(excess @ excess, (1 / chance[possible] - 1).sum()))
        if abs(excess.sum()) > max(4 * noise, 0.02 * possible.sum()):
            return [
                f"By their {columns}, the chosen items stand for {possible.sum() + excess.sum():,.0f} items, but there "
                f"are {possible.sum():,}. Some that were chosen may be unfinished, or chances from two draws may be "
                "mixed, so the figures may be biased. Correct the chances, or drop them to have them estimated."
            ]
    return []


def _doubts_about_design(log: ReviewLog) -> list[str]:
    doubts = []
    if second_votes_follow_dissent(log.probs, log.votes, log.clusters):
        doubts.append(
            "Items have more votes where people disagree with the model, so second opinions seem to have been sought "
            "because of the first. Averaging them then flatters the reviewers and the team. Plan on a log that keeps "
            "only each item's first vote."
        )
    if (effective := log.stake.sum() ** 2 / (log.stake @ log.stake)) < min(_FEW_ITEMS, len(log) / 5):
        doubts.append(
            f"A few large stakes decide the cost: the {len(log):,} items count for only about {effective:,.0f} equal "
            "ones. The ranges allow for that roughly, but cannot for stakes larger than any in the log."
        )
    return doubts


def _doubts_about_truth(log: ReviewLog) -> list[str]:
    """A truth that was made from the votes proves nothing about the voters."""
    votes = log.votes[log.truth[log.votes.item] != MISSING]
    counts, right = votes.counts(len(log)), votes.label == log.truth[votes.item]
    if len(votes) >= 30 and right.all():
        return [
            f"The truth equals the reviewer's vote in all {len(votes):,} cases, so it looks copied from the votes. If "
            "so, the reviewers' error is 0 by construction and these figures measure only agreement with them. Keep a "
            "truth only where it was established separately."
        ]
    cells, tallies = np.unique(votes.item * len(log.classes) + votes.label, return_counts=True)
    most = np.zeros(len(log), np.int64)
    np.maximum.at(most, cells // len(log.classes), tallies)
    split = most < counts
    # Where the votes are split, a truth found separately sides with a minority now and then.
    if (split & (counts > 2)).sum() >= 30 and (np.bincount(votes.item, right, len(log)) == most).all():
        return [
            "The truth always equals the most common vote, so it looks like the votes' own majority. If so, each vote "
            "helped to make the truth that it is judged by, and the reviewers look better than they are."
        ]
    return []


def _stray_predictions(log: ReviewLog) -> list[str]:
    """Where the predictions name the classes, a typo or a refusal by a language model becomes one."""
    if log.form != "top":
        return []
    labels = np.concatenate([log.truth[log.truth != MISSING], log.votes.label])
    top = log.probs.argmax(axis=1)
    strays = np.setdiff1d(top, labels)
    if not len(strays) or len(labels) < 20 * len(log.classes):
        return []
    rows = log.items.first_row[np.isin(top, strays)]
    return [
        f"The model answered {listing(log.classes[k] for k in strays)} on {counted(len(rows), 'item')} (see "
        f"{log.items.table.where(int(rows.min()))}), but no vote or truth ever says so. Each such answer was read as a "
        "class of its own. If it is a typo or a refusal, correct it."
    ]


def _repeated_rows(request: Request) -> list[str]:
    log = request.log
    if log.items.column is not None or request.wanted.cluster is not None:
        return []
    distinct = len(np.unique(np.column_stack([log.probs.max(axis=1), log.probs[:, 0]]), axis=0))
    with_truth = len(np.unique(np.column_stack([log.probs.max(axis=1), log.probs[:, 0], log.truth]), axis=0))
    if 30 < distinct < 0.8 * len(log) and with_truth < 1.01 * distinct:
        return [
            f"The {len(log):,} rows hold only {distinct:,} different sets of scores, each with one truth, so rows may "
            "be repeated votes on the same items. If so the ranges are too narrow: name the id with --columns "
            "item=NAME."
        ]
    return []


def _doubts_about_selection(validation: Validation) -> list[str]:
    """If reviews went only by what the log shows, the reviewed items, weighted, are as hard as all items."""
    trials, design = validation.trials, validation.trials.design
    reviewed = np.concatenate([b.votes.counts(len(b)) + b.design.n_abstentions > 0 for b in validation.batches])
    expected = np.concatenate([1 - batch.view.probs.max(axis=1) for batch in validation.batches])
    chance = np.where((design.review_prob > 0) & (design.truth_prob > 0), design.review_prob, np.nan)
    excess = np.nan_to_num(reviewed / chance - 1) * (trials.arms["model"].unaided.wrong - expected)
    if trials.prices.costs.matrix is None and excess.mean() > 3.5 * trials.sample.standard_error(excess) > 0:
        return [
            "The model is wrong more often on reviewed items than its scores explain, so reviews were probably "
            "prompted by something that is not in the log, such as a complaint. The gains shown may not carry over. "
            "Name that something with --features, or log random reviews with apply --explore."
        ]
    return []
