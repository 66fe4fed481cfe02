import numpy as np
import pytest
from scipy.special import expit

from calibrateam.stats._softmax import first_largest, pick, sigmoid


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 3), (300, 2), (300, 255), (300, 256)])
def test_the_quick_ways_agree_with_numpy_on_ties(shape, order):
    rng = np.random.default_rng(0)
    matrix = np.asarray(rng.integers(-3, shape[1], size=shape), float, order=order)
    columns = rng.integers(-1, shape[1], size=shape[0])
    assert first_largest(matrix).tolist() == matrix.argmax(axis=1).tolist()
    assert pick(matrix, columns).tolist() == [row[column] for row, column in zip(matrix, columns, strict=True)]


def test_the_sigmoid_is_scipys_even_where_the_exponential_overflows():
    logits = np.array([-1e100, -800, -30, -1e-9, 0, 2, 40, 1e100])
    np.testing.assert_allclose(sigmoid(logits), expit(logits), rtol=1e-15)
