"""Where the model is stronger, and where the reviewers are."""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from ..._base.arrays import Ints
from ..._base.words import percent
from ...data import ReviewLog
from ...diagnostics._groupings import Grouping, feature_grouping, number_grouping
from ...evaluation._validation import Validation
from ...stats._bins import rows_by_code
from ...stats._intervals import Sample
from ..plan._summary import Breakdown, Strength

_MOST_GROUPS = 20
_MOST_CODES = 10


def strengths(log: ReviewLog, validation: Validation) -> list[Breakdown]:
    """Compare the two on the items for which both can be judged, by things that are known before a review."""
    trials = validation.trials
    model, human = trials.arms["model"].unaided.wrong, trials.arms["human"].reviewed.wrong
    judged = np.flatnonzero(trials.design.review_prob > 0)
    reviewed = log.reviewed[validation.items]
    groupings = list(_groupings(log, validation, judged))
    n_tests = sum(min(len(each.labels), _MOST_GROUPS) for each in groupings)

    def compare(name: str, at: Ints) -> Strength:
        sample, lead = Sample(trials.design.clusters[at]), human[at] - model[at]
        weights = 1 / np.where(trials.design.truth_prob[at] > 0, trials.design.truth_prob[at], 1)
        extra = [float(w @ w / w.sum()) - 1 for w in (weights, weights / trials.design.review_prob[at])]
        # A verdict is corrected for the number of groups; the intervals beside it are not.
        interval, freedom = sample.difference(lead, 1, extra[1]), max(sample.n_clusters - 1, 1)
        stretch = stdtrit(freedom, 1 - 0.025 / n_tests) / stdtrit(freedom, 0.975)
        clear = abs(interval.low + interval.high) > stretch * (interval.high - interval.low)
        return Strength(
            group=name,
            n_items=len(at),
            n_reviewed=int(reviewed[at].sum()),
            model_error=sample.mean(model[at], 0, 1, extra[0]).clipped(0, 1),
            human_error=sample.mean(human[at], 0, 1, extra[1]).clipped(0, 1),
            stronger="unclear" if not clear else "model" if interval.estimate > 0 else "human",
        )

    breakdowns = []
    for grouping in groupings:
        members = rows_by_code(grouping.codes, len(grouping.labels))
        filled = [index for index in np.argsort([-len(at) for at in members], kind="stable") if len(members[index])]
        groups = [compare(grouping.labels[index], judged[members[index]]) for index in sorted(filled[:_MOST_GROUPS])]
        breakdowns.append(Breakdown(by=grouping.name, groups=groups, n_left_out=len(filled) - len(groups)))
    return breakdowns


def _groupings(log: ReviewLog, validation: Validation, judged: Ints) -> Iterator[Grouping]:
    rows, costs = validation.items[judged], validation.trials.prices.costs
    yield number_grouping("the model's confidence", log.probs.max(axis=1)[rows], _MOST_CODES, percent)
    if costs.names_classes and costs.n_actions == costs.n_classes:
        answers = np.concatenate([costs.best(batch.view.probs) for batch in validation.batches])
        yield Grouping("the model's answer", log.classes, answers[judged])
    else:
        yield Grouping("the model's top class", log.classes, log.probs.argmax(axis=1)[rows])
    for feature, values in zip(log.vocabulary.features, () if log.features is None else log.features.T, strict=True):
        yield feature_grouping(feature, values[rows], _MOST_CODES)
