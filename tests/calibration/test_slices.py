import dataclasses
import json

import numpy as np
import polars as pl
import pytest

from calibrateam import InputError
from calibrateam.metrics import worst_slices


def named(features):
    return pl.DataFrame(features, ["age", "site", "income"]).with_columns(
        site=np.array(list("ABCDEF"))[features[:, 1].astype(int)]
    )


def simulate(where, n=12_000, error=0.25, overall=0.0):
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.integers(20, 50, n), rng.integers(0, 6, n), rng.lognormal(10, 1, n)])
    features[:, 2] = features[:, 2].round(-3)
    features[rng.random(n) < 0.08, 2] = np.nan
    score = rng.uniform(0.05, 0.6, n).round(1)
    return rng.random(n) < score + overall + error * where(features), score, features


@pytest.mark.parametrize(
    ("where", "description"),
    [
        (lambda x: (x[:, 0] > 39) & (x[:, 1] == 2), "age > 39 and site = C"),
        (lambda x: (x[:, 0] > 29) & (x[:, 0] <= 33), "29 < age <= 33"),
        (lambda x: np.isin(x[:, 1], [0, 4]), "site in {A, E}"),
        (lambda x: np.isnan(x[:, 2]), "income is missing"),
        (lambda x: x[:, 2] <= 10_000, "income <= 10000"),
    ],
)
def test_a_planted_slice_is_found_and_put_in_words(where, description):
    y, score, features = simulate(where)
    search = worst_slices(y, score, named(features))
    (found,) = search.confirmed
    assert found.description == description
    np.testing.assert_array_equal(found.holds(named(features)), where(features))
    assert json.loads(json.dumps(dataclasses.asdict(found)))["description"] == description
    assert found.held_out.gap == pytest.approx(0.25, abs=0.06)
    assert found.held_out.count < 0.5 * where(features).sum()


def test_the_worst_slice_is_found_under_a_general_bias():
    y, score, features = simulate(lambda x: x[:, 1] == 1, error=0.15, overall=0.1)
    assert worst_slices(y, score, named(features)).confirmed[0].description == "site = B"


def test_an_overconfident_slice_with_no_mean_gap_is_found():
    rng = np.random.default_rng(0)
    score, flag = rng.choice([0.1, 0.9], 4000), rng.random(4000) < 0.2
    y = rng.random(4000) < np.where(flag, 0.25 + 0.5 * score, score)
    (found,) = worst_slices(y, score, flag).confirmed
    assert (found.description, found.held_out.pattern) == ("x0 > 0", "too extreme")


def test_copies_of_an_item_cannot_confirm_each_other():
    y, score, features = (np.repeat(part, 30, axis=0) for part in simulate(lambda x: 0, n=300))
    assert worst_slices(y, score, features).confirmed
    assert not worst_slices(y, score, features, clusters=np.arange(9000) // 30).confirmed


def test_an_error_that_all_rows_share_is_not_blamed_on_a_slice():
    def confirmed(seed):
        rng = np.random.default_rng(seed)
        true, features = rng.uniform(0.2, 0.7, 4000), rng.random((4000, 3))
        return worst_slices(rng.random(4000) < true, 2 * true - 0.4, features).confirmed

    assert sum(bool(confirmed(seed)) for seed in range(6)) <= 1


def test_a_data_frame_names_its_features():
    frame = pl.DataFrame({"age": [20, 30, 40, 50] * 100})
    search = worst_slices([0, 0, 0, 1, 1, 1, 1, 1] * 50, [0.5] * 400, frame)
    assert [found.description for found in search.confirmed] == ["age > 40"]


def test_row_order_changes_nothing():
    y, score, features = simulate(lambda x: x[:, 1] == 2, n=3000)
    order = np.random.default_rng(1).permutation(3000)
    search = worst_slices(y, score, features[:, :2])
    assert search.confirmed
    assert search == worst_slices(y[order], score[order], features[order, :2])


def test_features_with_nothing_in_them_give_no_slices():
    y, score, _ = simulate(lambda x: 0, n=500, overall=0.3)
    search = worst_slices(y, score, [[np.nan, None, 1, "a"]] * 500)
    assert search.confirmed == search.unconfirmed == ()


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        ([1, 2, 3], {}, "features has 3 rows"),
        ([0, 1], {"max_slices": 0}, "max_slices"),
    ],
)
def test_bad_input_is_named(features, options, message):
    with pytest.raises(InputError, match=message):
        worst_slices([0, 1], [0.5, 0.5], features, **options)
