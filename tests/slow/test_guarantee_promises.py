"""A guarantee holds whatever was fitted, so each scenario fits once and is certified afresh on 500 new logs.

benchmarks/guarantees.py fits afresh too.
"""

from functools import cache

import numpy as np
import pytest
from clinics import SCENARIOS
from scipy import stats

from calibrateam.evaluation._certification import CertifyingSet, places_of
from calibrateam.evaluation._inputs import observations_of
from calibrateam.evaluation._risk_tests import Units

pytestmark = pytest.mark.slow

RUNS = 500
MOST_BROKEN = stats.binom.ppf(0.995, RUNS, 0.05)


@pytest.mark.parametrize("name", [name for name in SCENARIOS if "budget" not in name])
def test_a_guarantee_at_95_percent_is_seldom_broken(name):
    scenario = SCENARIOS[name]
    certification = scenario.certification(RUNS)
    rules = certification.candidates.table(scenario.promise.bounds).sequence()
    breaks = cache(lambda rule: scenario.outcome(certification, rule)[0])
    # The procedure fails only by passing the first rule that truly breaks the promise, and every rule before it.
    first_bad = next(at for at, rule in enumerate(rules) if breaks(rule))
    broken = certified = 0
    for seed in range(RUNS):
        log = scenario.request(seed).log
        place, fitting = places_of(log, seed)
        test = CertifyingSet(certification.candidates, log, observations_of(log), ~fitting, place, seed)
        certified += test.passes(rules[0], scenario.promise)
        broken += all(test.passes(rule, scenario.promise) for rule in reversed(rules[: first_bad + 1]))
    assert certified > RUNS / 2
    assert broken <= MOST_BROKEN


@pytest.mark.parametrize("largest", [1, 5, 40])
def test_betting_spends_its_level_and_no_more_on_the_boundary(largest):
    rng, passed = np.random.default_rng(largest), 0
    for _ in range(2000):
        mass = rng.integers(1, largest + 1, 600).astype(float)
        passed += Units(mass * (rng.random(600) < 0.05), mass, largest).shows_below(0.05, 0.05)
    assert 50 < passed <= stats.binom.ppf(0.995, 2000, 0.05)
