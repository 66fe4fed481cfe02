"""The files in label_studio/ are real exports. Reviews belong to the paid edition, so those are written here."""

from pathlib import Path

import polars as pl
import pytest
from exports import from_json, log_of, noted, said, texts, truths, written

from calibrateam import InputError
from calibrateam.data import Wanted, read_current

REAL = Path(__file__).with_name("label_studio")
SCORES = pl.DataFrame({"item": ["a", "b", "c"], "p_spam": [0.1, 0.4, 0.8], "p_ham": [0.9, 0.6, 0.2]})
BLIND = [("a", "ham"), ("a", "spam"), ("b", "spam")]


@pytest.mark.parametrize("name", ["blind.json", "blind-snapshot.json", "blind-min.json", "blind.csv"])
@pytest.mark.parametrize("order", [1, -1])
def test_every_form_of_export_gives_the_same_votes(name, order):
    log = log_of([REAL / name, SCORES][::order])
    assert (said(log), truths(log)) == (BLIND, ["ham", "spam", "spam"])
    assert log.probs[:, 1] == pytest.approx([0.1, 0.4, 0.8])
    assert "'kind'" in noted(log)


def test_a_snapshot_has_every_prediction():
    log = log_of(REAL / "blind-snapshot.json")
    assert log.probs[:, 1] == pytest.approx([0.1, 0.4, 0.8])
    assert log.vocabulary.reviewers == ("ann@example.org",)
    assert "Cancelled annotations left out: 1" in noted(log)


def test_the_default_export_has_the_predictions_of_annotated_tasks():
    log = log_of(REAL / "blind.json")
    assert (said(log), log.probs[:, 1].tolist()) == (BLIND, pytest.approx([0.1, 0.4]))
    assert "1 item ('c'), first in record 3" in noted(log)
    assert "lists only the ids of its predictions" in noted(log)


def test_an_annotation_that_began_from_a_prediction_is_assisted_and_a_bulk_copy_is_no_vote():
    log = log_of([REAL / "prefilled.json", SCORES])
    assert log.ballots.only_assisted
    assert said(log, log.ballots.assisted) == [("a", "ham"), ("b", "spam")]
    assert "which nobody judged: 1" in noted(log)


def test_a_real_import_is_no_truth_and_models_in_turn_are_read_together():
    log = log_of(REAL / "imported-snapshot.json")
    assert (said(log), truths(log), log.probs.argmax(axis=1).tolist()) == ([("a", "spam")], ["ham", "spam"], [0, 1])
    for note in ("as ground truth by default", "no confidences", "'v1' (1 task), 'v2' (1 task)"):
        assert note in noted(log)


@pytest.mark.parametrize("name", ["questions-snapshot.json", "questions-min.json", "questions.csv"])
def test_the_question_that_fits_the_classes_is_read_and_named(name):
    log = log_of([REAL / name, SCORES])
    assert said(log) == [("a", "ham"), ("b", "spam")]
    assert "The votes are the answers to 'kind'" in noted(log)
    topics = SCORES.rename({"p_spam": "p_money/loan", "p_ham": "p_pets"})
    assert said(log_of([REAL / name, topics], question="topic", truth="")) == [("a", "pets"), ("b", "money/loan")]
    with pytest.raises(InputError, match=r"no question 'knid'\. Name one of 'kind'"):
        log_of([REAL / name, SCORES], question="knid")


@pytest.mark.parametrize("name", ["blind.json", "blind-min.json", "blind.csv"])
def test_exports_that_overlap_count_each_vote_once(tmp_path, name):
    for day in "12":
        (tmp_path / f"{day}-{name}").write_bytes((REAL / name).read_bytes())
    log = log_of([str(tmp_path / "*"), SCORES])
    assert said(log) == BLIND
    assert "repeats their 'annotation_id': 3" in noted(log)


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


HAM, SPAM = [chose("ham", score=0.9)], [chose("spam", score=0.8)]


def tasks_log(tmp_path, *tasks, **columns):
    return log_of(written(tmp_path, tasks), **columns)


def test_an_uploaded_id_is_the_item(tmp_path):
    assert texts(from_json(tmp_path, [task(1, [chose("spam")], itemId=2)]), "item", "task_id") == [("2", "1")]
    assert "--columns item=id" in " ".join(from_json(tmp_path, [task(1, [chose("spam")], id=2)]).notes)
    assert said(tasks_log(tmp_path, task(1, [chose("spam")], HAM, id=2), item="id")) == [("2", "spam")]


