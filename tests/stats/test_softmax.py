import numpy as np
import pytest

from calibrateam.stats._softmax import first_largest, pick


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 3), (300, 2), (300, 255), (300, 256)])
def test_the_quick_ways_agree_with_numpy_on_ties(shape, order):
    rng = np.random.default_rng(0)
    matrix = np.asarray(rng.integers(-3, shape[1], size=shape), float, order=order)
    columns = rng.integers(-1, shape[1], size=shape[0])
    assert first_largest(matrix).tolist() == matrix.argmax(axis=1).tolist()
    assert pick(matrix, columns).tolist() == [row[column] for row, column in zip(matrix, columns, strict=True)]
