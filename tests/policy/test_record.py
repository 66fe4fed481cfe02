"""A policy recognises the labelled items that it was planned on."""

import numpy as np
import polars as pl
import pytest
from logs import hide, make_log

from calibrateam.data import Wanted, load_table, read_log
from calibrateam.policy import _record
from calibrateam.policy._record import PlanningRecord


def read(frame):
    return read_log(load_table(frame, "the log", Wanted()), Wanted(), in_input_order=True)


@pytest.mark.parametrize("dropped", [[], ["item"]])
def test_it_tells_its_own_items_from_others_with_the_same_ids(dropped):
    log, other = (make_log(4000, seed=seed).drop(dropped) for seed in (0, 1))
    labelled = np.arange(4000) % 4 == 0
    record = PlanningRecord.of(read(hide(log, "truth", ~labelled).reverse()))
    found = record.fitted_on(read(log))
    assert found[labelled].all()
    assert found[~labelled].mean() < 0.005
    assert record.fitted_on(read(other)).mean() < 0.005


def test_of_a_long_log_it_remembers_a_share(monkeypatch):
    monkeypatch.setattr(_record, "_MOST_REMEMBERED", 500)
    log = read(make_log(2000).with_columns(pl.col("item").cast(pl.String)))
    record = PlanningRecord.of(log)
    assert record.remembered_share == 0.25
    assert record.fitted_on(log).mean() == pytest.approx(0.25, abs=0.04)
