import csv
import json

import pytest
from exports import log_of, noted, said, texts

from calibrateam import InputError
from calibrateam.data import read_batches, read_table


def batch(tmp_path, answers, rows):
    header = ["HITId", "Title", "WorkerId", "AssignmentStatus", "Input.truth", *answers, "Approve", "Reject"]
    with (tmp_path / "batch.csv").open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([header, *rows])
    return read_table(tmp_path / "batch.csv", "the log")


def test_mechanical_turk_drops_rejected_assignments(tmp_path):
    rows = [
        ["H1", "Sort", "W1", "Rejected", "cat", "dog", "hi"],
        ["H1", "Sort", "W2", "Submitted", "cat", "dog", "", "", "careless"],
        ["H1", "Sort", "W3", "Approved", "cat", "cat", ""],
        ["H2", "Sort", "W3", "Submitted", "", "dog", "", "x", ""],
    ]
    table = batch(tmp_path, ["Answer.pet.label", "Answer.comment"], rows)
    assert table.columns == ["item", "reviewer", "truth", "human", "Answer.comment"]
    assert texts(table, "item", "reviewer", "human", "truth") == [("H1", "W3", "cat", "cat"), ("H2", "W3", "dog", None)]
    assert "Rejected assignments left out: 2, the first in row 2" in " ".join(table.notes)
    assert "column 'Answer.pet.label', row 5" in str(table.error("wrong", "human", 1))
    assert [b.where(0)[:5] for b in read_batches(tmp_path / "batch.csv", "the log", rows=1)] == ["row 4", "row 5"]


def results(tmp_path, answers, *rows, name="batch.csv"):
    header = ["HITId", "AssignmentId", "WorkerId", "Input.p_cat", "Input.p_dog", *(f"Answer.{x}" for x in answers)]
    with (tmp_path / name).open("w", newline="") as file:
        csv.writer(file).writerows([header, *([n, f"A{n}", "W1", 0.5, 0.5, *row] for n, row in enumerate(rows))])
    return tmp_path / name


def packed(*forms):
    return [["taskAnswers"], *([json.dumps([form])] for form in forms)]


@pytest.mark.parametrize(
    "form",
    [
        [["pet"], ["cat"], ["{}"], ["dog"]],
        [["pet", "comment"], ["cat", "{}"], ["{}", "hard"], ["dog", "{}"]],
        [["age", "pet"], ["3", "cat"], ["4", ""], ["5", "dog"]],
        [["pet.cat", "pet.dog"], ["true", "false"], ["false", "false"], ["FALSE", "TRUE"]],
        [["cat.on", "dog.on", "comment"], ["true", "false", "hi"], ["false", "false", ""], ["false", "true", ""]],
        [["b1.cat", "b2.dog"], ["true", "false"], ["false", "false"], ["false", "true"]],
        [["pet.cat", "pet.dog", "sure.yes", "sure.no"], ["true", "false"] * 2, ["false"] * 4, ["false", "true"] * 2],
        packed({"pet": {"label": "cat"}, "comment": "hi"}, {}, {"pet": {"label": "dog"}}),
        packed({"pet": {"cat": True, "dog": False}}, {"pet": {"cat": False}}, {"pet": {"cat": False, "dog": True}}),
        [["pet", "tone.rude", "tone.loud"], ["cat", "true", "true"], ["", "true", "false"], ["dog", "false", "true"]],
        packed(*({"pet": x, "size": {"label": "big"}} for x in ("cat", "", "dog"))),
        packed({"pet": "cat"}, {"pet": ""}, {"pet": "dog"}),
        packed({"pet": {"labels": ["cat"]}}, {"pet": {"labels": []}}, {"pet": {"labels": ["dog"]}}),
        packed(*({"pet": {"label": x}, "size": {"label": "big"}} for x in ("cat", None, "dog"))),
    ],
)
def test_every_kind_of_form_gives_the_same_votes(tmp_path, form):
    assert said(log_of(results(tmp_path, *form))) == [("0", "cat"), ("2", "dog")]


def test_of_two_questions_that_hold_classes_one_is_asked_for(tmp_path):
    path = results(tmp_path, ["left", "right"], ["cat", "dog"])
    with pytest.raises(InputError, match=r"any of 'left', 'right'.*--columns question=left"):
        log_of(path)
    assert said(log_of(path, question="right")) == said(log_of(path, human="Answer.right")) == [("0", "dog")]
    assert "answers to 'right'" in noted(log_of(path, question="right"))
    assert said(log_of(path, human="")) == []


def test_two_ticks_are_no_vote(tmp_path):
    with pytest.raises(InputError, match="row 2: 'cat', 'dog' were all chosen"):
        log_of(results(tmp_path, ["pet.cat", "pet.dog"], ["true", "true"]))


def test_a_batch_that_was_downloaded_twice_counts_once(tmp_path):
    results(tmp_path, ["pet"], ["cat"], name="monday.csv")
    results(tmp_path, ["pet"], ["cat"], ["dog"], name="tuesday.csv")
    assert said(log_of(str(tmp_path / "*.csv"))) == [("0", "cat"), ("1", "dog")]


def test_an_uploaded_id_is_the_item_and_columns_keep_their_names(tmp_path):
    table = batch(tmp_path, ["Input.item_id", "Answer.pet"], [["H1", "Sort", "W1", "Approved", "cat", "007", "dog"]])
    assert texts(table, "item", "HITId") == [("007", "H1")]
    path = results(tmp_path, ["pet"], ["cat"])
    assert said(log_of(path, human="Answer.pet", p_cat="Input.p_cat")) == [("0", "cat")]
