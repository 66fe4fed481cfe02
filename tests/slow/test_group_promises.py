"""Equal groups are seldom said to differ. benchmarks/groups.py runs more logs."""

import os

import pytest
from equal_groups import KINDS, claims_a_gap, equal_groups, n_classes, policy_for
from scipy.stats import binom

import calibrateam as ct

pytestmark = pytest.mark.slow
RUNS = 40 if os.environ.get("CALIBRATEAM_ALL_RUNS") else 20


def n_claims(kind):
    policy = policy_for(n_classes(kind))
    logs = (equal_groups(kind, seed) for seed in range(RUNS))
    return sum(claims_a_gap(ct.evaluate(log, policy, by="side", **options)) for log, options in logs)


def test_a_gap_is_seldom_claimed_between_equal_groups():
    claims = {kind: n_claims(kind) for kind in KINDS}
    assert max(claims.values()) <= binom.isf(0.01, RUNS, 0.05), claims
    assert sum(claims.values()) <= binom.isf(0.01, RUNS * len(KINDS), 0.05), claims
