"""A policy's answer to each item, and what a review of it would gain."""

from dataclasses import dataclass, replace

import numpy as np

from ..._base.arrays import Bools, Floats, Ints
from ..._base.errors import InputError, listing, quote
from ..._base.threads import for_each
from ...data import ReviewLog, Table, Vocabulary, VoteColumns, Wanted, find_column, own_stem, read_log
from ...policy._budget import settle
from ...policy._format import PolicyFile
from ...policy._strategies import GAIN_RANKED, VOTE_STANDS, plurality, priority, unaided_action
from ...stats._softmax import Precision, blocks, take
from ...teaming._kinds import outside, traits_of
from ...teaming._scoring import Inputs
from ...teaming._team import opinion_shares
from ...teaming._value import further_gain
from ...teaming._view import Prior


@dataclass(frozen=True)
class Answers:
    """A policy's view of each item, before any budget."""

    probs: Floats
    action: Ints
    confidence: Floats
    priority: Floats
    """0 for an item that may not be reviewed again."""
    reviewed: Bools


def wanted_by(policy: PolicyFile, wanted: Wanted) -> Wanted:
    """What the policy's own log was read with, and the caller's wishes on top."""
    return replace(
        wanted,
        columns=policy.columns | dict(wanted.columns),
        features=[feature.name for feature in policy.features],
        stake=wanted.stake or policy.stake,
        models=policy.models,
        abstentions=tuple(dict.fromkeys([*policy.abstentions, *wanted.abstentions])),
        lenient=policy.columns.keys() - wanted.columns.keys(),
    )


def read_for(policy: PolicyFile, table: Table, wanted: Wanted, *, deciding: bool) -> ReviewLog:
    """Read a table the way the policy's own log was read. For `deciding`, keep its order and leave its truth."""
    wanted, known = wanted_by(policy, wanted), Vocabulary(policy.classes, policy.reviewers, policy.features)
    if is_bare_output(table, wanted) and not policy.team.scorer.is_identity:
        raise table.error(
            "this looks like the output of apply, whose p_ columns are already recalibrated and would be so twice. "
            "Add the votes to the original items instead, or drop the column priority if these are the model's scores."
        )
    log = read_log(table, wanted, known, in_input_order=deciding, with_truth=not deciding)
    if log.form != policy.scores:
        planned = ["prediction", "confidence"] if policy.scores == "top" else [f"p_{c}" for c in policy.classes]
        raise table.error(
            f"the scores have another form than the policy was planned on. Give the columns {listing(planned)}."
        )
    if policy.guarantee is not None:
        _check_certified_columns(policy, table, wanted)
    return log


def _check_certified_columns(policy: PolicyFile, table: Table, wanted: Wanted) -> None:
    """A guarantee is for votes that are merged with all that the log said of them."""
    found = VoteColumns.find(wanted.layout(table))
    if policy.strategy in VOTE_STANDS or not (found.labels or found.counts):
        return
    lacking = ["reviewer"] * (len(policy.reviewers) > 1 and not any(who for _, who in found.labels))
    lacking += ["human_confidence"] * (policy.team.candour is not None and not found.stated)
    if lacking:
        raise table.error(
            f"this policy's guarantee holds for votes that come with {listing(lacking)}, as those of its log did. "
            "Add that beside the votes, or plan again on a log without it."
        )


def is_bare_output(table: Table, wanted: Wanted) -> bool:
    """Whether the table's only scores are the ones that `apply` wrote."""
    if not all(find_column(table, name) for name in ("action", "label", "confidence", "priority")):
        return False
    layout = wanted.layout(table)
    return not own_stem(layout) and all(f"p_{name}" == column for name, column in layout.family("p_").items())


def view_of(policy: PolicyFile, log: ReviewLog, rows: slice | Ints, precision: Precision = np.float64) -> Prior:
    inputs = Inputs(log.probs, log.features, log.other_probs)[rows]
    return policy.team.view(inputs.raw, inputs.features, inputs.others, precision)


def reached(policy: PolicyFile, log: ReviewLog, rows: slice | Ints) -> Bools | bool:
    """False for the kinds of item on which the policy knows nothing of the reviewers, and so expects no gain."""
    if not policy.unreached or policy.strategy not in GAIN_RANKED:
        return True
    raw = log.probs[rows] if isinstance(rows, slice) else take(log.probs, rows)
    features = None if log.features is None else log.features[rows]
    return outside(policy.unreached, traits_of(raw, log.stake[rows], features))


def first_priority(policy: PolicyFile, log: ReviewLog) -> Floats:
    """Each item's priority before anybody has voted."""
    ranks = np.empty(len(log))
    for rows in blocks(*log.probs.shape):
        gains = priority(policy.strategy, policy.team, view_of(policy, log, rows), policy.costs, log.stake[rows])
        ranks[rows] = gains * reached(policy, log, rows)
    return ranks


def check_max_reviews(policy: PolicyFile, max_reviews: int) -> None:
    if max_reviews > 1 and policy.strategy in VOTE_STANDS:
        raise InputError(
            f"Under this policy's strategy, {quote(policy.strategy)}, the first vote stands, so a second opinion has "
            "no value to weigh. Plan again with --strategy consult, on a log with votes, or leave out --max-reviews."
        )


def n_reviews(log: ReviewLog) -> Floats:
    """How many people have looked at each item."""
    looks = (np.bincount(each.item, opinion_shares(each), len(log)) for each in (log.votes, log.ballots.abstentions))
    return np.round(np.asarray(sum(looks)))


def answer(policy: PolicyFile, log: ReviewLog, max_reviews: int = 1) -> Answers:
    """Each item's best answer so far, and what its next review would gain."""
    team, costs, strategy, reviewed = policy.team, policy.costs, policy.strategy, log.reviewed
    may_ask = ~reviewed if max_reviews == 1 else n_reviews(log) < max_reviews
    probs, action, gain = np.empty(log.probs.shape, order="F"), np.empty(len(log), np.int64), np.zeros(len(log))
    confidence = np.empty(len(log))

    def fill(block: slice) -> None:
        votes = log.votes.on(block)
        voted = votes.counts(block.stop - block.start) > 0
        if voted.any():
            rows, cast = _within(block, voted), votes if voted.all() else votes.on(voted)
            # Priorities must equal stored cutoffs on any machine. A merged answer need not, so it can be quicker.
            probs[rows] = after = team.after_votes(view_of(policy, log, rows, np.float32), cast)
            action[rows] = costs.answer[plurality(cast, after)] if strategy in VOTE_STANDS else costs.best(after)
            confidence[rows] = costs.confidence(after, action[rows])
        if not voted.all():
            view = view_of(policy, log, rows := _within(block, ~voted))
            probs[rows], action[rows] = view.probs, unaided_action(strategy, view, costs)
            confidence[rows] = costs.confidence(view.probs, action[rows])
            gain[rows] = priority(strategy, team, view, costs, log.stake[rows])
        if (again := voted & may_ask[block]).any():
            view = view_of(policy, log, rows := _within(block, again))
            value = further_gain(team, view, costs, votes.on(again))
            gain[rows] = settle(value * team.answer_rate * log.stake[rows])
        if not voted.all() or again.any():
            # Adding 0 turns a negative zero into a plain one.
            gain[block] = gain[block] * (may_ask[block] & reached(policy, log, block)) + 0.0

    for_each(list(blocks(*log.probs.shape)), fill)
    return Answers(probs, action, confidence, gain, reviewed)


def _within(block: slice, chosen: Bools) -> slice | Ints:
    return block if chosen.all() else block.start + np.flatnonzero(chosen)
