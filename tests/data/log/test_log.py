"""Reading a table as a log: which column is what, and how labels are matched."""

import json

import numpy as np
import polars as pl
import pytest

from calibrateam import InputError
from calibrateam.data import Wanted, load_table, read_log

CLEAN = """item,p_cat,p_dog,human,reviewer,truth
a,0.9,0.1,cat,ann,cat
a,0.9,0.1,dog,bo,cat
b,0.2,0.8,dog,ann,dog
c,0.5,0.5,,,
"""


@pytest.fixture
def read(tmp_path):
    def read_(*texts, **options):
        paths = [tmp_path / f"file{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        wanted = Wanted(**options)
        return read_log(load_table(paths, "the log", wanted), wanted)

    return read_


def content(log):
    votes = log.votes
    return (
        log.probs.round(6).tolist(),
        log.truth.tolist(),
        sorted(zip(votes.item.tolist(), votes.label.tolist(), strict=True)),
    )


EXPECTED = ([[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]], [0, 1, -1], [(0, 0), (0, 1), (1, 1)])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        (CLEAN.replace("item,p_cat,p_dog,human,reviewer,truth", " Task ,P cat,P_dog,HUMAN,Worker,Y True"), {}),
        (CLEAN.replace("item", "itemId").replace("truth", "GroundTruth"), {}),
        ("# Export\n# of a, b, c, d, e, f, g\n" + CLEAN + "\nExported by Ann\nDo not share\n", {}),
        ("Report,Q1,North,draft,by,Ann\n" + CLEAN + "(4 rows)\n", {}),
        ("truth,p_dog,item,Human1,human-2\ncat,0.1,a,cat,dog\ndog,0.8,b,,dog\n,0.5,c,,\n", {}),
        (CLEAN.replace(",cat,ann,cat", ", Cat ,ann,CAT").replace(",,,", ",NA,,None"), {}),
        (CLEAN.replace("p_", "prob.").replace("truth", "answer"), {"columns": {"p_": "prob.", "truth": "answer"}}),
        ("truth,p_dog,item,human_1,human_2\ncat,0.1,a,cat,dog\ndog,0.8,b,,dog\n,0.5,c,,\n", {}),
        ("item,p_dog,p_cat,votes_dog,votes_cat,truth\nc,0.5,0.5,0,,\nb,0.8,0.2,1,0,dog\na,0.1,0.9,1,1,cat\n", {}),
        ("item,score,human,truth\na,0.1,0,0.0\na,0.1,1.0,\nb,0.8,1,1\nc,0.5,,\n", {}),
        ("item,score,human,truth\na,10%,no,False\na,10%,Yes,false\nb,80%,yes,TRUE\nc,50%,,\n", {}),
        (
            "item,logit_cat,logit_dog,human,truth\na,2.1972246,0,cat,cat\na,2.1972246,0,dog,cat\nb,1,2.3862944,dog,dog\nc,-4,-4,,\n",
            {},
        ),
        (
            "item,prediction,confidence,human,truth\na,cat,0.9,cat,cat\na,cat,0.9,dog,cat\nb,dog,0.8,dog,dog\nc,dog,0.5,,\n",
            {},
        ),
        (CLEAN.replace("c,0.5,0.5,,,", "c,0.5,0.5,Unsure,bo,"), {"abstentions": ["unsure"]}),
    ],
)
def test_each_way_of_writing_one_log(read, text, options):
    probs, *rest = content(read(text, **options))
    np.testing.assert_allclose(probs, EXPECTED[0], atol=1e-3)
    assert tuple(rest) == EXPECTED[1:]


def test_what_was_renamed_or_left_out_is_said(read):
    notes = " ".join(read(CLEAN.replace("truth", "y_true").replace("reviewer", "shift")).notes)
    assert "'y_true' as truth" in notes
    assert "not used: 'shift'" in notes


def test_a_last_row_of_words_is_a_remark_only_where_it_is_set_apart(read):
    assert "below the table were left out: 'Exported by Ann'" in " ".join(read(CLEAN + "\nExported by Ann\n").notes)
    with pytest.raises(InputError, match="row 6: the probability is empty"):
        read(CLEAN + "item d,,,,,\n")


def test_columns_of_votes_do_not_also_name_the_reviewers(read):
    log = read("score,reviewer_1,reviewer_2\n0.9,1,0\n", columns={"human_": "reviewer_"})
    assert (sorted(log.votes.label), log.vocabulary.reviewers) == ([0, 1], ())


