"""Taking items, votes and truths into a store."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cascade_logs import PRICES, make_cascade_log
from logs import make_log
from operations import answer_all, desk_at, planned, posts

import calibrateam as ct
from calibrateam.store._database import ConflictError, NotFoundError
from calibrateam.store._log import answers_after, decision_on

SAVED = sorted(Path(__file__).parents[1].glob("promises/policies/*/*/policy.json"))
DOUBTFUL = {"item": "a", "p_fine": 0.5, "p_spam": 0.5, "p_abuse": 0, "p_scam": 0}


@pytest.mark.parametrize("path", SAVED, ids=lambda path: "/".join(path.parts[-3:-1]))
def test_every_kind_of_policy_answers_as_apply_does(path, tmp_path):
    policy, items = ct.Policy.load(path), path.with_name("items.csv")
    if path.parent.name == "stated-beliefs":  # A store takes one vote on an item from each named person.
        items = pl.read_csv(items).unique(["item", "reviewer"], maintain_order=True)
    ours = policy.apply(items, explore=0, audit=0, store=tmp_path / "desk.db")
    theirs = policy.apply(items)
    assert ours["label"].equals(theirs["label"])
    np.testing.assert_allclose(ours.select("^p_.*$"), theirs.select("^p_.*$"), atol=1e-6)
    np.testing.assert_allclose(ours["priority"], theirs["priority"], atol=1e-6)
    assert ct.export(tmp_path / "desk.db")["item"].n_unique() == len(theirs)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: "/".join(path.parts[-3:-1]))
def test_items_that_come_one_at_a_time_get_the_answers_of_decide(path, tmp_path):
    policy, items = ct.Policy.load(path), pl.read_csv(path.with_name("items.csv"))
    rows = items.drop("^human.*$", "^how_sure$", "^reviewer$").unique("item", maintain_order=True).head(8).to_dicts()
    with desk_at(tmp_path / "desk.db", policy) as desk:
        for row in rows:
            [ours], theirs = desk.send("items", [row]), policy.decide(row)
            figures = [key for key in theirs if key not in ("action", "source")]
            assert [ours[key] for key in figures] == pytest.approx([theirs[key] for key in figures], abs=1e-6)


def test_a_vote_gives_the_answer_of_decide_and_all_is_kept(address):
    items, known = posts(300)
    with desk_at(address, audit=0.1) as desk:
        decided = desk.send("items", items)
        answer_all(desk.send, decided, known)
        for first in decided:
            row, now = known[first["item"]], decision_on(desk.store, desk.policies, first["item"])
            expected = planned().decide(row if first["action"] == "ask" else row | {"human": None})
            assert now["action"] == {"ask": "reviewed", "auto": "auto"}[first["action"]]
            assert (now["label"], now["confidence"]) == (expected["label"], pytest.approx(expected["confidence"], 1e-5))
    log = ct.export(address)
    assert log.select(list(items[0])).to_dicts() == items
    for row, first in zip(log.to_dicts(), decided, strict=True):
        given = known[row["item"]]
        assert (row["human"], row["reviewer"]) == (
            (given["human"], given["reviewer"]) if first["action"] == "ask" else (None, None)
        )
        assert row["truth"] == (given["truth"] if first["audit"] else None)
        assert (row["review_prob"], row["truth_prob"]) == (first["review_prob"], first["truth_prob"])
        assert 0 < row["review_prob"] <= 1
        assert 0 < row["truth_prob"] <= 1


def test_repeating_changes_nothing_and_a_conflict_is_refused_whole(address):
    vote, truth = {"item": "a", "human": "spam", "reviewer": "ann"}, {"item": "a", "truth": "spam"}
    with desk_at(address) as desk:
        assert desk.send("items", [DOUBTFUL]) == desk.send("items", [DOUBTFUL, DOUBTFUL])[:1]
        decided = desk.send("votes", [vote])
        desk.send("truths", [truth])
        before, status = ct.export(address), desk.status()
        assert desk.send("votes", [vote | {"human": "Spam "}]) == desk.send("truths", [truth]) == decided
        assert desk.send("items", [DOUBTFUL]) == decided
        for kind, row in (
            ("items", DOUBTFUL | {"p_fine": 0.4, "p_spam": 0.6}),
            ("items", DOUBTFUL | {"text": "new"}),
            ("votes", vote | {"human": "fine"}),
            ("truths", truth | {"truth": "fine"}),
        ):
            with pytest.raises(ConflictError, match="Item 'a'"):
                desk.take([("items", [DOUBTFUL | {"item": "b"}]), (kind, [row])])
        with pytest.raises(NotFoundError, match="no item 'b'"):
            desk.send("votes", [vote | {"item": "b"}])
        assert ct.export(address).equals(before)
        assert desk.status() == status


@pytest.mark.parametrize(
    ("kind", "row", "words"),
    [
        ("items", DOUBTFUL | {"item": "b", "p_fine": 7}, "column 'p_fine', item 'b': 7 is not a probability"),
        ("items", DOUBTFUL | {"item": "b", "p_fine": "much"}, "item 'b': 'much' is not a number"),
        ("items", {"item": "b", "p_fine": 1}, "item 'b': every class needs a score"),
        ("items", DOUBTFUL | {"item": 1.5}, "Record 2: The id is '1.5'"),
        ("items", DOUBTFUL | {"item": "b\0"}, "on one line"),
        ("items", {"p_fine": 1}, "Record 2: There is no id"),
        ("items", DOUBTFUL | {"item": "b", "review_prob": 1}, "item 'b': The store writes 'review_prob' itself"),
        ("items", DOUBTFUL | {"item": "b", "human_1": "spam"}, "Give a row for each vote"),
        ("votes", {"item": "a", "human": "ham"}, "item 'a': The vote 'ham' is none of"),
        ("votes", {"item": "a"}, "There is no vote"),
        ("votes", {"item": "a", "human": "spam", "human_confidence": "so-so"}, "'so-so' is no confidence"),
        ("truths", {"item": "a", "truth": None}, "There is no truth"),
    ],
)
def test_a_bad_row_is_named_with_its_remedy(tmp_path, kind, row, words):
    with desk_at(tmp_path / "desk.db") as desk:
        desk.send("items", [DOUBTFUL])
        good = DOUBTFUL | {"item": "c"} if kind == "items" else {"item": "a", "human": "spam", "truth": "spam"}
        with pytest.raises(ct.InputError, match=words):
            desk.send(kind, [good | {"reviewer": "bo"}, row])
        assert desk.status().n_items == 1


def test_the_feed_has_each_final_answer_once_in_order(address):
    items, known = posts(200)
    with desk_at(address) as desk:
        decided = desk.send("items", items)
        answer_all(desk.send, decided, known)
        seen, after = [], 0
        while (page := answers_after(desk.store, desk.policies, after, 37))[0]:
            seen, after = seen + page[0], page[1]
        in_order = sorted(decided, key=lambda each: each["action"] == "ask")
        assert [each["item"] for each in seen] == [each["item"] for each in in_order]
        late = desk.send("votes", [{"item": seen[0]["item"], "human": "scam"}])
        assert answers_after(desk.store, desk.policies, after, 37) == (late, after + 1)
        totals = desk.status().policies[0]
        assert (totals.n_answered, totals.n_reviews) == (200, sum(each["action"] == "ask" for each in decided))
        assert totals.estimated_error == pytest.approx(1 - np.mean([each["confidence"] for each in seen[1:] + late]))


def test_erased_content_is_gone_from_the_disk_and_does_not_come_back(address):
    item = DOUBTFUL | {"text": "a private matter", "email": "ann@example.org", "model_version": "v1"}
    with desk_at(address) as desk:
        assert desk.send("items", [item])[0]["action"] == "ask"
        with pytest.raises(NotFoundError):
            desk.erase(["a", "b"])
        assert "text" in ct.export(address).columns
        desk.erase(["a"])
        assert desk.send("items", [item])[0]["action"] == "auto"
        assert desk.status().reviews.n_waiting == 0
        log = ct.export(address)
        assert log.columns[:7] == [*DOUBTFUL, "model_version", "human"]
        for file in Path(address).parent.iterdir() if Path(address).exists() else ():
            assert b"private" not in file.read_bytes()


def test_a_models_reply_leaves_scores_that_outlast_it(tmp_path):
    def reply(**chances):
        top = [{"token": name, "logprob": float(np.log(chance))} for name, chance in chances.items()]
        content = [top[0] | {"top_logprobs": top}]
        return {"choices": [{"message": {"content": top[0]["token"]}, "logprobs": {"content": content}}]}

    items = [{"item": "a", "response": reply(fine=0.7, spam=0.1, abuse=0.1, scam=0.1)}]
    items.append({"item": "b", "response": {"choices": [{"message": {"content": None, "refusal": "No."}}]}})
    with desk_at(tmp_path / "desk.db") as desk:
        assert desk.send("items", items)[1]["action"] == "ask"
        assert desk.send("votes", [{"item": "b", "human": "scam"}])[0]["label"] == "scam"
        desk.erase(["a", "b"])
    log = ct.export(tmp_path / "desk.db")
    assert "response" not in log.columns
    assert log["p_fine"].to_list() == [pytest.approx(0.7), None]


def test_further_opinions_come_out_of_the_same_budget(tmp_path):
    log = make_log(2000, votes=3, human=1.5)
    policy = ct.plan(log.head(3000), 0.3, strategy="consult").policy
    votes = log.tail(3000).with_columns(reviewer=pl.int_range(pl.len()) % 3).partition_by("item", as_dict=True)
    with desk_at(tmp_path / "desk.db", policy, max_reviews=3) as desk:
        for items in log.tail(3000).drop("human", "truth").unique(maintain_order=True).iter_slices(50):
            decided = desk.send("items", items.to_dicts())
            for turn in range(3):
                asked = [each["item"] for each in decided if each["action"] == "ask"]
                decided = desk.send("votes", [votes[name,].row(turn, named=True) for name in asked])
            assert all(each["action"] == "reviewed" for each in decided)
    counts = ct.export(tmp_path / "desk.db").drop_nulls("human")["item"].value_counts()["count"]
    assert counts.max() > 1
    assert 0.25 * 1000 < counts.sum() <= 0.3 * 1000 + 12


def test_a_cascade_names_each_source_and_leaves_a_log_with_true_chances(address):
    policy = ct.plan(make_cascade_log(2000), 0.1, prices=PRICES, review_cost=0.05).policy
    known = {row["item"]: row for row in make_cascade_log(2000, seed=1).to_dicts()}
    with desk_at(address, policy, explore=0.05, audit=0.3) as desk:
        decided, final = desk.send("items", [{"item": name} for name in known]), {}
        while decided:
            final |= {each["item"]: each for each in decided}
            asked = [(each["source"], known[each["item"]]) for each in decided if each["action"] == "ask"]
            answers = [
                {key: value for key, value in row.items() if key == "item" or key.startswith(source)}
                for source, row in asked
            ]
            decided = desk.send("items", answers)
        desk.send("truths", [known[name] for name, each in final.items() if each["audit"]])
        spend = desk.status().policies[0].spend
    log = ct.export(address)
    bought = log.select(pl.col("small_p_c0", "large_prediction", "human").count()).row(0)
    assert spend == pytest.approx(np.dot(bought, [*PRICES.values(), 0.05]))
    assert bought[2] <= 0.1 * 2000 + 12
    for column, chance in (("large_prediction", "large_prob"), ("human", "review_prob")):
        has, chances = log[column].is_not_null().to_numpy(), log[chance].to_numpy()
        assert has[chances == 1].all()
        assert abs(has.sum() - chances.sum()) < 4 * np.sqrt(chances @ (1 - chances))
        assert 0 < chances.min() < 1
    # The replay takes a truth and an explored answer to be drawn by one lot.
    explored = log.filter(pl.col("large_prob") < 1, pl.col("large_prediction").is_not_null())
    assert 30 < len(explored) == explored["truth"].count()
    assert set(log["truth_prob"]) == {0.3}
    with pytest.raises(ct.InputError, match="log of a cascade"):
        ct.estimate(address)
    again = policy.apply(log.select(list(known["1-000000"])), budget=0)
    assert again["label"].to_list() == [final[name]["label"] for name in log["item"]]
    assert ct.plan(address, 0.1, prices=PRICES, review_cost=0.05).policy.strategy == "cascade"


def test_a_shadow_changes_no_answer_and_promotion_can_be_undone(address):
    old, new, (items, _) = planned(), planned(0.4, seed=2), posts(400)
    with desk_at(address, explore=0, audit=0) as desk:
        desk.policies.shadow(new._file)
        decided = desk.send("items", items[:200])
        theirs = new.apply(pl.DataFrame(items[:200]))
        assert [each["label"] for each in decided] == old.apply(pl.DataFrame(items[:200]))["label"].to_list()
        shadow = desk.status().policies[1]
        assert (shadow.n_shadowed, shadow.n_shadow_asks) == (200, (theirs["action"] == "ask").sum())
        assert shadow.n_shadow_differs == sum(a["label"] != b for a, b in zip(decided, theirs["label"], strict=True))
        assert desk.policies.promote()
        assert not desk.policies.start_with(old._file)
        assert sum(each["action"] == "ask" for each in desk.send("items", items[200:])) > 55
        vote = {"item": items[0]["item"], "human": "scam"}
        assert desk.send("votes", [vote])[0]["p_scam"] == pytest.approx(old.decide(items[0] | vote)["p_scam"], 1e-4)
        assert ct.Policy.load(address) == new
        desk.policies.roll_back(2)
        for again in (lambda: desk.policies.roll_back(2), desk.policies.roll_back, desk.policies.promote):
            with pytest.raises(ConflictError):
                again()
        assert [change.kind for change in desk.status().changes] == ["promoted", "shadowed", "promoted", "rolled back"]
    assert ct.Policy.load(address) == old
    assert ct.export(address)["policy_number"].to_list() == [1] * 200 + [2] * 200


def test_random_reviews_go_to_what_only_the_shadow_would_ask_about(tmp_path):
    shadow, items = planned(0.25, seed=2), pl.DataFrame(posts(3000)[0])
    wanted, chances = shadow.apply(items)["action"] == "ask", []
    for name, rival in (("alone.db", None), ("beside.db", shadow._file)):
        with desk_at(tmp_path / name) as desk:
            desk.policies.shadow(rival)
            chance = pl.Series([each["review_prob"] for each in desk.send("items", items.to_dicts())])
        chances.append(chance.filter(wanted & (chance < 1)).mean())
        assert chance.min() > 0.005
    assert chances[1] > 2 * chances[0]


def test_with_a_share_of_one_every_item_is_audited(tmp_path):
    with desk_at(tmp_path / "desk.db", audit=1) as desk:
        assert all(each["audit"] and each["truth_prob"] == 1 for each in desk.send("items", posts(200)[0]))


def test_a_shadow_that_cannot_read_the_items_is_counted_and_other_classes_are_refused(tmp_path):
    needy = json.loads(planned().to_json()) | {"stake": "amount"}
    (tmp_path / "needy.json").write_text(json.dumps(needy))
    with desk_at(tmp_path / "desk.db") as desk:
        desk.policies.shadow(ct.Policy.load(tmp_path / "needy.json")._file)
        desk.send("items", [DOUBTFUL])
        assert desk.status().policies[1].n_shadow_refused == 1
        with pytest.raises(ConflictError, match="Use a new store for other classes"):
            desk.policies.promote(ct.Policy.load(SAVED[0])._file)
