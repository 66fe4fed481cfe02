"""Learning from the reference: a recalibration, and the residuals that it leaves out of sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._base.arrays import MISSING, Bools, Floats, Ints
from ..._base.words import counted
from ...data import MAX_LEVELS, Feature, ReviewLog, find_column, hashed, learn_features, missing_role
from ...evaluation._inputs import design_of, observations_of
from ...monitoring._outlook import spans
from ...monitoring._reweighting import Evidence, Trial
from ...policy._format import PolicyFile
from ...stats._folds import assign_folds
from ...stats._softmax import take
from ...teaming._costs import Costs
from ...teaming._learning import INNER_FOLDS, Observations
from ...teaming._scoring import Scorer, fit_scorer
from ..policy._decide import answer
from ._grid import Grid, describe
from ._prospects import ASKED, ONE_VOTE, SEVERAL_VOTES, STAGES, Prospect, of_model, of_team
from ._tally import Estimator

FEWEST_CLUSTERS = 10


@dataclass(frozen=True)
class Reference:
    """What only the last step needs of the reference."""

    name: str
    n_truths: int
    recalibration: str | None
    """None under a policy."""
    evidence: Evidence
    by_stage: Floats
    """How many items it has at each stage of review."""
    usual: Floats
    """Its items in each cell of the grid."""
    usual_size: float
    """How many independent items those are worth."""
    rare: list[float]
    """For each feature, the share of items that are alone in their level."""
    notes: list[str]


@dataclass(frozen=True)
class _Replay:
    """A block of the reference as it would have looked before its truth was known, and the answers that it got."""

    prospect: Prospect
    final: Ints
    weights: Floats
    """0 for an item that cannot be scored."""
    earlier: Prospect | None = None
    """For items with votes: how they looked without."""

    @property
    def stage(self) -> Ints:
        return np.where(self.prospect.asked > 0, ASKED, self.prospect.stage)


def learn(estimator: Estimator, log: ReviewLog, features: Sequence[str], seed: int) -> tuple[Estimator, Reference]:
    """The estimator, now with its recalibration and grid, and the evidence against which it is judged."""
    known, observations, notes = log.truth != MISSING, observations_of(log), list[str]()
    _check(log, known)
    design = design_of(log, observations)[0]
    weights = known / np.where(known, design.truth_prob, 1)
    weights /= weights[known].mean()
    scorer, method = None, None
    if estimator.policy is None:
        scorer, method, replays = _model_replays(log, observations, weights, estimator.costs, seed)
    else:
        replays = list(_team_replays(estimator.policy, log, weights, design.review_prob, seed))

    used = np.concatenate([replay.weights > 0 for replay in replays])
    if not used.any():
        raise missing_role(log, "human", "both a truth and a vote, though the policy asks about all of them")
    stage = np.concatenate([replay.stage for replay in replays])[used]
    sureness, action = (
        np.concatenate([getattr(r.prospect, name) for r in replays])[used] for name in ("sureness", "action")
    )
    by_stage = [sureness[stage == number] for number in STAGES[: 1 if estimator.policy is None else None]]
    columns = log.vocabulary.features if estimator.policy is None else learn_features(log.items, features, notes)
    groups = _groups(log, estimator.chunking.by)
    grid = Grid.learn(log, np.flatnonzero(known), by_stage, action, len(estimator.actions), columns, groups)

    placed, counts = grid.placed(log), np.array([len(each) for each in by_stage], np.float64)
    trials = [_trial(replay, log, grid, placed) for replay in replays if replay.weights.any()]
    covered = known | (design.truth_prob > 0)
    sizes = np.bincount(log.clusters[covered]).astype(np.float64)
    if not known.all():
        chosen = "its column truth_prob" if log.truth_prob is not None else "how often items like them have one"
        notes.append(f"Of {counted(len(log), 'item')}, {known.sum():,} have a truth. They were weighted by {chosen}.")
    reference = Reference(
        name=log.items.table.name,
        n_truths=int(known.sum()),
        recalibration=method,
        evidence=Evidence(trials, estimator.costs, grid.ridge(counts)),
        by_stage=counts,
        usual=np.bincount(placed[covered].ravel(), minlength=grid.size).astype(np.float64),
        usual_size=float(sizes.sum() ** 2 / (sizes @ sizes)),
        rare=[
            _rare(values[covered]) * (c.levels is not None)
            for c, values in zip(columns, describe(log, columns), strict=True)
        ],
        notes=[*log.notes, *notes],
    )
    ids = hashed(log.items.names(np.flatnonzero(known)))
    seen = None if log.items.column is None else (np.sort(ids), log.probs.max(axis=1)[known][np.argsort(ids)])
    return replace(estimator, scorer=scorer, grid=grid, seen=seen), reference


def _check(log: ReviewLog, known: Bools) -> None:
    if not known.any():
        raise missing_role(log, "truth", "a true class")
    if (count := len(np.unique(log.clusters[known]))) < FEWEST_CLUSTERS:
        units = "items" if log.clusters.max() + 1 == len(log) else "clusters"
        raise log.items.table.error(
            f"only {count} {units} have a truth, and a reference needs {FEWEST_CLUSTERS} or more. Label more, or "
            "leave out --reference to take the scores as calibrated."
        )


def _groups(log: ReviewLog, names: Sequence[str]) -> list[Feature]:
    groups = []
    for name in names:
        if column := find_column(log.items.table, name):
            levels, codes = log.items.levels(column)
            commonest = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(levels)), kind="stable")
            groups.append(Feature(name=name, levels=tuple(levels[code] for code in commonest[:MAX_LEVELS])))
    return groups


def _rare(values: Floats) -> float:
    return float((np.unique(values, return_counts=True)[1] == 1).sum() / len(values))


def _model_replays(
    log: ReviewLog, observations: Observations, weights: Floats, costs: Costs, seed: int
) -> tuple[Scorer, str, list[_Replay]]:
    known = weights > 0
    taught = observations[known]
    folds = assign_folds(taught.clusters, INNER_FOLDS, seed)
    fit = fit_scorer(taught.inputs, taught.categorical, taught.y, weights[known], folds, taught.clusters, seed)
    place, replays = np.maximum(np.cumsum(known) - 1, 0), []
    for rows in spans(*log.probs.shape):
        prospect = of_model(rows, log, take(fit.held_out, place[rows]), costs)
        replays.append(_Replay(prospect, prospect.action, weights[rows]))
    return fit.scorer, fit.method, replays


def _team_replays(
    policy: PolicyFile, log: ReviewLog, weights: Floats, review_prob: Floats, seed: int
) -> Iterator[_Replay]:
    """Run the policy on the reference without its votes, with one review of each item, and with all of them."""
    rng, votes, abstentions = np.random.default_rng(seed), log.votes, log.ballots.abstentions
    looks = np.concatenate([votes.item, abstentions.item])
    order, drawn = rng.permutation(len(looks)), np.zeros(len(looks), bool)
    drawn[order[np.unique(looks[order], return_index=True)[1]]] = True
    bare, once = (
        replace(
            log,
            ballots=replace(log.ballots, votes=votes[kept[: len(votes)]], abstentions=abstentions[kept[len(votes) :]]),
        )
        for kept in (np.zeros_like(drawn), drawn)
    )
    reviewed = weights * log.reviewed / np.maximum(review_prob, 1e-9)
    if reviewed.any():
        reviewed /= reviewed[reviewed > 0].mean()
    final = answer(policy, once).action
    unvoted = list(of_team(policy, bare, rng.random(len(log))))
    for prospect in unvoted:
        at, asked = prospect.rows, prospect.asked > 0
        yield _Replay(prospect, np.where(asked, final[at], prospect.action), np.where(asked, reviewed[at], weights[at]))
    for version, n_votes, stage in ((once, 1, ONE_VOTE), (log, 2, SEVERAL_VOTES)):
        if version.votes.counts(len(log)).max() >= n_votes:
            for prospect, earlier in zip(of_team(policy, version, np.ones(len(log))), unvoted, strict=True):
                yield _Replay(prospect, prospect.action, reviewed[prospect.rows] * (prospect.stage == stage), earlier)


def _trial(replay: _Replay, log: ReviewLog, grid: Grid, placed: Ints) -> Trial:
    prospect, kept = replay.prospect, replay.weights > 0
    cells = grid.cells(prospect, placed, asked=False)
    if prospect.asked.any():
        cells = np.where(prospect.asked[:, None] > 0, grid.cells(prospect, placed, asked=True), cells)
    items = prospect.rows.start + np.flatnonzero(kept)
    truth, stake, clusters = log.truth[items], log.stake[items], log.clusters[items]
    weights, final = replay.weights[kept], replay.final[kept]
    trial = Trial(prospect.outlook[kept], truth, final, stake, weights, cells[kept, :-2], clusters)
    if (earlier := replay.earlier) is None:
        return trial
    twins = weights * earlier.asked[kept], grid.cells(earlier, placed, asked=True)[kept, :-2]
    return replace(trial, twins=twins)
