import csv
import json
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

from calibrateam import InputError
from calibrateam.data import read_batches, read_table
from calibrateam.data._layout import Layout
from calibrateam.data.importers._hugging_face import expand_scores


def from_json(tmp_path, records, name="export.json"):
    text = "\n".join(map(json.dumps, records)) if name.endswith("l") else json.dumps(records, indent=1)
    (tmp_path / name).write_text(text)
    return read_table(tmp_path / name, "the log")


def texts(table, *columns):
    return list(zip(*map(table.text, columns), strict=True))


def chose(*choices, question="kind", **fields):
    result = {"from_name": question, "to_name": "text", "type": "choices", "value": {"choices": list(choices)}}
    return {"result": [result], "was_cancelled": False, "ground_truth": False} | fields


def task(number, annotations=(), predictions=(), **data):
    return {"id": number, "data": {"text": "hello"} | data, "annotations": annotations, "predictions": predictions}


@pytest.mark.parametrize("name", ["export.json", "export.jsonl"])
def test_label_studio_gives_votes_truth_and_predictions(tmp_path, name):
    annotations = [
        chose("spam", completed_by=7),
        chose("ham", completed_by={"id": 8, "email": "ann@example.org"}),
        chose("ham", completed_by=9, was_cancelled=True),
        chose("spam", completed_by=1, ground_truth=True),
        {"result": [], "completed_by": 2},
    ]
    predictions = [chose("spam", id=5, score=0.9), chose("ham", id=4, score=0.6)]
    tasks = [task(11, annotations, predictions, site="north"), task(12, [], [chose("ham", score=0.7)], human="x")]
    table = from_json(tmp_path, tasks, name)
    assert texts(table, "item", "human", "reviewer", "truth", "prediction", "confidence", "site", "data.human") == [
        ("11", "spam", "7", "spam", "spam", "0.9", "north", None),
        ("11", "ham", "ann@example.org", "spam", "spam", "0.9", "north", None),
        ("12", None, None, None, "ham", "0.7", None, "x"),
    ]
    assert " 2 of " in table.where(2)
    for note in ("Cancelled annotations left out: 1", "without a choice left out: 1", "the truth of 1 tasks", "later"):
        assert note in " ".join(table.notes)


def test_an_uploaded_id_is_the_item(tmp_path):
    assert texts(from_json(tmp_path, [task(1, [chose("spam")], itemId=2)]), "item", "task_id") == [("2", "1")]
    assert "--columns item=id" in " ".join(from_json(tmp_path, [task(1, [chose("spam")], id=2)]).notes)
    table = batch(tmp_path, ["Input.item_id", "Answer.pet"], [["H1", "Sort", "W1", "Approved", "cat", "007", "dog"]])
    assert texts(table, "item", "HITId") == [("007", "H1")]
    layout = Layout(table, {"truth": "Input.truth", "human": "Answer.pet"}, (), ())
    assert (layout.one("truth"), layout.one("human")) == ("truth", "human")


def test_label_studio_never_picks_among_questions_or_models(tmp_path):
    models = [chose("spam", model_version="v1", score=0.6), chose("ham", model_version="v2", score=0.8)]
    table = from_json(tmp_path, [task(1, [chose("spam")], models, item="007")])
    assert texts(table, "item", "human", "prediction.v1", "confidence.v2") == [("007", "spam", "spam", "0.8")]
    assert "prediction" not in table.columns
    table = from_json(tmp_path, [task(1, [chose("spam"), chose("rude", "long", question="tone")])])
    assert texts(table, "human.kind", "human.tone") == [("spam", None), (None, "rude + long")]
    assert "human" not in table.columns


@pytest.mark.parametrize(
    ("annotations", "message"),
    [
        ([chose("a", "b")], "record 1: 'a', 'b' were all chosen"),
        ([chose("a", ground_truth=True), chose("b", ground_truth=True)], "both 'a' and 'b'"),
        ([{"result": [{"type": "rectanglelabels", "value": {"x": 1}}]}], "uses Choices"),
    ],
)
def test_label_studio_exports_that_are_no_log(tmp_path, annotations, message):
    with pytest.raises(InputError, match=message):
        from_json(tmp_path, [task(1, annotations)])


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


def test_mechanical_turk_answers_in_json_or_in_doubt(tmp_path):
    start = ["H1", "Sort", "W1", "Approved", ""]
    forms = [{"pet": {"label": "cat"}, "comment": "hi"}, {"pet": {"cat": False, "dog": True}}, {"pet": "cat"}]
    table = batch(tmp_path, ["Answer.taskAnswers"], [[*start, json.dumps([form])] for form in forms])
    assert table.text("human").to_list() == ["cat", "dog", "cat"]
    table = batch(tmp_path, ["Answer.a", "Answer.b"], [[*start, "cat", "dog"]])
    assert "human" not in table.columns
    assert "--columns human=NAME" in " ".join(table.notes)


