from itertools import product

import numpy as np
import pytest
from scipy import stats

from calibrateam.evaluation._risk_tests import Units, binomial_p
from calibrateam.evaluation._sequence import Aim, RiskForecasts

CASES = [(0, 59, 0.05), (3, 200, 0.05), (40, 1000, 0.05), (9, 10, 0.5), (2, 5000, 0.001)]


def plain(loss, binary=False):
    return Units(np.asarray(loss, float), np.ones(len(loss)), 1, binary)


@pytest.mark.parametrize(("wrong", "n", "bound"), CASES)
def test_the_binomial_p_value_is_scipys(wrong, n, bound):
    assert binomial_p(wrong, n, bound) == pytest.approx(stats.binomtest(wrong, n, bound, alternative="less").pvalue)


@pytest.mark.parametrize(("wrong", "n", "bound"), [case for case in CASES if 0 < case[0] < case[1] * case[2]])
def test_the_binomial_p_value_is_mapies(wrong, n, bound):
    methods = pytest.importorskip("mapie.risk_control.methods")
    # MAPIE rounds n times the rate up, so the rate is given a hair low.
    theirs = methods.compute_hoeffding_bentkus_p_value(np.array([wrong / n - 1e-12]), n, bound, binary=True)
    assert binomial_p(wrong, n, bound) == pytest.approx(theirs.item())


def test_nothing_is_shown_without_evidence():
    assert not Units(np.zeros(500), np.zeros(500), 1, True).shows_below(0.5, 0.05)
    assert not Units(np.zeros(500), np.zeros(500), 1).shows_below(0.5, 0.05)
    assert [plain([0] * n, True).shows_below(0.05, 0.05) for n in (58, 59)] == [False, True]


@pytest.mark.parametrize(
    ("outcomes", "chances"),
    [([(0, 1), (1, 1)], [0.6, 0.4]), ([(0, 1), (0, 3), (3, 3)], [0.45, 0.3, 0.25]), ([(0.2, 1), (1, 1)], [0.7, 0.3])],
)
def test_betting_keeps_its_level_over_every_possible_sample(outcomes, chances):
    outcomes, chances, n = np.array(outcomes, float), np.array(chances), 11 if len(chances) == 2 else 8
    loss, mass = chances @ outcomes
    samples = map(list, product(range(len(chances)), repeat=n))
    passed = sum(
        chances[sample].prod()
        for sample in samples
        if Units(*outcomes[sample].T, outcomes.max()).shows_below(loss / mass, 0.2)
    )
    assert 0.01 < passed <= 0.2


def test_betting_is_about_as_strong_as_the_exact_test():
    samples = np.random.default_rng(0).random((300, 800)) < 0.032
    exact, betting = (np.mean([plain(x, binary).shows_below(0.05, 0.05) for x in samples]) for binary in (True, False))
    assert 0.6 < exact - 0.05 < betting


@pytest.mark.parametrize(("rate", "bound"), [(0.03, 0.05), (0.008, 0.01), (0.1, 0.2)])
def test_the_units_needed_give_about_the_power_asked_for(rate, bound):
    n = round(plain(np.arange(1000) < 1000 * rate).units_needed(bound, 0.05))
    most_wrong = stats.binom.ppf(0.05, n, bound) - 1
    assert stats.binom.cdf(most_wrong, n, rate) == pytest.approx(0.8, abs=0.08)
    assert plain([1, 0]).units_needed(bound, 0.05) == np.inf


def test_the_sequence_starts_at_the_safest_rule_where_risk_is_not_monotone():
    share = np.arange(11) / 10
    forecasts = RiskForecasts(share, np.zeros(11), 5 - 40 * (share - 0.4) ** 2)
    assert forecasts.sequence(Aim(most_reviews=1, review_cost=0, allowance=np.inf)) == [4, 3, 2, 1, 0]
