"""The thresholds of a plan without votes, and what comes of moving them."""

import numpy as np
import pytest
from logs import LOAN, loans
from sklearn.metrics import roc_auc_score

import calibrateam as ct


def test_the_logged_sweep_is_plain_arithmetic():
    hopeful = loans(6000, shift=-1.5)
    logged = ct.plan(hopeful, costs=LOAN).to_dict()["sweeps"][0]
    p, bad = hopeful["p_defaults"].to_numpy(), (hopeful["truth"] == "defaults").to_numpy()
    for at, t in enumerate(logged["thresholds"]):
        assert logged["estimated"][at] == pytest.approx(np.mean((p <= t) * (240 * p - 18 * (1 - p))), abs=1e-9)
        assert logged["realised"][at]["estimate"] == pytest.approx(
            np.mean((p <= t) * np.where(bad, 240, -18)), abs=1e-9
        )
        assert logged["at_thresholds"]["true_positive_rate"][at] == pytest.approx((p > t)[bad].mean())
        assert logged["at_thresholds"]["false_positive_rate"][at] == pytest.approx((p > t)[~bad].mean())
    assert logged["auroc"]["estimate"] == pytest.approx(roc_auc_score(bad, p))
    assert logged["best_threshold"] == pytest.approx(ct.best_threshold(bad, p, [[-18, 0], [240, 0]]))
    assert logged["best"]["estimate"] > min(logged["curve"]["cost"])


def test_several_actions_share_out_the_probabilities():
    costs = {
        "repays": LOAN["repays"] | {"secure": -9, "folly": 1},
        "defaults": LOAN["defaults"] | {"secure": 30, "folly": 300},
    }
    spans = {use["action"]: use["span"] for use in ct.plan(loans(300), costs=costs).to_dict()["actions"]}
    assert spans.pop("folly") is None
    assert np.allclose([spans[a] for a in ("lend", "secure", "refuse")], [[0, 9 / 219], [9 / 219, 9 / 39], [9 / 39, 1]])