def ranked(**scores):
    return [{"label": label, "score": scores[label]} for label in sorted(scores, key=scores.get, reverse=True)]


OUTPUT = [ranked(a=0.7, b=0.2, c=0.1), ranked(a=0.1, b=0.3, c=0.6)]


def scores_of(cells, labels=()):
    return expand_scores(read_table(pd.DataFrame({"out": cells}), "the log"), labels)


def test_hugging_face_scores_are_aligned_by_label_in_any_container(tmp_path):
    frame = pl.DataFrame({"out": OUTPUT})
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_ndjson(tmp_path / "a.jsonl")
    pd.DataFrame({"out": OUTPUT}).to_csv(tmp_path / "python.csv")
    pd.DataFrame({"out": [np.array(row) for row in OUTPUT]}).to_csv(tmp_path / "arrays.csv")
    pl.DataFrame({"out": map(json.dumps, OUTPUT)}).write_csv(tmp_path / "json.csv")
    zero_shot = [{"labels": [x["label"] for x in row], "scores": [x["score"] for x in row]} for row in OUTPUT]
    tables = [read_table(s, "the log") for s in (frame, pd.DataFrame({"out": OUTPUT}), *tmp_path.iterdir())]
    tables += [from_json(tmp_path, OUTPUT), from_json(tmp_path, OUTPUT, "b.jsonl"), from_json(tmp_path, zero_shot)]
    tables += [from_json(tmp_path, [{"score": [row]} for row in OUTPUT])]
    for table in tables:
        assert expand_scores(table, ["b"]).frame.to_dict(as_series=False) == {
            "p_a": [0.7, 0.1],
            "p_b": [0.2, 0.3],
            "p_c": [0.1, 0.6],
        }


@pytest.mark.parametrize("cut", [lambda row: row[0], lambda row: row[:1], lambda row: row[:2]])
def test_a_partial_ranking_invents_no_distribution(cut):
    table = scores_of([cut(row) for row in OUTPUT])
    assert table.frame.to_dict(as_series=False) == {"prediction": ["a", "c"], "confidence": [0.7, 0.6]}
    assert "only the top class" in table.notes[-1]


def test_a_known_class_shows_that_a_ranking_is_partial():
    assert scores_of([ranked(a=0.9, b=0.0995)], "abc").columns == ["prediction", "confidence"]
    assert scores_of([ranked(a=0.9, b=0.0995)], "ab").columns == ["p_a", "p_b"]


def test_multi_label_scores_are_refused_where_they_are_low_too():
    with pytest.raises(InputError, match="sum to less than 1"):
        scores_of([{"sequence": "hello", "labels": ["b", "a"], "scores": [0.3, 0.2]}], "ab")


def test_numbered_labels_meet_numbered_truth():
    assert scores_of([ranked(LABEL_0=0.2, LABEL_1=0.8)], ["0", "1"]).frame.to_dicts() == [{"p_0": 0.2, "p_1": 0.8}]


def test_a_bare_top_label_is_never_read_as_the_chance_of_a_yes(tmp_path):
    top = [{"label": "negative", "score": 0.9}, {"label": "positive", "score": 0.8}]
    assert from_json(tmp_path, top).columns == ["prediction", "confidence"]
    assert from_json(tmp_path, [{"label": 1, "score": 0.3}]).columns == ["label", "score"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (ranked(a=0.9, b=0.8, c=0.1), "sum to more than 1"),
        (ranked(a=2.5, b=-1), "not between 0 and 1"),
        (ranked(a=0.5) * 2, "there twice"),
        (None, "the cell is empty"),
        ("timeout", "no list of labels"),
    ],
)
def test_bad_classifier_output_is_refused_at_its_row(cell, message):
    with pytest.raises(InputError, match=f"column 'out', row 2: .*{message}"):
        scores_of([OUTPUT[0], cell])


def test_other_tables_pass_unchanged():
    for columns in (
        {"score": [0.5], "tags": [["a"]], "meta": ['{"score": 1}']},
        {"p_a": [1], "p_b": [0], "x": OUTPUT[:1]},
    ):
        table = read_table(pl.DataFrame(columns), "the log")
        assert expand_scores(table, "ab") is table


def step(token, top=None):
    top = top or {token: 1}
    entries = [{"token": text, "logprob": math.log(p), "bytes": list(text.encode())} for text, p in top.items()]
    return {"token": token, "logprob": math.log(top[token]), "top_logprobs": entries}


