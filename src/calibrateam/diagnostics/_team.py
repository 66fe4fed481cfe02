"""Why a team falls short: the questions of "Human-AI Teaming Through the Lens of Calibration", put to a log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._base.arrays import MISSING, Ints
from .._base.progress import steps
from ..data import ReviewLog
from ..evaluation._groupings import Grouping, feature_grouping
from ..evaluation._replay import HeldOut, replay
from ..evaluation._validation import Validation
from ..policy._format import PolicyFile
from ..stats._folds import assign_folds
from ..stats._sampling import subsample
from ..teaming._design import Design, Observations
from ..teaming._fitting import fit_to_log
from ._delegation import DelegationCheck, Expectations
from ._merging import double_counting, partition_gaps, temperature_sweep, vote_worth
from ._trials import TeamFinding, few_each, trials_of

FEWEST_CLUSTERS = 50
"""With fewer independent items that have both a vote and a truth, nothing is diagnosed."""

_MOST_VOTES, _MOST_IN_A_PLAN = 60_000, 15_000
N_TEAMS = 3
_MOST_ITEMS, _MOST_CELLS, _ALWAYS_FITTED = 20_000, 400_000, 4_000


@dataclass(frozen=True)
class CrossFit:
    """A log's items, in batches whose teams were not fitted on them."""

    log: ReviewLog
    batches: Sequence[HeldOut]
    items: Ints
    """The log's row behind each item of the batches."""


def is_diagnosable(log: ReviewLog) -> bool:
    usable = (log.truth != MISSING) & (log.votes.counts(len(log)) > 0)
    return len(np.unique(log.clusters[usable])) >= FEWEST_CLUSTERS


def findings_that_matter(log: ReviewLog, validation: Validation, seed: int) -> list[TeamFinding]:
    """The faults that a plan's own held-out batches show. No team is fitted."""
    if not is_diagnosable(log):
        return []
    trials = trials_of(validation.held_out, validation.items, _MOST_IN_A_PLAN, seed)
    values = () if log.features is None else log.features[trials.item].T
    features = [feature_grouping(*pair) for pair in zip(log.vocabulary.features, values, strict=True)]
    used = {feature.name for feature in features}
    delegation = DelegationCheck(
        trials, np.arange(len(trials)), Expectations.of_votes(trials), log.classes, features, [], seed
    )
    found = [
        vote_worth(trials),
        *partition_gaps(trials, [], used, seed),
        double_counting(trials, log.form),
        delegation.regret(used, always_in_full=False),
    ]
    return [finding for finding in found if finding.matters]


def diagnose(
    held: CrossFit, visible: list[Grouping], hidden: list[Grouping], used: set[str], seed: int
) -> list[TeamFinding]:
    """Every question that the log can answer. `used` names the columns that the team already takes as features."""
    trials = trials_of(held.batches, held.items, _MOST_VOTES, seed)
    expected = Expectations.of_batches(held.batches, held.items)
    delegation = DelegationCheck(trials, trials.item, expected, held.log.classes, visible, hidden, seed)
    return [
        vote_worth(trials),
        *partition_gaps(trials, [*hidden, *visible], used, seed),
        double_counting(trials, held.log.form, temperature_sweep(trials, seed)),
        delegation.regret(used),
        *([delegation.hidden_cost(held.log)] if hidden else []),
    ]


# The team that an audit diagnoses: a deployed policy's, or one fitted for the purpose.


def deployed_team(policy: PolicyFile, log: ReviewLog, design: Design) -> CrossFit:
    return CrossFit(log, [replay(policy, log, design).held], np.arange(len(log)))


def fitted_team(log: ReviewLog, observations: Observations, design: Design, seed: int) -> CrossFit | None:
    """A team that sees only the scores and the votes, so that the diagnoses can say which columns it lacks.

    None where the items with a vote and a truth cannot be split.
    """
    observations = replace(observations, features=None, categorical=())
    known, voted = observations.y != MISSING, observations.votes.counts(len(log)) > 0
    holds_trial = (np.bincount(observations.clusters, known & voted) > 0)[observations.clusters]
    if len(np.unique(observations.clusters[holds_trial])) < N_TEAMS:
        return None
    folds = np.zeros(len(log), np.int64)
    for kind in (holds_trial, ~holds_trial):
        folds[kind] = assign_folds(observations.clusters[kind], N_TEAMS, seed + 1)

    most, batches = int(np.clip(_MOST_CELLS // len(log.classes), _ALWAYS_FITTED, _MOST_ITEMS)), []
    for fold in steps("Fitting a team", range(N_TEAMS)):
        held = folds == fold
        pool = subsample(~held & known & voted, most, seed)
        pool = pool | subsample(~held & known & ~voted, max(most - int(pool.sum()), most // 2), seed)
        training = observations[pool]
        training = replace(training, votes=training.votes[few_each(training.votes, 2 * most, seed)])
        everything = np.ones(len(training), bool)
        team = fit_to_log(training, design[pool], everything, everything, seed).team
        prior = observations[held].prior_under(team)
        batches.append(HeldOut(team, prior, observations.y[held], observations.votes.on(held), design[held]))
    return CrossFit(log, batches, np.argsort(folds, kind="stable"))
