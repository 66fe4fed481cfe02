"""The alarm of a running operation."""

import numpy as np
import pytest

from calibrateam.monitoring._operation import Audits, audit_status
from calibrateam.monitoring._sequences import _BETS, log_evidence, lower_bound
from calibrateam.teaming._costs import Costs


def audited(rng, n, error):
    """Items whose chance of a mistake averages `error`. Doubtful ones are audited far more often."""
    doubt = rng.beta(0.5, 2, n)
    chance, wrong = 0.01 + 0.2 * doubt, rng.random(n) < error * doubt / 0.2
    drawn, truth = rng.random(n) < chance, rng.integers(2, size=n)
    return Audits((truth ^ wrong)[drawn], truth[drawn], chance[drawn], np.full(drawn.sum(), 0.01))


def alarms(audits, max_error=None, **floors):
    return audit_status(audits, ["a", "b"], Costs(n_classes=2), max_error, floors).alarms


def test_the_evidence_is_the_mixture_written_out():
    rng = np.random.default_rng(0)
    x, w, m = rng.random(30) < 0.5, rng.uniform(0.1, 1, 30), 0.2

    def wealth(n):
        started = sum(
            np.prod(1 + c * w[s - 1 : n] * (x[s - 1 : n] - m) / m) / (s * (s + 1))
            for c in _BETS
            for s in range(1, n + 1)
        )
        return started / len(_BETS) + 1 / (n + 1)

    assert log_evidence(x, w, m) == pytest.approx(np.log(max(map(wealth, range(1, 31)))))
    assert log_evidence(x, w, lower_bound(x, w, 0.05)) == pytest.approx(np.log(20), abs=1e-2)


def test_false_alarms_are_rare_when_one_looks_after_every_audit():
    rng = np.random.default_rng(1)
    runs = [audited(rng, 20_000, 0.1) for _ in range(400)]
    sounded = [log_evidence(run.action != run.truth, run.floor / run.chance, 0.1) >= np.log(20) for run in runs]
    assert np.mean(sounded) <= 0.05

    def naive(run):
        """A 95% interval, looked at as often."""
        terms = ((run.action != run.truth) - 0.1) / run.chance
        return (np.cumsum(terms) > 1.645 * np.sqrt(np.cumsum(terms**2)))[30:].any()

    assert np.mean([naive(run) for run in runs]) > 0.15


def test_a_broken_bound_is_found_even_after_a_long_good_run():
    rng = np.random.default_rng(2)
    good, bad = audited(rng, 100_000, 0.05), audited(rng, 20_000, 0.2)
    both = Audits(*(np.append(getattr(good, name), getattr(bad, name)) for name in vars(good)))
    assert not any(alarm.is_broken for alarm in alarms(good, 0.1, b=0.9))
    error, recall = alarms(both, 0.1, b=0.9)
    assert error.is_broken
    assert recall.is_broken
    assert 0.1 < error.proven < 0.2
    assert 0.8 < recall.proven < 0.9


def test_truths_that_come_first_for_mistakes_raise_no_alarm():
    audits = audited(np.random.default_rng(3), 40_000, 0.08)
    early = Audits(
        audits.action, np.where(audits.action != audits.truth, audits.truth, -1), audits.chance, audits.floor
    )
    assert not any(alarm.is_broken for alarm in alarms(early, 0.1, a=0.9, b=0.9))