@pytest.mark.parametrize(
    ("fields", "is_vote"),
    [
        ({"reviews": [{"id": 1, "accepted": False}]}, False),
        ({"reviews": [{"id": 10, "accepted": True}, {"id": 9, "accepted": False}]}, True),
        ({"last_action": "rejected"}, False),
        ({"last_action": "fixed_and_accepted"}, False),
        ({"last_action": "prediction"}, False),
        ({"parent_annotation": 4, "lead_time": None}, False),
        ({"last_action": "accepted"}, True),
    ],
)
def test_only_a_persons_own_standing_annotation_is_a_vote(tmp_path, fields, is_vote):
    log = tasks_log(tmp_path, task(1, [chose("ham", **fields)], HAM), task(2, [chose("spam")], SPAM))
    assert said(log) == [("1", "ham")] * is_vote + [("2", "spam")]
    assert ("Annotations left out" in noted(log)) != is_vote


def test_assisted_annotations_are_kept_apart_from_independent_ones(tmp_path):
    tasks = task(1, [chose("ham", parent_prediction=3, lead_time=2)], HAM), task(2, [chose("spam")], SPAM)
    log = tasks_log(tmp_path, *tasks)
    assert (said(log), said(log, log.ballots.assisted)) == ([("2", "spam")], [("1", "ham")])
    assert said(tasks_log(tmp_path, *tasks, human="")) == [("1", "ham")]


def test_of_a_repeated_task_the_latest_copy_counts(tmp_path):
    old, new = (task(1, [chose(x)], SPAM) | {"updated_at": day} for x, day in (("spam", "01"), ("ham", "02")))
    assert said(tasks_log(tmp_path, new, old)) == said(tasks_log(tmp_path, old, new)) == [("1", "ham")]


def test_ground_truth_annotations_overrule_an_uploaded_truth_and_say_so(tmp_path):
    starred = task(1, [chose("spam", ground_truth=True, lead_time=3)], HAM, gold="ham")
    log = tasks_log(tmp_path, starred, task(2, [], SPAM, gold="ham"))
    assert truths(log) == ["spam", "ham"]
    assert "contradict and overrule it in 1 task" in noted(log)


def test_imported_ground_truth_is_believed_with_a_caution_unless_tasks_have_several(tmp_path):
    ham, spam = (chose(x, ground_truth=True, lead_time=None) for x in ("ham", "spam"))
    log = tasks_log(tmp_path, task(1, [spam], HAM))
    assert (truths(log), "taken at their word" in noted(log)) == (["spam"], True)
    assert said(tasks_log(tmp_path, task(1, [ham, spam], HAM))) == [("1", "ham"), ("1", "spam")]


@pytest.mark.parametrize("name", ["score", "Score", "confidence", "prediction", "p_value"])
def test_an_uploaded_field_does_not_displace_the_predictions(tmp_path, name):
    log = tasks_log(tmp_path, task(1, [], HAM, **{name: 0.3}), task(2, [], SPAM, **{name: 0.4}))
    assert log.probs[:, 1] == pytest.approx([0.1, 0.8])
    assert f"data.{name}" in log.unused


def test_uploaded_probabilities_of_the_classes_say_more_than_a_prediction(tmp_path):
    assert tasks_log(tmp_path, task(1, [], HAM, p_ham=0.7, p_spam=0.3)).probs.tolist() == [[0.7, 0.3]]


def test_a_default_score_among_real_ones_is_no_confidence(tmp_path):
    log = tasks_log(tmp_path, task(1, [], HAM), task(2, [], SPAM), task(3, [], [chose("ham", score=0.0)]))
    assert (len(log), "score is empty or 0" in noted(log)) == (2, True)


def test_rival_models_are_never_picked_among(tmp_path):
    v1, v2 = chose("spam", model_version="v1", score=0.6), chose("ham", model_version="v2", score=0.8)
    tasks = task(1, [chose("spam")], [v1, v2]), task(2, [chose("spam")], [v1])
    with pytest.raises(InputError, match=r"by 'v1', 'v2'.*--columns prediction=prediction\.v"):
        tasks_log(tmp_path, *tasks)
    log = tasks_log(tmp_path, *tasks, prediction="prediction.v2", confidence="confidence.v2")
    assert log.probs.tolist() == [pytest.approx([0.8, 0.2])]


def current(tmp_path, versions, **columns):
    """What a plan reads of tasks that were each predicted by one of the versions, or by none."""
    tasks = [
        task(n, [chose(label)], [chose(label, model_version=version, score=0.8)] * bool(version))
        for n, (version, label) in enumerate(zip(versions, ["ham", "spam"] * 3, strict=True), 1)
    ]
    return read_current(from_json(tmp_path, tasks), Wanted(columns), None)


