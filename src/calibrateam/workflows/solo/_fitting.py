"""The model without its reviewers: fitting its recalibration, and trying that out of sample."""

from dataclasses import dataclass, replace

import numpy as np

from ..._base.arrays import MISSING, Bools, Floats, Ints
from ..._base.progress import steps
from ...evaluation._validation import OUTER_FOLDS, outer_folds
from ...teaming._learning import Observations, fit_team
from ...teaming._sampling import FEWEST_TRUTHS, Design
from ...teaming._scoring import Scorer
from ...teaming._teaching import teach
from ...teaming._team import Team


@dataclass(frozen=True)
class Solo:
    """A team that knows nothing of reviewers, and each item's probabilities from a fit that did not see it."""

    team: Team
    method: str
    folds: Ints
    recalibrated: Floats
    """From the model's own scores."""
    probs: Floats
    """From the features and any further models too."""
    truth_prob: Floats
    """0 throughout where there are too few truths to use."""


def fit_solo(observations: Observations, design: Design, seed: int) -> Solo:
    known, folds = observations.y != MISSING, outer_folds(observations, seed)
    if known.sum() < min(FEWEST_TRUTHS, len(known) / 2) or len(np.unique(observations.clusters[known])) < OUTER_FOLDS:
        team = _trusting(observations)
        return Solo(team, "none", folds, observations.raw, observations.seen_by(team).probs, np.zeros(len(known)))

    recalibrated, probs = np.empty(observations.raw.shape, order="F"), np.empty(observations.raw.shape, order="F")
    for fold in steps("Cross-validating", np.unique(folds).tolist()):
        held_out, train = folds == fold, known & (folds != fold)
        team = teach(observations, design, train, train, seed).team
        recalibrated[held_out] = team.scorer.recalibrations[0].transform(np.asfortranarray(observations.raw[held_out]))
        probs[held_out] = observations[held_out].seen_by(team).probs
    [fit] = (teach(observations, design, known, known, seed) for _ in steps("Fitting the policy", [0]))
    return Solo(fit.team, fit.recalibration_method, folds, recalibrated, probs, design.truth_prob)


def _trusting(observations: Observations) -> Team:
    """A team that leaves the scores as they are. One item without a vote leaves its model of reviewers at the prior."""
    first: Bools = np.arange(len(observations)) == 0
    bare = replace(observations[first], y=np.zeros(1, np.int64), features=None, others=())
    return fit_team(bare, 0).team.model_copy(update={"scorer": Scorer.unchanged(1 + len(observations.others))})
