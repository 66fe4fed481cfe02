import numpy as np
import pandas as pd
import polars as pl
import pytest

from calibrateam import InputError
from calibrateam.calibration._inputs import FeatureReader

COLUMNS = {"site": ["b", None, "a"], "age": [30, None, 40]}
CODED = [[1, 30], [np.nan, np.nan], [0, 40]]


@pytest.mark.parametrize(
    "features",
    [
        pl.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS, index=pd.Index([7, 8, 9], name="item")),
        pd.DataFrame(COLUMNS | {"site": pd.Categorical([20, None, 10])}),
        pl.DataFrame(COLUMNS | {"site": pl.Series(["20", None, "10"], dtype=pl.Categorical)}),
        [["b", 30], [np.nan, None], ["a", 40]],
    ],
    ids=["polars", "pandas", "an index of ids", "numbered in pandas", "numbered in polars", "lists"],
)
def test_every_container_gives_the_same_numbers(features):
    reader, matrix = FeatureReader.learn(features, 3)
    assert reader.categorical == (True, False)
    np.testing.assert_array_equal(matrix, CODED)
    np.testing.assert_array_equal(reader.read(features), CODED)


def test_columns_go_by_name_only_between_frames():
    frame, rows = pl.DataFrame(COLUMNS), list(zip(*COLUMNS.values(), strict=True))
    from_frame, from_rows = (FeatureReader.learn(features, 3)[0] for features in (frame, rows))
    for matrix in (from_frame.read(frame.select("age", "site")), from_frame.read(rows), from_rows.read(frame)):
        np.testing.assert_array_equal(matrix, CODED)
    with pytest.raises(InputError, match="age"):
        from_frame.read(frame.rename({"age": "weight"}))


@pytest.mark.parametrize("series", [pl.Series("site", ["b", "a"]), pd.Series([5, 4], name="site", dtype="category")])
def test_a_series_keeps_its_name(series):
    reader, matrix = FeatureReader.learn(series, 2)
    assert ([feature.name for feature in reader.features], matrix.tolist()) == (["site"], [[1], [0]])
