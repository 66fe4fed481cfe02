"""Leasing reviews and audits to people."""

import pytest
from operations import desk_at, posts

import calibrateam as ct
from calibrateam.store._database import ConflictError
from calibrateam.store._people import Person, digest_of, issue_key, person_with, revoke
from calibrateam.store._queue import answer, next_task, skip

ANN, BO, CY = Person("ann", False), Person("bo", False), Person("cy", True)


def test_reviews_go_out_by_priority_and_audits_never_to_the_voter(address):
    with desk_at(address, audit=0.3) as desk:
        decided, order = {each["item"]: each for each in desk.send("items", posts(100)[0])}, []
        while len(order) < 5:
            order.append((task := next_task(desk.store, Person("cy", False))).item)
            answer(desk, CY, task.number, "fine")
        while task := next_task(desk.store, ANN):
            order.append(task.item)
            answer(desk, ANN, task.number, "fine")
        assert set(order) == {name for name, each in decided.items() if each["action"] == "ask"}
        priorities = [decided[name]["priority"] for name in order]
        assert priorities == sorted(priorities, reverse=True)
        audited = []
        while task := next_task(desk.store, CY):
            audited.append(task.item)
            answer(desk, CY, task.number, "spam")
        drawn = [name for name, each in decided.items() if each["audit"]]
        assert audited == [name for name in drawn if name not in order[:5]] != drawn
    assert ct.export(address).drop_nulls("truth").select("item", "auditor").rows() == [(name, "cy") for name in audited]


def test_a_lease_holds_runs_out_and_never_returns_to_the_same_person(address):
    with desk_at(address, audit=0) as desk:
        desk.send("items", [{"item": "a", "p_fine": 0.5, "p_spam": 0.5, "p_abuse": 0, "p_scam": 0}])
        with pytest.raises(ConflictError, match="never handed"):
            answer(desk, ANN, 1, "fine")
        task = next_task(desk.store, ANN)
        assert next_task(desk.store, BO) is None
        assert next_task(desk.store, ANN, lease=-1) == task
        assert next_task(desk.store, BO) == task
        skip(desk.store, BO, task.number)
        assert next_task(desk.store, BO) is next_task(desk.store, ANN) is None
        assert desk.status().reviews.n_waiting == 1
        for _ in range(2):
            answer(desk, ANN, task.number, "spam")
        assert next_task(desk.store, CY) is None
    assert ct.export(address).select("human", "reviewer").rows() == [("spam", "ann")]


def test_a_key_works_until_it_is_replaced_or_revoked(address):
    with desk_at(address) as desk:
        desk.send("items", posts(20)[0])
        old, new = issue_key(desk.store, "cy"), issue_key(desk.store, "cy", is_auditor=True)
        assert (person_with(desk.store, digest_of(old)), person_with(desk.store, digest_of(new))) == (None, CY)
        task = next_task(desk.store, Person("cy", False))
        revoke(desk.store, "cy")
        assert person_with(desk.store, digest_of(new)) is None
        assert next_task(desk.store, ANN) == task
        with pytest.raises(ct.InputError, match="Nobody called 'di'"):
            revoke(desk.store, "di")
