"""The cautions about a log, in words. Each says what was found, why it matters and what to do."""

from collections.abc import Iterable

from .._base.errors import listing, quote
from .._base.words import amount, counted, joined, percent, share
from ..diagnostics import _log_checks as checks
from ..diagnostics._changes import LogChanges
from ..diagnostics._label_checks import ModelSawLabels, SwappedLabels, WrongReviewers
from ..diagnostics._truth_selection import (
    ClassLeftOut,
    OnlyDisagreements,
    OnlyMistakes,
    SelectedTruth,
    TruthIgnored,
    TruthSetAside,
)
from ..evaluation._validation import OUTER_FOLDS
from ..teaming._design import FEWEST_TRUTHS
from ..teaming._strata import FIRST_FEATURE, STAKE, TOP_CLASS, UNCERTAINTY, Stratum, TraitBound

_MOST_STRATA = 3
_MOST_NAMED = 4
_LEVEL = 0.025
_WHAT_TO_COLLECT = (
    "Establish the truth of a few hundred items drawn at random, whatever their answers, and give each item's chance "
    "of being drawn in a column truth_prob. A truth that leaves that column empty then stands only for itself."
)


def worded(cautions: Iterable[checks.Caution]) -> list[str]:
    return [_sentences(caution) for caution in cautions]


def refusal(selection: SelectedTruth, consequence: str) -> str:
    """For an error message, which goes on from the name of the table."""
    return f"{consequence}. {_sentences(selection)}"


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
                why = "no item has a truth that can be used"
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
        case checks.SeldomReviewed(part, 0):
            return (
                f"No review fell on {share(part)} of the items, though they had a chance of one, so the figures there "
                "are the team's own forecasts. Add the votes on the random reviews that apply --explore asks for."
            )
        case checks.SeldomReviewed(part, n_reviewed):
            return (
                f"For {share(part)} of the items, only {counted(n_reviewed, 'review stands', 'reviews stand')} for "
                "all, which widens the ranges. More of the usual escalations will not help; random reviews will, from "
                "--explore on apply or serve."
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
            why = "No item has a truth that can be used"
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
        case SelectedTruth():
            return f"{_selection(caution)} {_WHAT_TO_COLLECT}"
        case TruthSetAside(selection):
            return (
                f"{_selection(selection)} They would mislead, so they were set aside, and the scores were not "
                f"recalibrated on them. {_WHAT_TO_COLLECT}"
            )
        case TruthIgnored(selection):
            return f"{_selection(selection)} They were not used, so the figures are label-free. {_WHAT_TO_COLLECT}"
        case SwappedLabels(source, pairs):
            return _swapped(source, pairs)
        case WrongReviewers():
            return _wrong_reviewers(caution)
        case ModelSawLabels(labels, error, expected):
            other = {"votes": "reviewers copied its answer", "truths": "it is very underconfident"}[labels]
            return (
                f"The model may have been trained on these {labels}: it departs from only {percent(error)} of them, "
                f"where its own scores expect {percent(expected)}. Unless {other}, it will do worse on new items than "
                "here, and reviews are worth more than they seem. Use the scores that the items had before they were "
                "labelled, or items that came after the training."
            )
        case LogChanges():
            return _change(caution)
        case checks.SeveralVersions(versions):
            return (
                f"The scores come from several versions of the model, {listing(versions, 6)}, and the figures mix "
                "them. Keep the rows of the current one, or compare them with --by model_version. Given a column of "
                "dates with --time, plan finds the current one."
            )
    raise TypeError(f"{type(caution).__name__} has no wording.")


def _selection(found: SelectedTruth) -> str:
    opening = f"The {found.n_truths:,} truths are not a sample of the items"
    match found:
        case ClassLeftOut(_, name, n_named, answer_share):
            return (
                f"{opening}: {f'only {n_named:,}' if n_named else 'none'} of them say{'s' * (n_named < 2)} "
                f"{quote(name)}, which is the model's answer for {share(answer_share)} of the log, as when only "
                "confirmed cases are recorded."
            )
        case OnlyMistakes(_, error, expected):
            return (
                f"{opening}: the model is wrong on {share(error)} of them where its scores expect {share(expected)}, "
                "and wrong answers seem to be why they were checked, as with appeals."
            )
        case OnlyDisagreements(_, agreeing_share):
            return (
                f"{opening}: they are of items on which a vote went against the model, though on "
                f"{share(agreeing_share)} of the reviewed items none did. Mistakes that both make cannot show."
            )
    raise TypeError(f"{type(found).__name__} has no wording.")


def _swapped(source: str, pairs: list[tuple[str, str]]) -> str:
    standard, given = {
        "votes": ("the truth is", "most votes say"),
        "scores": ("the truth is", "the model mostly says"),
        "truth": ("the truth is", "the model and the votes both mostly say"),
        "votes or scores": ("the model is sure of", "most votes say"),
    }[source]
    cases = "; ".join(f"where {standard} {quote(one)}, {given} {quote(other)}" for one, other in pairs[:_MOST_NAMED])
    return (
        f"Labels seem to be swapped in the {source}: {cases}{'; and so on' * (len(pairs) > _MOST_NAMED)}. Check how "
        "the classes were coded. The figures take the labels as they stand, and a policy made from them would go "
        "wrong once the coding is put right."
    )


def _wrong_reviewers(found: WrongReviewers) -> str:
    each = zip(found.names[:_MOST_NAMED], found.accuracies, found.n_votes, strict=False)
    named = [f"{quote(name)} in {share(accuracy)} of {counted(n, 'vote')}" for name, accuracy, n in each]
    named += [f"{len(found.names) - _MOST_NAMED:,} more"] * (len(found.names) > _MOST_NAMED)
    who = "A reviewer" if len(found.names) == 1 else "Some reviewers"
    verb = "matches" if len(found.names) == 1 else "match"
    standard = "the truth" if found.by_truth else "the model's confident answers"
    return (
        f"{who} {verb} {standard} hardly ever, or less often than a guess would: {joined(named)}. They may have the "
        "labels swapped, or misread the task. Check their work, and correct or drop those votes."
    )


def _change(found: LogChanges) -> str:
    place = {"time": f"on {found.place}", "id": f"at the id {quote(found.place)}", "row": f"at {found.place}"}
    rate = {
        "model": "the model's wrong answers go",
        "class": f"the share of items that are really {quote(found.name)} goes",
        "reviewers": "the reviewers' wrong answers go",
        "confidence": "the model's less confident answers go",
    }[found.subject]
    remedy = (
        "Keep only the later items, or find out what changed for the reviewers."
        if found.subject == "reviewers"
        else "If the model was replaced, add a column model_version and plan with --time; otherwise keep only the "
        "later items."
    )
    unsure = " If this order is not that of time but of kinds of item, name those with --features."
    change = f"{rate} from {percent(found.before)} to {percent(found.after)}"
    if found.subject != "confidence":
        # The test is of the rate less what the scores foretell, so the rate itself may have stood still.
        is_level = abs(found.after - found.before) < _LEVEL
        change += ", where the scores foretell a clear change" if is_level else ", and the scores do not explain it"
    return (
        f"The log changes midway, {place[found.order]}, after {share(found.share_before)} of the items: {change}. The "
        f"figures mix the two parts and may suit neither. {remedy}{unsure * (found.order != 'time')}"
    )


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
