import numpy as np
import polars as pl
import pytest
from audit_logs import scored
from logs import hide

import calibrateam as ct


def test_strengths_are_grouped_by_the_answer_that_is_judged():
    """Missing a 1 costs so much that nearly every answer is 1, whichever class is on top."""
    log = scored(400).with_columns(human="truth")
    plan = ct.plan(log, costs={"0": {"0": 0, "1": 1}, "1": {"0": 30, "1": 0}}).to_dict()
    [by_answer] = (each["groups"] for each in plan["strengths"] if each["by"] == "the model's answer")
    assert by_answer[-1]["group"] == "1"
    assert by_answer[-1]["n_items"] == pytest.approx((log["score"] > 1 / 31).sum(), abs=15)


def test_reliance_is_weighted_by_the_chance_of_a_truth():
    """The model is always wrong, and people give way to it only on the half of the items that is checked in full."""
    rows = np.arange(400)
    checked = rows % 2 == 0
    log = pl.DataFrame({"score": 0.6 + rows / 2000, "truth": 0, "human": 0, "assisted": checked * 1})
    log = hide(log, "truth", ~checked & (rows % 8 != 1)).with_columns(truth_prob=np.where(checked, 1, 0.25))
    assert ct.plan(log).to_dict()["assistance"]["over_reliance"]["rate"]["estimate"] == pytest.approx(0.5)
