"""The team that an audit diagnoses: a deployed policy's, or one fitted for the purpose."""

from dataclasses import replace

import numpy as np

from ..._base.arrays import MISSING
from ..._base.progress import steps
from ...data import ReviewLog
from ...diagnostics._judged import few_each
from ...evaluation._tallies import HeldOut
from ...policy._format import PolicyFile
from ...stats._folds import assign_folds
from ...teaming._learning import Observations
from ...teaming._sampling import Design
from ...teaming._teaching import teach, thinned
from ..diagnostics._diagnostics import CrossFit
from ..policy._decide import view_of

N_TEAMS = 3
_MOST_ITEMS, _MOST_CELLS, _ALWAYS_FITTED = 20_000, 400_000, 4_000


def deployed_team(policy: PolicyFile, log: ReviewLog, design: Design) -> CrossFit:
    view = view_of(policy, log, slice(0, len(log)))
    return CrossFit(log, [HeldOut(policy.team, view, log.truth, log.votes, design)], np.arange(len(log)))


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
        pool = thinned(~held & known & voted, most, seed)
        pool = pool | thinned(~held & known & ~voted, max(most - int(pool.sum()), most // 2), seed)
        lessons = observations[pool]
        lessons = replace(lessons, votes=lessons.votes[few_each(lessons.votes, 2 * most, seed)])
        everything = np.ones(len(lessons), bool)
        team = teach(lessons, design[pool], everything, everything, seed).team
        batches.append(
            HeldOut(
                team, observations[held].seen_by(team), observations.y[held], observations.votes.on(held), design[held]
            )
        )
    return CrossFit(log, batches, np.argsort(folds, kind="stable"))