def test_classes_may_be_named_like_gaps_and_ids_stay_text(read):
    log = read(
        "item,p_NA,p_None,truth\n007,0.9,0.1,NA\n7,0.2,0.8,None\n90071992547409931,0.5,0.5,\n90071992547409932,0.5,0.5,\n"
    )
    assert (log.classes, log.truth.tolist()) == (("NA", "None"), [0, 1, -1, -1])
    assert log.items.ids.to_list() == ["007", "7", "90071992547409931", "90071992547409932"]


def test_an_abstention_is_a_review_without_a_vote(read):
    log = read(CLEAN.replace("c,0.5,0.5,,,", "c,0.5,0.5,skip,bo,"), abstentions=["skip"])
    assert (log.reviewed.tolist(), len(log.votes), log.ballots.abstentions.item.tolist()) == ([True] * 3, 3, [2])


@pytest.mark.parametrize(
    ("columns", "cells", "confidence"),
    [
        ("human,human_confidence", ["dog,4", "cat,"], [4, np.nan]),
        ("human,human_confidence", ["dog,High", "cat,very low"], [0.7, 0.1]),
        ("human,human_p_dog", ["dog,0.6", "cat,0.1"], [0.6, 0.9]),
        ("human_p_cat,human_p_dog", ["0.4,0.6", "0.9,0.1"], [0.6, 0.9]),
    ],
)
def test_stated_confidence(read, columns, cells, confidence):
    votes = read(f"item,p_cat,p_dog,{columns}\na,0.5,0.5,{cells[0]}\nb,0.5,0.5,{cells[1]}\n").votes
    assert votes.label.tolist() == [1, 0]
    np.testing.assert_allclose(votes.confidence, confidence)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("score,truth\n0.2,0\n2.5,1\n", "row 3: 2.5 is not a probability"),
        (
            "label,score,truth\n" + "0,0.9,0\n1,0.8,1\n0,0.7,0\n" * 10,
            "--columns prediction=label --columns confidence=score",
        ),
        (
            "prediction,score\n" + "0,0.9\n1,0.8\n0,0.7\n" * 10,
            "--columns prediction=prediction --columns confidence=score",
        ),
        ("prediction,confidence\n" + "no,0.1\nyes,0.8\nno,0.5\n" * 10, "--columns 'p_yes=confidence'"),
        ("prediction,confidence,truth\nLABEL_0,0.9,0\nLABEL_1,0.8,1\n", "Give each class one name"),
        ("item,score\n1.23457E+17,0.9\n1.23457E+17,0.9\n", "rounded the ids"),
        ("score,human\n0.2,0\n0.9,1\n0.1,skip\n", "--abstentions"),
        ("score,truth\n0.2,ham\n0.9,spam\n", "--columns 'p_spam=score'"),
        ("score,truth\n0.2,a\n0.9,b\n0.1,c\n", "one score can describe two classes"),
        (CLEAN.replace("b,0.2", ",0.2"), "row 4: the item id is empty"),
        (CLEAN.replace("dog,bo", "skip,bo"), "row 3: 'skip' is not one of the classes.*--abstentions"),
        ("p_a,p_b,human,votes_a\n0.5,0.5,a,1\n", "the same ones twice"),
        ("p_a,p_b,votes_a\n0.5,0.5,0.3\n", "not a count of votes"),
        ("p_a,p_b,y_true,gold\n0.5,0.5,a,b\n", "could each be the truth"),
        ("p_a,p_b,human,review_prob\n0.5,0.5,a,0\n", "row 2: the chance is 0, yet the item was reviewed"),
        ("p_a,p_b,truth,truth_prob\n0.5,0.5,a,1.5\n", "must be a chance"),
        ("p_a,p_b,human,human_confidence\n0.5,0.5,a,quite\n", "'quite' is no confidence"),
        ("p_a,p_b,human_p_a,human_p_b\n0.5,0.5,0.2,0.2\n", "do not sum to 1"),
    ],
)
def test_what_cannot_be_read_is_named(read, text, message):
    with pytest.raises(InputError, match=f"file0.csv.*{message}"):
        read(text)


SCORES = "item,p_cat,p_dog\na,0.9,0.1\nb,0.2,0.8\nc,0.5,0.5\n"
VOTES = "task,worker,human\nb,ann,dog\nzz,bo,cat\na,ann,cat\na,bo,dog\n"
TRUTH = "item,truth\nb,dog\na,cat\n"


@pytest.mark.parametrize("order", [(SCORES, VOTES, TRUTH), (TRUTH, VOTES, SCORES), (VOTES, SCORES, TRUTH)])
def test_separate_files_are_joined_and_strays_counted(read, order):
    log = read(*order)
    assert content(log) == EXPECTED
    assert log.vocabulary.reviewers == ("ann", "bo")
    assert any("Left out 1 row" in note and "'zz'" in note for note in log.notes)
    assert sum("has no row for 1 item" in note for note in log.notes) == 2


