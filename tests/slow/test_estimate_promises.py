import runpy
from pathlib import Path

import pytest
from scipy.stats import binom, chi2

pytestmark = pytest.mark.slow

BENCHMARK = runpy.run_path(Path(__file__).parents[2] / "benchmarks/estimation.py")
PREVALENCE = runpy.run_path(Path(__file__).parents[2] / "benchmarks/prevalence.py")


@pytest.mark.parametrize(
    ("world", "runs"),
    [("overconfident", 200), ("clusters", 80), ("stakes", 80), ("top_only", 60), ("changed", 100), ("team", 80)],
)
def test_intervals_hold_about_95_percent_of_the_time_and_warnings_are_rare(world, runs):
    found = BENCHMARK["simulate"](world, runs)
    for metric in found.keys() & set(BENCHMARK["METRICS"]):
        assert found[metric] >= binom.ppf(0.002, runs, 0.95) / runs, metric
        # The sizes of the misses tell a narrow interval from a right one in far fewer runs than their count does.
        assert found[f"{metric}_z2"] <= chi2.isf(0.002, runs) / runs, metric
    # Intervals that hold 98% of the time have a mean square of 0.71.
    assert world != "overconfident" or found["accuracy_z2"] > 0.71
    assert found["shift"] <= 0.025
    assert found["contradiction"] > 0.95 if world == "changed" else found["contradiction"] <= 0.035


@pytest.mark.parametrize("world", PREVALENCE["WORLDS"])
def test_intervals_for_prevalence_hold_about_95_percent_of_the_time(world):
    assert PREVALENCE["simulate"](world, 200)[0] >= binom.ppf(0.002, 200, 0.95) / 200
