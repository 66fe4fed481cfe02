import polars as pl
import pytest

from calibrateam import InputError
from calibrateam.data import Vocabulary, Wanted, read_log, read_table

WHY = [None, "the model refused.", None]
FORMS = [
    {"p_a": [0.8, None, 0.3], "p_b": [0.2, None, 0.7]},
    {"prediction": ["a", None, "b"], "confidence": ["0.8", None, "0.7"]},
]


def table_of(scores, **columns):
    columns = {"item": ["x", "y", "z"], "truth": ["a", "b", "b"], "why_unscored": WHY} | scores | columns
    return read_table(pl.DataFrame(columns), "the log")


@pytest.mark.parametrize("scores", FORMS)
def test_an_unscored_item_is_left_out_of_a_log_and_kept_among_items_to_decide(scores):
    log = read_log(table_of(scores), Wanted())
    assert (log.items.ids.to_list(), log.unscored.tolist(), log.unused) == (["x", "z"], [False, False], ())
    assert "No scores for 1 item ('y'), first in row 2 of the log, because the model refused." in log.notes
    log = read_log(table_of(scores), Wanted(), Vocabulary(("a", "b"), (), ()), with_truth=False)
    assert log.unscored.tolist() == [False, True, False]
    assert log.probs[:, 0] == pytest.approx([0.8, 0.5, 0.3])


@pytest.mark.parametrize("scores", FORMS)
def test_a_second_try_gives_an_item_its_scores(scores):
    log = read_log(table_of(scores, item=["x", "z", "z"]), Wanted())
    assert log.probs[:, 0] == pytest.approx([0.8, 0.3])


def test_an_empty_score_without_a_reason_stays_an_error():
    with pytest.raises(InputError, match="row 2: the probability is empty"):
        read_log(table_of(FORMS[0], why_unscored=[None] * 3), Wanted())
