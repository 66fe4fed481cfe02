import pandas as pd
import polars as pl
import pytest
from exports import as_dataset, log_of, noted, said, truths, written

from calibrateam import InputError

VOTES = [("a", "ham"), ("a", "spam"), ("b", "spam")]


def flat(item, suggestion, score, *responses):
    return {
        "id": item,
        "status": "completed",
        "text": "hello",
        "truth": "ham",
        "kind.responses": [value for value, _, _ in responses] or None,
        "kind.responses.users": [user for _, user, _ in responses] or None,
        "kind.responses.status": [status for _, _, status in responses] or None,
        "kind.suggestion": suggestion,
        "kind.suggestion.score": score,
        "kind.suggestion.agent": "v1",
    }


FLAT = [
    flat("a", "ham", 0.9, ("ham", "u1", "submitted"), ("spam", "u2", "submitted")),
    flat("b", "spam", 0.8, ("ham", "u1", "discarded"), ("spam", "u2", "submitted"), ("ham", "u3", "draft")),
    flat("c", "spam", 0.7),
]


def test_a_list_of_responses_is_several_votes_in_any_container(tmp_path):
    pl.DataFrame(FLAT).write_parquet(tmp_path / "a.parquet")
    pd.DataFrame(FLAT).to_csv(tmp_path / "lists.csv", index=False)
    arrays = pl.DataFrame(FLAT).to_pandas()
    arrays.to_csv(tmp_path / "arrays.csv", index=False)
    written(tmp_path, FLAT, "a.jsonl")
    for source in (arrays, pl.DataFrame(FLAT), *tmp_path.iterdir()):
        log = log_of(source)
        assert (said(log), log.vocabulary.reviewers, truths(log)) == (VOTES, ("u1", "u2"), ["ham"] * 3)
        assert log.probs[:, 1] == pytest.approx([0.1, 0.8, 0.7])
        assert "Drafts and discarded responses left out: 2" in noted(log)


def test_the_exports_own_names_can_be_given():
    names = {"item": "id", "prediction": "kind.suggestion", "confidence": "kind.suggestion.score"}
    assert said(log_of(pl.DataFrame(FLAT), human="kind.responses", **names)) == VOTES
    assert log_of(pl.DataFrame(FLAT), assisted="kind.responses").ballots.only_assisted


def nested(item, suggestion, *values):
    responses = [{"value": value, "user_id": f"u{n}"} for n, value in enumerate(values)]
    return {
        "id": f"record-{item}",
        "fields": {"text": "hello"},
        "metadata": {"item": item},
        "suggestions": {"kind": {"value": suggestion, "score": 0.9, "agent": None}},
        "responses": {"remark": [{"value": "Hard.", "user_id": "u0"}], "kind": responses},
        "vectors": {},
        "status": "completed",
    }


def test_nested_records_are_read_at_the_question_that_has_suggestions(tmp_path):
    path = written(tmp_path, [nested("a", "ham", "ham", "spam"), nested("b", "spam", "spam")])
    assert said(log_of(path)) == VOTES
    assert "The votes are the answers to 'kind'" in noted(log_of(path))
    assert log_of(path, assisted="kind.responses").ballots.only_assisted


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind.responses": [["ham", "spam"], ["ham"]]}, "'ham', 'spam' were all chosen"),
        ({"kind.responses.users": ["u1"]}, "differ in number"),
        ({"kind.suggestion": None}, "has no suggestion"),
    ],
)
def test_records_that_are_no_log(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        log_of(written(tmp_path, [FLAT[0] | change]))


@pytest.mark.parametrize("labels", [("spam", "ham"), ("1", "0")])
def test_numbered_suggestions_get_their_names_from_parquet_and_are_refused_without(tmp_path, labels):
    records = [
        flat(label, code, 0.9, (label, "u1", "submitted")) | {"truth": label} for code, label in enumerate(labels)
    ]
    log = log_of(as_dataset(tmp_path / "train.parquet", records, **{"kind.suggestion": labels}))
    assert log.probs[[0, 1], log.truth] == pytest.approx([0.9, 0.9])
    with pytest.raises(InputError, match=r"to_datasets and to_hub replace.*Parquet"):
        log_of(written(tmp_path, records, "train.jsonl"))


def test_the_feedback_records_of_version_1_are_read(tmp_path):
    def record(item, *values):
        responses = [{"user_id": f"u{n}", "value": value, "status": "submitted"} for n, value in enumerate(values)]
        about = {"type": "model", "score": 0.8, "agent": None}
        own = {"kind": responses, "kind-suggestion": "spam", "kind-suggestion-metadata": about}
        return own | {"external_id": item, "metadata": '{"truth": "ham"}'}

    log = log_of(written(tmp_path, [record("a", "ham", "spam"), record("b", "spam")], "train.jsonl"))
    assert (said(log), truths(log), log.probs[:, 1].tolist()) == (VOTES, ["ham"] * 2, [0.8] * 2)