def completion(*steps):
    message = {"role": "assistant", "content": "".join(one["token"] for one in steps)}
    choice = {"index": 0, "message": message, "logprobs": {"content": list(steps)}, "finish_reason": "stop"}
    return {"id": "chatcmpl-1", "object": "chat.completion", "choices": [choice]}


YES = step("Yes", {"Yes": 0.5, " yes": 0.1, "No": 0.2, "Maybe": 0.15})


@pytest.mark.parametrize(
    "cell",
    [
        completion(YES, step(".")),
        completion(step('{"'), step("label"), step('":"'), YES, step('"}')),
        completion(step("Answer"), step(":"), step(" **"), YES),
        completion(YES, step(":"), step(" No"), step(" doubt")),
        completion(YES)["choices"][0]["logprobs"],
        YES["top_logprobs"],
        {"output": [{"type": "reasoning"}, {"content": [{"type": "output_text", "logprobs": [YES]}]}]},
        {"tokens": ["Yes"], "top_logprobs": [{x["token"]: x["logprob"] for x in YES["top_logprobs"]}]},
        {"tokens": ["Yes"], "token_logprobs": [math.log(0.6)], "top_logprobs": [{"No": math.log(0.2)}]},
    ],
)
def test_tokens_are_merged_into_classes_and_missing_mass_is_reported(cell):
    table = scores_of([cell], ["yes", "no"])
    assert table.frame.to_dicts() == [pytest.approx({"p_no": 0.25, "p_yes": 0.75})]
    assert "went to no class: 20.00% on average" in " ".join(table.notes)


def test_batch_output_drops_failures_and_keeps_custom_ids(tmp_path):
    lines = [
        {"id": "r1", "custom_id": "a", "response": None, "error": {"code": "batch_expired"}},
        {"id": "r2", "custom_id": "b", "response": {"status_code": 429, "body": {}}, "error": None},
        {"id": "r3", "custom_id": "007", "response": {"status_code": 200, "body": completion(YES)}, "error": None},
    ]
    table = expand_scores(from_json(tmp_path, lines, "output.jsonl"), ["yes", "no"])
    assert table.frame.to_dicts() == [pytest.approx({"item": "007", "p_no": 0.25, "p_yes": 0.75})]
    assert "Failed requests left out: 2, the first in line 1" in " ".join(table.notes)
    table = from_json(tmp_path, [completion(YES) | {"item": "a"}] * 2, "replies.jsonl")
    assert expand_scores(table, ["yes", "no"]).numbers("p_yes") == pytest.approx([0.75, 0.75])


def test_stems_count_and_an_unlisted_class_gets_no_more_than_it_can_have():
    reply = completion(step("Neg", {"Neg": 0.8, "Pos": 0.1, "Ne": 0.04}), step("ative"))
    table = scores_of([reply], ["negative", "neutral", "positive"])
    assert table.frame.row(0) == pytest.approx(np.array([0.8, 0.04, 0.1]) / 0.94)
    assert "a class is not among the listed tokens" in table.notes[-1]


def test_top_tokens_that_a_struct_column_has_lost_are_not_made_up():
    cells = [
        {"tokens": ["no"], "token_logprobs": [-0.1], "top_logprobs": [top]} for top in ({"no": -0.1}, {"No": None})
    ]
    with pytest.raises(InputError, match="row 2: there are no log-probabilities"):
        scores_of(cells, ["yes", "no"])


def test_an_answer_without_alternatives_gives_a_confidence():
    reply = completion({"token": "no", "logprob": math.log(0.7), "top_logprobs": []})
    legacy = {"tokens": ["no"], "token_logprobs": [math.log(0.7)], "top_logprobs": None}
    assert scores_of([reply, legacy], ["yes", "no"]).frame.rows() == [("no", pytest.approx(0.7))] * 2


@pytest.mark.parametrize(
    ("cell", "labels", "message"),
    [
        (completion(step("not"), step(" toxic")), ["toxic", "safe"], "'not toxic' does not start with"),
        (completion(step("class"), step("_a")), ["class_a", "class_b"], "begins each of"),
        (completion(step("spam")), ["spam", "spam link"], "begins each of"),
        ({"choices": [{"logprobs": None, "finish_reason": "stop"}]}, "ab", "Ask with logprobs=true"),
        ({"output": [{"content": [{"type": "output_text", "text": "a", "logprobs": []}]}]}, "ab", "include="),
        ([{"token": "a", "logprob": 0.9}, {"token": "b", "logprob": 0.1}], "ab", "natural logarithms"),
        (completion(YES), [], "two classes or more"),
    ],
)
def test_replies_that_give_no_class_are_refused(cell, labels, message):
    with pytest.raises(InputError, match=message):
        scores_of([cell], labels)
