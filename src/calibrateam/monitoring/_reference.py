"""Learning from the reference: a recalibration, and the residuals that it leaves out of sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._base.arrays import MISSING, Bools, Floats, Ints
from ..data import MAX_LEVELS, Feature, ReviewLog, find_column, hashed, learn_features, missing_role
from ..evaluation._inputs import design_of, observations_of
from ..evaluation._replay import replay
from ..policy._format import PolicyFile
from ..policy._step import without_reviews
from ..stats._folds import assign_folds
from ..stats._softmax import take
from ..teaming._costs import Costs
from ..teaming._design import Design, Observations
from ..teaming._fitting import INNER_FOLDS, fit_scorer
from ..teaming._prior import Scorer
from ._forecasts import ASKED, ONE_VOTE, SEVERAL_VOTES, STAGES, ItemForecasts, Pending, of_model, of_team
from ._outcomes import item_blocks
from ._reweighting import ReferenceItems, Reweighting
from ._shift import CellGrid, ReferenceCells
from ._tally import Monitor

FEWEST_CLUSTERS = 10


@dataclass(frozen=True)
class FittedReference:
    """What is kept of the reference for drawing conclusions."""

    name: str
    n_items: int
    n_truths: int
    has_truth_prob: bool
    versions: tuple[str, ...]
    """Of the model, as it names them."""
    recalibration: str | None
    """None under a policy."""
    reweighting: Reweighting
    cells: ReferenceCells
    by_stage: Floats
    """How many items it has at each stage of review."""
    notes: list[str]
    """The reader's."""


@dataclass(frozen=True)
class _ObservedBlock:
    """A block of the reference as it would have looked before its truth was known, and the answers that it got."""

    block: ItemForecasts
    final: Ints
    weights: Floats
    """0 for an item that cannot be scored."""
    earlier: ItemForecasts | None = None
    """Where the first blocks have these items too: how they looked there."""

    @property
    def stage(self) -> Ints:
        return np.where(self.block.asked > 0, ASKED, self.block.stage)


def fit_reference(
    monitor: Monitor, log: ReviewLog, features: Sequence[str], seed: int
) -> tuple[Monitor, FittedReference]:
    """The monitor, now with its recalibration and grid, and what is kept of the reference."""
    known, observations, notes = log.truth != MISSING, observations_of(log), list[str]()
    _check(log, known)
    design = design_of(log, observations)[0]
    weights = known / np.where(known, design.truth_prob, 1)
    weights /= weights[known].mean()
    scorer, method = None, None
    if monitor.policy is None:
        scorer, method, observed = _model_blocks(log, observations, weights, monitor.deciding_costs, seed)
    else:
        observed = list(_team_blocks(monitor.policy, monitor.pending, log, design, weights, seed))

    used = np.concatenate([each.weights > 0 for each in observed])
    if not used.any():
        raise missing_role(log, "human", "both a truth and a vote, though the policy asks about all of them")
    stage = np.concatenate([each.stage for each in observed])[used]
    confidence, action = (
        np.concatenate([getattr(each.block, name) for each in observed])[used] for name in ("confidence", "action")
    )
    by_stage = [confidence[stage == number] for number in STAGES[: 1 if monitor.policy is None else None]]
    columns = log.vocabulary.features if monitor.policy is None else learn_features(log.items, features, notes)
    groups = _groups(log, monitor.chunking.by)
    grid = CellGrid.learn(log, np.flatnonzero(known), by_stage, action, len(monitor.actions), columns, groups)

    placed, counts = grid.placed(log), np.array([len(each) for each in by_stage], np.float64)
    blocks = [_reference_items(each, log, grid, placed) for each in observed if each.weights.any()]
    reference = FittedReference(
        name=log.items.table.name,
        n_items=len(log),
        n_truths=int(known.sum()),
        has_truth_prob=log.truth_prob is not None,
        versions=log.model_versions,
        recalibration=method,
        reweighting=Reweighting(blocks, monitor.costs, grid.ridge(counts)),
        cells=ReferenceCells.of(grid, log, placed, known | (design.truth_prob > 0)),
        by_stage=counts,
        notes=[*log.notes, *notes],
    )
    ids = hashed(log.items.names(np.flatnonzero(known)))
    seen = None if log.items.column is None else (np.sort(ids), log.probs.max(axis=1)[known][np.argsort(ids)])
    return replace(monitor, scorer=scorer, grid=grid, reference_ids=seen), reference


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


