"""The model without its reviewers: fitting its recalibration, and trying that out of sample."""

from dataclasses import dataclass, replace

import numpy as np

from ..._base.arrays import MISSING, Bools, Floats, Ints
from ..._base.progress import steps
from ...evaluation._validation import OUTER_FOLDS, outer_folds
from ...teaming._learning import History, fit_team
from ...teaming._sampling import FEWEST_TRUTHS, Circumstances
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


def fit_solo(history: History, about: Circumstances, seed: int) -> Solo:
    known, folds = history.y != MISSING, outer_folds(history, seed)
    if known.sum() < min(FEWEST_TRUTHS, len(known) / 2) or len(np.unique(history.clusters[known])) < OUTER_FOLDS:
        team = _trusting(history)
        return Solo(team, "none", folds, history.raw, history.seen_by(team).probs, np.zeros(len(known)))

    recalibrated, probs = np.empty(history.raw.shape, order="F"), np.empty(history.raw.shape, order="F")
    for fold in steps("Cross-validating", np.unique(folds).tolist()):
        held_out, train = folds == fold, known & (folds != fold)
        team = teach(history, about, train, train, seed).team
        recalibrated[held_out] = team.scorer.recalibrations[0].transform(np.asfortranarray(history.raw[held_out]))
        probs[held_out] = history[held_out].seen_by(team).probs
    [fit] = (teach(history, about, known, known, seed) for _ in steps("Fitting the policy", [0]))
    return Solo(fit.team, fit.recalibration_method, folds, recalibrated, probs, about.truth_prob)


def _trusting(history: History) -> Team:
    """A team that leaves the scores as they are. One item without a vote leaves its model of reviewers at the prior."""
    first: Bools = np.arange(len(history)) == 0
    bare = replace(history[first], y=np.zeros(1, np.int64), features=None, others=())
    return fit_team(bare, 0).team.model_copy(update={"scorer": Scorer.unchanged(1 + len(history.others))})
