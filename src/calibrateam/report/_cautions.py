"""The cautions about a log, in words. Each says what was found, why it matters and what to do."""

from collections.abc import Iterable

from .._base.errors import listing, quote
from .._base.words import amount, counted, joined, percent, share
from ..diagnostics import _log_checks as checks
from ..evaluation._validation import OUTER_FOLDS
from ..teaming._design import FEWEST_TRUTHS
from ..teaming._strata import FIRST_FEATURE, STAKE, TOP_CLASS, UNCERTAINTY, Stratum, TraitBound

_MOST_STRATA = 3


def worded(cautions: Iterable[checks.Caution]) -> list[str]:
    return [_sentences(caution) for caution in cautions]


def _sentences(caution: checks.Caution) -> str:
    match caution:
        case checks.UnreadLabels(roles, columns):
            what = joined([{"truth": "the truth", "human": "the votes"}[role] for role in roles], "or")
            flags = joined([f"--columns {role}=NAME" for role in roles], "or")
            return f"There are class names in the unused {listing(columns)}. If that is {what}, say so with {flags}."
        case checks.TruthCopiedFromVotes(n_votes):
            return (
                f"The truth equals the reviewer's vote in all {n_votes:,} cases, so it looks copied from the votes. If "
                "so, the reviewers' error is 0 by construction and these figures measure only agreement with them. "
                "Keep a truth only where it was established separately."
            )
        case checks.TruthIsMajorityVote():
            return (
                "The truth always equals the most common vote, so it looks like the votes' own majority. If so, each "
                "vote helped to make the truth that it is judged by, and the reviewers look better than they are."
            )
        case checks.StrayPredictions(classes, n_items, first_place):
            return (
                f"The model answered {listing(classes)} on {counted(n_items, 'item')} (see {first_place}), but no vote "
                "or truth ever says so. Each such answer was read as a class of its own. If it is a typo or a refusal, "
                "correct it."
            )
        case checks.RepeatedRows(n_rows, n_distinct):
            return (
                f"The {n_rows:,} rows hold only {n_distinct:,} different sets of scores, each with one truth, so rows "
                "may be repeated votes on the same items. If so the ranges are too narrow: name the id with --columns "
                "item=NAME."
            )
        case checks.TruthInferred(n_truths, part):
            if n_truths >= FEWEST_TRUTHS:
                why = f"for kinds of item that make up {share(part)} of the log, none has a truth"
            elif n_truths:
                why = f"only {n_truths} items have a truth, and {FEWEST_TRUTHS} are needed to check"
            else:
                why = "no item has a truth"
            return (
                f"Every figure rests on assumptions, because {why}. The truth was inferred from how the model and the "
                "reviewers agree. Where they are misled by the same evidence they agree on wrong answers, so the real "
                "error is probably higher, and may lie outside the ranges shown."
            )
        case checks.AgreementTooGood(expected, implied):
            return (
                f"The model's own scores expect {percent(expected)} wrong answers, but the reviewers agree with it as "
                f"if it made {percent(implied)}. Either it is underconfident, or they share its evidence and these "
                "figures are far too good. About 100 true labels would tell; --items-to-label lists them."
            )
        case checks.NeverReviewed(part, strata):
            where = "; or ".join(_stratum(stratum, caution) for stratum in strata[:_MOST_STRATA])
            where += "; and others" * (len(strata) > _MOST_STRATA)
            return (
                f"Nobody ever reviewed {share(part)} of the items{f' (those where {where})' if where else ''}. Nothing "
                "is known of how reviews would go there, so figures that depend on it are given as bounds, and the "
                "policy does not count on a gain there. Run apply with --explore to find out."
            )
        case checks.SeldomReviewed(part, n_reviewed):
            return (
                f"For {share(part)} of the items, only {counted(n_reviewed, 'review stands', 'reviews stand')} for "
                "all, which widens the ranges. More of the usual escalations will not help; random reviews, from apply "
                "--explore, will."
            )
        case checks.FewReviewedTruths(n_items):
            have = counted(n_items, "item has", "items have")
            return f"Only {have} both a review and a truth, so the ranges are wide."
        case checks.OnlyAssistedVotes():
            return (
                "The only votes were cast after seeing the model, so they are not independent evidence: they repeat it "
                "in part. The policy allows for that, but only if reviewers go on seeing the model in the same way, "
                "and the figures for reviewers alone are really for assisted ones."
            )
        case checks.ChancesDoNotAddUp(chances, weighted_count, n_items):
            return (
                f"By their {joined(chances)}, the chosen items stand for {weighted_count:,.0f} items, but there are "
                f"{n_items:,}. Some that were chosen may be unfinished, or chances from two draws may be mixed, so the "
                "figures may be biased. Correct the chances, or drop them to have them estimated."
            )
        case checks.SecondVotesFollowDissent():
            return (
                "Items have more votes where people disagree with the model, so second opinions seem to have been "
                "sought because of the first. Averaging them then flatters the reviewers and the team. Plan on a log "
                "that keeps only each item's first vote."
            )
        case checks.FewLargeStakes(n_items, effective_count):
            return (
                f"A few large stakes decide the cost: the {n_items:,} items count for only about "
                f"{effective_count:,.0f} equal ones. The ranges allow for that roughly, but cannot for stakes larger "
                "than any in the log."
            )
        case checks.HiddenSelection():
            return (
                "The model is wrong more often on reviewed items than its scores explain, so reviews were probably "
                "prompted by something that is not in the log, such as a complaint. The gains shown may not carry "
                "over. Name that something with --features, or log random reviews with apply --explore."
            )
        case checks.CalibrationAssumed(n_truths):
            why = "No item has a truth"
            if n_truths:
                why = f"Only {counted(n_truths, 'item has', 'items have')} a truth, which is too few to check against"
            return (
                f"{why}, so the scores are assumed to be calibrated, and every figure is what they themselves expect. "
                "If they are overconfident, results will be worse than shown, by more than the ranges allow. Add a "
                f"column truth for {FEWEST_TRUTHS} or more items chosen at random, from {OUTER_FOLDS} or more clusters "
                "if there are any, or name it with --columns truth=NAME."
            )
        case checks.StrataWithoutTruth(part):
            return (
                f"For kinds of item that make up {share(part)} of the log, none has a truth, as when only accepted "
                "applicants can be seen to default. The recalibration is assumed to hold there too, and the ranges do "
                "not allow for its being wrong. Establish the truth of some such items, chosen at random."
            )
        case checks.OneTrueClass(name):
            return (
                f"Every known truth is {quote(name)}, so the recalibration has learned that no other class occurs. If "
                "only those were recorded, fill in the others."
            )
        case checks.PersonAssumedRight():
            return (
                "The log has no votes, so a person who is asked is assumed to be right every time. Real reviewers err, "
                "and most on the hardest items, so the real results will be worse. Log their votes and plan again."
            )
        case checks.ManyFalseAlarms(name, rate):
            return (
                f"To meet its floor, the policy answers {percent(rate)} of the other items as if they were "
                f"{quote(name)}. More labelled items of that class, more reviews or a lower floor would reduce that."
            )
        case checks.MissingTruthsCountAsWrong(n_items):
            return (
                f"{counted(n_items, 'item has', 'items have')} no truth. Each was counted as a mistake against every "
                "bound, which makes these figures too poor and the policy more cautious than it need be. Fill them in."
            )
        case checks.MissingReviewsCountAsWrong(n_items, has_review_prob):
            remedy = "Log random reviews with apply --explore" + ", which writes review_prob" * (not has_review_prob)
            return (
                f"{counted(n_items, 'item has', 'items have')} no review and no logged chance of one. Where a rule "
                "asks about such an item, the answer was counted as wrong, which keeps a guarantee valid but may hide "
                f"a better one. {remedy}."
            )
    raise TypeError(f"{type(caution).__name__} has no wording.")


def _stratum(stratum: Stratum, caution: checks.NeverReviewed) -> str:
    tightest = {(limit.column, limit.level, limit.above): limit for limit in stratum.bounds}
    return joined([_limit(limit, caution) for limit in tightest.values()])


def _limit(limit: TraitBound, caution: checks.NeverReviewed) -> str:
    if limit.column == UNCERTAINTY:
        return f"the model's confidence is {'below' if limit.above else 'above'} {percent(1 - limit.cut)}"
    name, levels = "the model's answer" if limit.column == TOP_CLASS else "the stake", caution.classes
    if limit.column > STAKE:
        feature = caution.features[limit.column - FIRST_FEATURE]
        name, levels = quote(feature.name), feature.levels or ()
    if limit.level is not None:
        return f"{name} is {'' if limit.above else 'not '}{quote(levels[limit.level])}"
    if limit.cut > 1e50:
        return f"{name} is {'' if limit.above else 'not '}empty"
    return f"{name} is {'above' if limit.above else 'at most'} {amount(limit.cut)}"
