import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exports import as_dataset, from_json, log_of, noted, scores_of, truths

import calibrateam as ct
from calibrateam import InputError
from calibrateam.data import read_table
from calibrateam.data.importers._outputs import expand_scores


def ranked(**scores):
    return [{"label": label, "score": scores[label]} for label in sorted(scores, key=scores.get, reverse=True)]


OUTPUT = [ranked(a=0.7, b=0.2, c=0.1), ranked(a=0.1, b=0.3, c=0.6)]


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


def lone(label, scores, truth):
    return pd.DataFrame({"out": [{"label": label, "score": score} for score in scores], "truth": list(truth)})


@pytest.mark.parametrize("scores", [[0.9, 0.6], [0.9, 0.2]])
@pytest.mark.parametrize("label", ["LABEL_0", "toxic"])
def test_a_lone_sigmoid_is_read_only_as_the_class_that_the_user_names(label, scores):
    with pytest.raises(InputError, match=r"one sigmoid output.*--columns 'p_1=out'"):
        log_of(lone(label, scores, "10"))
    for columns in ({"p_1": "out"}, {"score": "out"}):
        assert log_of(lone(label, scores, "10"), **columns).probs[:, 1] == pytest.approx(scores)


def test_a_lone_sigmoid_saved_bare_is_not_read_as_a_top_class(tmp_path):
    output = [{"label": "LABEL_0", "score": score} for score in (0.9, 0.6)]
    (tmp_path / "out.json").write_text(json.dumps(output))
    with pytest.raises(InputError, match="one sigmoid output"):
        log_of(tmp_path / "out.json")


def test_a_lone_label_that_is_a_class_needs_no_naming():
    log = log_of(lone("toxic", [0.9, 0.2], ["toxic", "fine"]))
    assert (log.classes, log.probs[:, 1].tolist()) == (("fine", "toxic"), [0.9, 0.2])


def test_a_policy_remembers_which_class_a_lone_sigmoid_is_of():
    rng = np.random.default_rng(0)
    scores = rng.random(200)
    policy = ct.plan(lone("LABEL_0", scores, (rng.random(200) < scores) * 1), columns={"p_1": "out"}).policy
    for score, label in ((0.95, "1"), (0.05, "0"), (0.97, "1")):
        assert policy.decide({"out": [{"label": "LABEL_0", "score": score}]})["label"] == label


def test_one_of_two_outputs_is_named_or_asked_for():
    frame = pl.DataFrame({"small": OUTPUT, "large": OUTPUT[::-1]})
    with pytest.raises(InputError, match="--columns question=small"):
        log_of(frame)
    assert log_of(frame, question="large").probs[:, 0] == pytest.approx([0.1, 0.7])


@pytest.mark.parametrize("top_k", [1, 2])
@pytest.mark.parametrize(
    ("labels", "classes"), [(("POS", "NEG"), ["pos", "neg"]), (("LABEL_0", "LABEL_1"), ["0", "1"])]
)
def test_a_class_label_is_read_by_name_or_by_number_as_the_model_has_it(tmp_path, top_k, labels, classes):
    outputs = [
        ranked(**dict(zip(labels, scores, strict=True)))[:top_k] for scores in ([0.9, 0.1], [0.2, 0.8], [0.6, 0.4])
    ]
    path = as_dataset(tmp_path / "test.parquet", {"label": [0, 1, -1], "out": outputs}, label=["pos", "neg"])
    log = log_of(path, truth="label")
    read = {name and name.lower(): probs.max() for name, probs in zip(truths(log), log.probs, strict=True)}
    assert read == pytest.approx({classes[0]: 0.9, classes[1]: 0.8, None: 0.6})
    assert (log.probs.argmax(axis=1) == log.truth).sum() == 2


@pytest.mark.parametrize("column", ["label", "predicted", "pred_label", "y_pred"])
def test_the_score_of_a_top_class_is_not_read_as_that_of_class_1(column):
    frame = pl.DataFrame({column: [0, 1] * 10, "score": np.linspace(0.6, 0.99, 20), "truth": [0, 1] * 10})
    with pytest.raises(InputError, match=f"--columns prediction={column} --columns confidence=score"):
        log_of(frame)


def test_top_scores_too_low_for_one_distribution_are_noted():
    frame = pl.DataFrame({"out": [ranked(toxic=0.9), ranked(insult=0.01)], "truth": ["toxic", "fine"]})
    assert "In 1 row the scores cannot sum to 1" in noted(log_of(frame))
