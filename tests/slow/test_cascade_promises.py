"""What a cascade's plan promises, over many simulated logs. benchmarks/cascades.py makes more runs."""

from functools import cache

import numpy as np
import pytest
from cascade_populations import KINDS, TERMS, draw, intervals_hold, long_run, request_of
from scipy.stats import binom

from calibrateam.evaluation._rates import RateLayout
from calibrateam.evaluation.cascade._certification import CascadeCertification, CertifyingSet, as_logged
from calibrateam.policy._guarantee import Promise

pytestmark = pytest.mark.slow


def test_the_intervals_cover_the_figures_of_the_saved_cascade():
    covered = np.array([intervals_hold(KINDS[run % len(KINDS)], 400, run) for run in range(40)])
    assert (~covered).sum(axis=0).max() <= binom.isf(0.01, len(covered), 0.05)


@pytest.mark.parametrize("kind", ["three votes", "dear sources on a part", "truths on a part"])
def test_a_cascade_that_just_breaks_a_bound_seldom_passes_its_test(kind):
    """A guarantee holds whatever was fitted, so one cascade is tested afresh on each log."""
    request = request_of(draw(kind, 1500, seed=1000), **TERMS, for_guarantee=True)
    certification = CascadeCertification(request, [])

    @cache
    def real(rule):
        return long_run(certification.cascade(rule), request.costs)

    rules = certification.sequence(Promise(max_error=0.05, min_recall={}, confidence=0.95))
    rule = next(rule for rule in rules if real(rule)["error"] > 0.025)
    cascade, error, misses = certification.cascade(rule), real(rule)["error"], 1 - real(rule)["recall"]
    passed, runs = np.zeros(3), 100
    for seed in range(runs):
        trials = as_logged(request_of(draw(kind, 1500, seed), **TERMS, for_guarantee=True))
        tested = CertifyingSet(trials, np.arange(1500), RateLayout(request.costs, [0])).test(cascade, request.costs)
        passed += [
            tested.units(rate).shows_below(bound, 0.05) for rate, bound in ((0, error), (1, misses), (0, 2 * error))
        ]
    assert passed[:2].max() <= binom.isf(0.005, runs, 0.05)
    assert passed[2] > 0.7 * runs