def _model_blocks(
    log: ReviewLog, observations: Observations, weights: Floats, costs: Costs, seed: int
) -> tuple[Scorer, str, list[_ObservedBlock]]:
    known = weights > 0
    taught = observations[known]
    folds = assign_folds(taught.clusters, INNER_FOLDS, seed)
    fit = fit_scorer(taught.inputs, taught.categorical, taught.y, weights[known], folds, taught.clusters, seed)
    place, observed = np.maximum(np.cumsum(known) - 1, 0), []
    for rows in item_blocks(*log.probs.shape):
        block = of_model(rows, log, take(fit.held_out, place[rows]), costs)
        observed.append(_ObservedBlock(block, block.action, weights[rows]))
    return fit.scorer, fit.method, observed


def _team_blocks(
    policy: PolicyFile, pending: Pending, log: ReviewLog, design: Design, weights: Floats, seed: int
) -> Iterator[_ObservedBlock]:
    """The reference at each stage that new items can be at: without its votes, with one review, and with them all.

    Once reviewing has begun, any item may have gone without, even one that the policy asks about.
    """
    rng = np.random.default_rng(seed)
    once = _with_one_review(log, rng)
    run = replay(policy, once, replace(design, n_abstentions=once.ballots.abstentions.counts(len(log))))
    outcomes = run.outcomes(log.reviewed, design.review_prob)
    final, if_reviewed = np.zeros(len(log), np.int64), np.zeros(len(log))
    final[outcomes.item], if_reviewed[outcomes.item] = outcomes.action, outcomes.weight * log.reviewed[outcomes.item]
    if if_reviewed.any():
        if_reviewed /= if_reviewed[if_reviewed > 0].mean()

    bare = without_reviews(log)
    unvoted = list(of_team(policy, bare, "none" if pending == "none" else "planned", rng.random(len(log))))
    for block in unvoted:
        at, asked = block.rows, block.asked > 0
        action = np.where(asked, final[at], block.action)
        yield _ObservedBlock(block, action, np.where(asked, if_reviewed[at], weights[at]))
    if pending == "listed":
        for block, earlier in zip(of_team(policy, bare, "none"), unvoted, strict=True):
            yield _ObservedBlock(block, block.action, weights[block.rows] * earlier.asked, earlier)
    for version, n_votes, stage in ((once, 1, ONE_VOTE), (log, 2, SEVERAL_VOTES)):
        if version.votes.counts(len(log)).max() >= n_votes:
            for block, earlier in zip(of_team(policy, version, "none"), unvoted, strict=True):
                yield _ObservedBlock(block, block.action, if_reviewed[block.rows] * (block.stage == stage), earlier)


def _with_one_review(log: ReviewLog, rng: np.random.Generator) -> ReviewLog:
    """Each reviewed item keeps one of its votes and abstentions, drawn at random."""
    votes, abstentions = log.votes, log.ballots.abstentions
    items = np.concatenate([votes.item, abstentions.item])
    order, drawn = rng.permutation(len(items)), np.zeros(len(items), bool)
    drawn[order[np.unique(items[order], return_index=True)[1]]] = True
    ballots = replace(log.ballots, votes=votes[drawn[: len(votes)]], abstentions=abstentions[drawn[len(votes) :]])
    return replace(log, ballots=ballots)


def _reference_items(observed: _ObservedBlock, log: ReviewLog, grid: CellGrid, placed: Ints) -> ReferenceItems:
    block, kept = observed.block, observed.weights > 0
    cells = grid.cells(block, placed, asked=False)
    if block.asked.any():
        cells = np.where(block.asked[:, None] > 0, grid.cells(block, placed, asked=True), cells)
    items = block.rows.start + np.flatnonzero(kept)
    truth, stake, clusters = log.truth[items], log.stake[items], log.clusters[items]
    weights, final = observed.weights[kept], observed.final[kept]
    scored = ReferenceItems(block.forecast[kept], truth, final, stake, weights, cells[kept, :-2], clusters)
    if (earlier := observed.earlier) is None:
        return scored
    return replace(scored, earlier=(weights * earlier.asked[kept], grid.cells(earlier, placed, asked=True)[kept, :-2]))