@pytest.mark.parametrize(("chosen", "items"), [("v1", ["1", "2"]), ("v2", ["3", "4"]), (None, ["3", "4"])])
def test_a_plan_reads_the_chosen_or_else_the_latest_of_versions_that_took_turns(tmp_path, chosen, items):
    columns = {role: f"{role}.{chosen}" for role in ("prediction", "confidence") if chosen}
    assert current(tmp_path, ["v1", "v1", "v2", "v2", None, None], **columns).items.ids.to_list() == items


def test_a_version_for_each_task_is_named_as_the_cause_of_too_small_a_log(tmp_path):
    with pytest.raises(InputError, match=r"1 row of the latest version, '6'.*--columns model_version="):
        current(tmp_path, "123456")
    assert len(current(tmp_path, "123456", model_version="")) == 6


def test_task_numbers_are_not_joined_to_what_may_be_uploaded_ids(tmp_path):
    export = written(tmp_path, [task(1, [chose("ham")], id=0), task(2, [chose("spam")], id=1)])
    scores = pl.DataFrame({"item": [0, 1], "p_ham": [0.9, 0.2], "p_spam": [0.1, 0.8]})
    with pytest.raises(InputError, match="item=id,item for the first, or item=task_id,item"):
        log_of([export, scores])
    assert said(log_of([export, scores], item="id,item")) == [("0", "ham"), ("1", "spam")]
    assert said(log_of([export, scores.rename({"item": "task_id"})])) == [("1", "ham")]


@pytest.mark.parametrize("columns", [{"question": "rude"}, {"human": "human.rude"}])
def test_a_question_brings_its_own_predictions_and_truth(tmp_path, columns):
    def both(spam, rude, **fields):
        return chose(spam, **fields) | {"result": chose(spam)["result"] + chose(rude, question="rude")["result"]}

    tasks = [task(1, [both("yes", "no"), both("no", "yes", ground_truth=True)], [both("yes", "no", score=0.9)])]
    with pytest.raises(InputError, match=r"any of 'kind', 'rude'.*--columns question="):
        tasks_log(tmp_path, *tasks)
    log = tasks_log(tmp_path, *tasks, **columns)
    assert (said(log), truths(log), log.probs[0, 0]) == ([("1", "no")], ["yes"], 0.9)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (task(1, [chose("a", "b")]), "record 1: 'a', 'b' were all chosen"),
        (task(1, [chose("a", "b"), chose("c", question="tone")], [chose("a", score=1)]), "'a', 'b' were all chosen"),
        (task(1, [chose("a", ground_truth=True), chose("b", ground_truth=True)]), "both 'a' and 'b'"),
        (task(1, [{"result": [{"type": "rectanglelabels", "value": {"x": 1}}]}]), "uses Choices"),
        (task(1, [{"result": [{"value": {"start": 0, "end": 4, "choices": ["ham"]}}]}], HAM), "single regions"),
        (task(1, [chose("a", prediction={})], [501]), "lists only the ids of its predictions. Export a snapshot"),
        (task(1, [chose("a")]), "has no prediction"),
    ],
)
def test_exports_that_are_no_log(tmp_path, record, message):
    with pytest.raises(InputError, match=message):
        tasks_log(tmp_path, record)


def test_predictions_under_another_name_than_the_votes_are_not_taken_for_a_log_without_votes(tmp_path):
    tasks = task(1, [chose("spam")], [chose("ham", question="label", score=0.9)], truth="spam")
    with pytest.raises(InputError, match=r"question=kind,prediction=prediction\.label,confidence=confidence\.label"):
        tasks_log(tmp_path, tasks)
    log = tasks_log(tmp_path, tasks, question="kind", prediction="prediction.label", confidence="confidence.label")
    assert (said(log), log.probs[0, 0]) == ([("1", "spam")], 0.9)


def test_a_table_of_truths_fills_the_gaps_in_a_questions_ground_truth(tmp_path):
    tasks = [task(1, [chose("spam", ground_truth=True), chose("rude", question="tone")], HAM), task(2, [], SPAM)]
    log = log_of([written(tmp_path, tasks), pl.DataFrame({"item": [2], "truth": ["ham"]})])
    assert truths(log) == ["spam", "ham"]


def test_a_flat_export_is_known_whatever_the_case_of_its_headers():
    assert said(log_of([pl.read_csv(REAL / "blind.csv").rename(str.upper), SCORES])) == BLIND


def test_dotted_names_in_a_plain_table_are_no_questions():
    assert log_of(SCORES.with_columns(pl.lit("ham").alias("human.note"))).unused == ("human.note",)