@pytest.mark.parametrize(
    "truths",
    [
        ("truth\na,cat\nb,NA", "truth\na,NA\nb,dog"),
        ("truth\na,Cat\nb,", "gold\na,cat\nb,dog"),
        ("Truth\na,cat\nb,", "truth\nb,dog"),
        ("truth,created\na,cat,May\nb,,May", "truth,created\nb,dog,June"),
    ],
)
def test_one_file_fills_the_gaps_of_another_however_each_is_written(read, truths):
    assert content(read(SCORES, VOTES, *(f"item,{text}\n" for text in truths))) == EXPECTED


def test_joined_files_must_agree_on_all_that_is_used(read):
    with pytest.raises(InputError, match="this is 'NA', but row 2"):
        read("item,p_NA,p_EU,truth\na,0.5,0.5,NA\n", "item,truth\na,EU\n")
    with pytest.raises(InputError, match="this is 'north', but row 2"):
        read("item,score,site\na,0.5,north\n", "item,truth,site\na,1,south\n", features=["site"])


def test_a_whole_distribution_is_preferred_to_a_top_class(read):
    assert content(read("item,prediction,confidence,truth\na,dog,0.6,cat\nb,dog,0.6,dog\n", SCORES, VOTES)) == EXPECTED


def test_joining_matches_ids_that_went_through_a_float(read):
    assert read("item,score\n1,0.2\n2,0.9\n", "item,truth\n2.0,1\n1.0,0\n").truth.tolist() == [0, 1]


def test_the_table_of_votes_replaces_a_single_vote_and_says_so(read):
    log = read("item,p_cat,p_dog,human\na,0.9,0.1,dog\nb,0.2,0.8,cat\nc,0.5,0.5,cat\n", VOTES, TRUTH)
    assert content(log) == EXPECTED
    assert any("votes were taken from" in note for note in log.notes)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ((SCORES, "truth\ncat\n"), "file1.csv.*no item column"),
        ((SCORES, "item,truth\nx,cat\n"), "no id matches"),
        ((SCORES, VOTES.replace("human", "decision")), "none of its columns would be used.*--columns human=NAME"),
        ((CLEAN, VOTES), "several rows for one item"),
        ((SCORES, VOTES.replace("bo,dog", "bo,fox")), "file1.csv', column 'human', row 5"),
        ((CLEAN, "item,truth\na,dog\n"), "column 'truth'.*'cat', but row 2 of"),
    ],
)
def test_files_that_cannot_be_joined(read, texts, message):
    with pytest.raises(InputError, match=message):
        read(*texts)


def test_hugging_face_output_is_aligned_by_label():
    output = [
        [{"label": "dog", "score": 0.8}, {"label": "cat", "score": 0.2}],
        [{"label": "cat", "score": 0.7}, {"label": "dog", "score": 0.3}],
    ]
    log = read_log(
        load_table(pl.DataFrame({"item": [1, 2], "output": output, "truth": ["dog", "cat"]}), "the log", Wanted()),
        Wanted(),
    )
    assert content(log) == ([[0.2, 0.8], [0.7, 0.3]], [1, 0], [])


def test_a_class_takes_its_commonest_spelling(read):
    log = read("prediction,confidence\nBilling,0.9\nbilling,0.8\nbilling,0.7\nbug,0.6\nBug ,0.6\nbug,0.9\n")
    assert log.classes == ("billing", "bug")


def test_a_third_label_beside_one_score_is_pointed_at(read):
    with pytest.raises(InputError, match=r"column 'truth', row 8: .*'pending' is a third"):
        read("p_ill,truth\n" + "0.9,ill\n0.1,well\n" * 3 + "0.5,pending\n")


def test_a_confidence_out_of_100_is_read_when_declared(read):
    text = "prediction,sure\na,90\nb,1\nc,75%\n"
    with pytest.raises(InputError, match=r"row 2: .*confidence_percent=sure"):
        read(text, columns={"confidence": "sure"})
    expected = read("prediction,confidence\na,0.9\nb,0.01\nc,0.75\n").probs
    np.testing.assert_allclose(read(text, columns={"confidence_percent": "sure"}).probs, expected)


def test_an_unusable_prediction_is_given_a_remedy_that_works(read):
    with pytest.raises(InputError, match="any class with the confidence 0"):
        read("prediction,confidence\na,0.9\n,0.8\nb,0.7\nc,0.7\n")
    assert read("prediction,confidence\na,0.9\na,0\nb,0.7\nc,0.7\n").probs.max(1).min() == pytest.approx(
        1 / 3, abs=1e-3
    )


