"""Equal groups are seldom said to differ. benchmarks/groups.py runs more logs."""

import os

import pytest
from equal_groups import KINDS, claims_a_gap, equal_groups, n_classes, policy_for
from scipy.stats import binom

import calibrateam as ct

pytestmark = pytest.mark.slow
RUNS = 40 if os.environ.get("CALIBRATEAM_ALL_RUNS") else 20


@pytest.mark.parametrize("kind", KINDS)
def test_a_gap_is_seldom_claimed_between_equal_groups(kind):
    policy = policy_for(n_classes(kind))
    logs = (equal_groups(kind, seed) for seed in range(RUNS))
    claims = sum(claims_a_gap(ct.evaluate(log, policy, by="side", **options)) for log, options in logs)
    assert claims <= binom.isf(0.01, RUNS, 0.05)