def test_reviewers_who_differ_only_in_spelling_are_pointed_out(read):
    assert "'Ann', 'ann' were counted as different people" in " ".join(read(CLEAN.replace("bo", "Ann")).notes)
    assert not read(CLEAN).notes


def test_high_risks_and_missing_answers_are_not_taken_for_another_kind_of_score(read):
    assert read("prediction,score\n" + "0,0.6\n0,0.8\n1,0.8\n1,0.9\n" * 10).probs[:, 1].max() == 0.9
    assert len(read("prediction,confidence\n" + "ok,0.9\n" * 29 + "spam,0\n" * 6)) == 35


def top_only(**more):
    columns = {"item": range(6), "prediction": ["ham", "spam"] * 3, "confidence": [0.9] * 6}
    return pl.DataFrame(columns | more)


def as_log(source, **options):
    wanted = Wanted(**options)
    return read_log(load_table(source, "the log", wanted), wanted)


@pytest.mark.parametrize("column", ["human", "human_2", "assisted"])
@pytest.mark.parametrize("stray", ["spma", "unsure", "{}"])
def test_a_vote_that_only_the_votes_have_is_no_class_unless_it_is_declared(column, stray):
    log = top_only(**{column: ["ham", "spam", stray, "spam", "ham", "ham"]})
    with pytest.raises(InputError, match=f"column '{column}', row 3: the vote .* --columns 'classes="):
        as_log(log)
    assert as_log(log, abstentions=[stray]).classes == ("ham", "spam")
    assert set(as_log(log, columns={"classes": stray}).classes) == {"ham", "spam", stray}
    assert set(as_log(log.with_columns(truth=pl.col(column))).classes) == {"ham", "spam", stray}


def test_a_stray_vote_is_no_class_of_a_language_model_either():
    def reply(answer, other):
        tokens = [{"token": answer, "logprob": -0.1}, {"token": other, "logprob": -2.5}]
        return json.dumps({"content": [tokens[0] | {"top_logprobs": tokens}]})

    log = pl.DataFrame({"logprobs": [reply("ham", "spam"), reply("spam", "ham")] * 2})
    log = log.with_columns(human=pl.Series(["ham", "spam", "unsure", "spam"]))
    with pytest.raises(InputError, match="row 3: the vote 'unsure' is no class"):
        as_log(log)
    assert as_log(log, columns={"classes": "unsure"}).classes == ("ham", "spam", "unsure")


def test_the_votes_may_name_the_second_class_or_those_of_a_long_tail():
    assert as_log(top_only(prediction=["ham"] * 6, human=["ham", "spam"] * 3)).classes == ("ham", "spam")
    names = [f"k{number}" for number in range(31)]
    log = as_log(pl.DataFrame({"prediction": names[:30], "confidence": 0.9, "human": names[1:]}))
    assert list(log.classes) == names
    assert "never predicts 'k30'" in " ".join(log.notes)


def test_labels_that_are_nearly_all_different_are_refused():
    names = [f"k{number}" for number in range(9000)]
    with pytest.raises(InputError, match="9,000 different labels in 9,000 rows"):
        as_log(pl.DataFrame({"prediction": names, "confidence": 0.9, "truth": names}))


@pytest.mark.parametrize("names", ["id,post_id,doc", "doc, post_id,id,other"])
def test_tables_with_different_names_for_the_id_are_joined(names):
    scores = pl.DataFrame({"id": ["a", "b"], "p_x": [0.9, 0.2], "p_y": [0.1, 0.8]})
    votes = pl.DataFrame({"post_id": ["b", "b", "a"], "human": ["y", "y", "x"]})
    truths = pl.DataFrame({"doc": ["b", "a"], "truth": ["x", "y"]})
    log = as_log([scores, votes, truths], columns={"item": names})
    assert log.items.ids.to_list() == ["a", "b"]
    assert (log.votes.item.tolist(), log.votes.label.tolist(), log.truth.tolist()) == ([0, 1, 1], [0, 1, 1], [1, 0])
    assert as_log(scores, columns={"item": names}).items.ids.to_list() == ["a", "b"]


def test_a_table_with_two_of_the_names_for_the_id_takes_the_one_in_its_place():
    scores = pl.DataFrame({"id": [1, 2], "p_x": [0.9, 0.2], "p_y": [0.1, 0.8]})
    votes = pl.DataFrame({"id": [1, 2], "post_id": [2, 1], "human": ["y", "x"]})
    assert as_log([scores, votes], columns={"item": "id,post_id"}).votes.label.tolist() == [0, 1]
    with pytest.raises(InputError, match="'id', 'post_id' could each be the item"):
        as_log([scores, votes], columns={"item": "id,post_id,doc"})
