"""The link to Label Studio, against a stand-in. Rounds are run by hand, unless a test is about running them."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache

import pytest
from label_studio_mock import LEGACY_TOKEN, PERSONAL_TOKEN, USERS, MockStudio
from operations import TOKEN, client_at, desk_at, planned, posts
from sqlalchemy import update

import calibrateam as ct
from calibrateam.policy._pacing import Pace
from calibrateam.service._context import Service
from calibrateam.service._label_studio import WEBHOOK, Link
from calibrateam.service._label_studio_api import DownError
from calibrateam.service._settings import Settings, StudioSettings
from calibrateam.store import _schema
from calibrateam.store._people import Person
from calibrateam.store._queue import next_task, skip
from calibrateam.store._studio import Ledger

ANN, BOB, CYD = USERS
SERVICE = "http://127.0.0.1:8000"


@cache
def consulting():
    return ct.plan(ct.simulate(1000), review_cost=0.01, strategy="consult").policy


class Operation:
    """A store with workers that are linked to a stand-in. Each item's text is its id."""

    def __init__(self, address, stack, policy=None, **pace):
        self.address, self._stack, self._pace = address, stack, Pace(**pace)
        self.desk = stack.enter_context(desk_at(address, policy, **pace))
        self.classes = (policy or planned()).classes
        self.studio = stack.enter_context(MockStudio(self.classes))

    def settings(self, **options):
        usual = {"project": self.studio.url, "token": PERSONAL_TOKEN, "service": SERVICE, "lag": 0, "recheck": 0}
        return StudioSettings(**usual | options)

    def worker(self, show=(), **options):
        service = Service(Settings(store=self.address, token=TOKEN, pace=self._pace, show=show))
        self._stack.callback(service.store.close)
        Ledger(service.desk).connect(options.get("project", self.studio.url))
        link = Link(service, self.settings(**options))
        self._stack.callback(link._studio.close)
        return link

    def send(self, n=40, seed=1, **fields):
        """The ids of the items that are asked about, the most urgent first."""
        decided = self.desk.send("items", [item | {"text": item["item"]} | fields for item in posts(n, seed)[0]])
        asked = sorted((each for each in decided if each["action"] == "ask"), key=lambda each: -each["priority"])
        assert len(asked) >= 4
        return [each["item"] for each in asked]

    def texts(self):
        return sorted(task["data"]["text"] for task in self.studio.tasks.values())

    def task(self, item):
        [task] = [task for task in self.studio.tasks.values() if task["data"]["text"] == item]
        return task

    def votes(self):
        return sorted(ct.export(self.address).drop_nulls("human").select("item", "reviewer", "human").rows())


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def op(tmp_path, stack):
    return Operation(str(tmp_path / "desk.db"), stack, audit=0)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_task_holds_only_what_our_page_shows(op):
    asked = op.send(image="data:image/png;base64,AAAA", Forum="a\0b", private="no", confidence_note="no")
    op.worker(show=("forum", "absent")).round()
    assert op.texts() == sorted(asked)
    assert next(iter(op.studio.tasks.values()))["data"]["text"] == asked[0]
    task = op.task(asked[0])
    assert task["data"] == {"text": asked[0], "image": "data:image/png;base64,AAAA", "forum": "a\ufffdb", "absent": ""}
    assert task["predictions"] == []
    assert asked[0] not in str(task["meta"])


def test_a_webhook_brings_a_vote_at_once_and_its_credential_does_nothing_else(op):
    asked, label = op.send(), op.classes[1]
    op.worker().round()
    with client_at(op.address, label_studio=op.settings(interval=3600)) as client:
        [hook] = op.studio.webhooks.values()
        assert hook["url"] == SERVICE + WEBHOOK
        event = op.studio.annotate(op.task(asked[0]), ANN, label)
        assert client.post(WEBHOOK, json=event).status_code == 401
        for route in ("/v1/status", f"/v1/items/{asked[0]}", "/metrics"):
            assert client.get(route, headers=hook["headers"]).status_code == 401
        assert client.post("/v1/votes", json=[], headers=hook["headers"]).status_code == 401
        for body in (b"", b"[]", b'{"annotation": {"task": -1}}', b'{"action": "PROJECT_UPDATED"}'):
            assert client.post(WEBHOOK, content=body, headers=hook["headers"]).status_code == 422
        # Only what Label Studio itself holds counts.
        invented = event | {"annotation": event["annotation"] | {"task": op.task(asked[1])["id"]}}
        for body in (invented, event, event):
            assert client.post(WEBHOOK, json=body, headers=hook["headers"]).status_code == 204
        eventually(op.votes)
    assert op.votes() == [(asked[0], USERS[ANN], label)]


def test_the_service_runs_rounds_by_itself_and_outlasts_an_outage(op, caplog):
    asked, op.studio.is_down = op.send(), True
    with client_at(op.address, label_studio=op.settings(interval=0.02, lag=60)):
        eventually(lambda: len(op.studio.calls) >= 3)
        op.studio.is_down = False
        eventually(lambda: "in step again" in caplog.text)
        op.studio.access = "second"
        op.studio.annotate(op.task(asked[0]), ANN, op.classes[0])
        eventually(op.votes)
    assert op.texts() == sorted(asked)
    assert caplog.text.count("error 502") == len(op.studio.webhooks) == 1


def test_only_a_persons_first_blind_choice_of_one_class_is_a_vote(op, caplog):
    (edited, repeated, skipped, assisted, several, *_), (first, second, *_) = op.send(60), op.classes
    (link := op.worker()).round()
    annotate = op.studio.annotate
    made = annotate(op.task(edited), ANN, first)["annotation"]
    annotate(op.task(repeated), ANN, first)
    annotate(op.task(repeated), ANN, second)
    was_skipped = annotate(op.task(skipped), ANN)["annotation"]
    annotate(op.task(assisted), ANN, first, parent_prediction=3)
    annotate(op.task(several), ANN, first, second)
    link.round()
    assert op.votes() == sorted([(edited, USERS[ANN], first), (repeated, USERS[ANN], first)])
    assert {skipped, assisted, several} <= {task["data"]["text"] for task in op.studio.offered_to(BOB)}
    assert "began from a prediction" in caplog.text
    assert f"'{first} + {second}' is none of" in caplog.text

    annotate(op.task(edited), ANN, second, id=made["id"], ground_truth=True)
    annotate(op.task(skipped), ANN, second, id=was_skipped["id"])
    annotate(op.task(repeated), BOB, second)
    link.round()
    later = [(skipped, USERS[ANN], second), (repeated, USERS[BOB], second)]
    assert op.votes() == sorted([(edited, USERS[ANN], first), (repeated, USERS[ANN], first), *later])
    assert ct.export(op.address)["truth"].count() == 0


def test_a_vote_is_not_doubled_when_its_annotator_has_been_removed(op):
    item = op.send()[0]
    op.worker().round()
    op.studio.annotate(op.task(item), ANN, op.classes[0])
    op.worker().round()
    del op.studio.users[ANN], op.studio.users[BOB]
    op.studio.annotate(op.task(item), BOB, op.classes[0])
    op.worker().round()
    assert [reviewer for _, reviewer, _ in op.votes()] == ["Label Studio user 2", USERS[ANN]]


def test_a_skip_that_would_end_a_task_leaves_it_to_others(op):
    item, op.studio.project["skip_queue"] = op.send()[0], "IGNORE_SKIPPED"
    (link := op.worker()).round()
    op.studio.annotate(task := op.task(item), ANN)
    assert task not in op.studio.offered_to(BOB)
    link.round()
    assert task in op.studio.offered_to(BOB)


def test_an_erased_or_answered_item_leaves_and_a_deleted_task_returns(op):
    asked = erased, voted_and_erased, answered, lost, *_ = op.send()
    op.studio.add(
        [{"data": {"text": "theirs"}}, {"data": {"text": "another's"}, "meta": {"calibrateam": f"1-{'0' * 16}"}}]
    )
    (link := op.worker()).round()
    op.studio.annotate(op.task(voted_and_erased), ANN, op.classes[0])
    op.studio.annotate(op.task("another's"), ANN, op.classes[0])
    link.round()
    op.desk.erase([erased, voted_and_erased])
    op.desk.send("votes", [{"item": answered, "human": op.classes[0], "reviewer": "dan"}])
    del op.studio.tasks[op.task(lost)["id"]]
    link.round()
    assert op.texts() == sorted([*asked[3:], "theirs", "another's"])
    assert [item for item, _, _ in op.votes()] == sorted([voted_and_erased, answered])


def test_a_review_is_in_label_studio_or_on_our_page_and_audits_stay(tmp_path, stack):
    op = Operation(str(tmp_path / "desk.db"), stack, audit=0.2)
    asked, store, link = op.send(), op.desk.store, op.worker()
    held, left = next_task(store, Person("dan", False)), next_task(store, Person("eve", False), lease=-1)
    link.round()
    assert op.texts() == sorted(set(asked) - {held.item})
    assert left.item in op.texts()
    assert next_task(store, Person("eve", False)) is None
    assert next_task(store, Person("fay", True)).kind == "audit"
    skip(store, Person("dan", False), held.number)
    link.round()
    assert op.texts() == sorted(asked)
    with store.writing() as (connection, _):
        connection.execute(update(_schema.studio).values(active_at=time.time() - 601))
    assert next_task(store, Person("gus", False)).item == asked[0]


def test_an_item_that_is_refused_holds_up_no_other(op):
    asked, add = op.send(), op.studio.add
    op.studio.on_import = lambda tasks: (413, None) if asked[2] in str([t["data"] for t in tasks]) else add(tasks)
    op.worker(lag=60).round()
    assert op.texts() == sorted(set(asked) - {asked[2]})
    assert next_task(op.desk.store, Person("dan", False)).item == asked[2]


@pytest.mark.parametrize("arrives", ["at once", "never", "after it was sent again"])
def test_tasks_are_there_once_when_the_reply_to_sending_them_is_lost(op, arrives):
    asked, delayed = op.send(), []
    op.studio.on_import = lambda tasks: (delayed.extend(tasks), (504, None))[1]
    with pytest.raises(DownError):
        op.worker().round()
    op.studio.on_import = op.studio.add
    op.worker(lag=60).round()
    assert op.texts() == []
    op.studio.add(delayed * (arrives == "at once"))
    (link := op.worker()).round()
    assert op.texts() == sorted(asked)
    link.round()
    op.studio.add(delayed * (arrives == "after it was sent again"))
    op.studio.annotate(last := [*op.studio.tasks.values()][-1], ANN, op.classes[0])
    link.round()
    # The vote on a spare task counts, and leaves the item's own task with nothing to ask.
    assert op.texts() == sorted(asked[:-1] if arrives == "after it was sent again" else asked)
    assert op.votes() == [(last["data"]["text"], USERS[ANN], op.classes[0])]


def test_a_round_reads_no_old_task_but_finds_one_whose_change_appeared_late(op):
    asked = op.send()
    link = op.worker(lag=60, recheck=3600)
    link.round()
    link.round()
    op.studio.annotate(task := op.task(asked[0]), ANN, op.classes[0])
    task["updated_at"] = "2001-01-01T00:00:00.000000Z"
    link.round()
    assert len(op.votes()) == 1
    link = op.worker(recheck=3600)
    link.round()
    link.round()
    op.studio.calls.clear()
    op.worker(recheck=3600).round()
    assert op.studio.calls.count(("GET", "/api/tasks/")) == 1


def test_a_new_project_gets_the_open_tasks_and_a_new_address_doubles_none(op, stack):
    asked = op.send()
    op.worker().round()
    op.studio.annotate(op.task(asked[0]), ANN, op.classes[0])
    op.worker().round()
    op.worker(project=f"{op.studio.url}/data?tab=2").round()
    assert (op.texts(), len(op.votes())) == (sorted(asked), 1)
    op.studio = stack.enter_context(MockStudio(op.classes))
    op.worker().round()
    assert op.texts() == sorted(asked[1:])


def test_several_workers_with_failures_lose_and_double_nothing(address, stack):
    op = Operation(address, stack, consulting(), max_reviews=2, audit=0)
    rng, asked, cast = random.Random(0), [], []
    links = [op.worker(lag=60) for _ in range(3)]

    def flaky(tasks):
        return (504, None) if op.studio.add(tasks) and len(op.studio.tasks) % 2 else (201, {})

    op.studio.on_import, pool = flaky, stack.enter_context(ThreadPoolExecutor(3))
    for step in range(8):
        asked += op.send(20, seed=step + 1) if step < 3 else []
        rounds = [pool.submit(link.round) for link in links]
        for user in USERS:
            for task in op.studio.offered_to(user)[: 3 if step < 4 else None]:
                op.studio.annotate(task, user, label := rng.choice(op.classes))
                cast.append((task["data"]["text"], USERS[user], label))
        assert all(isinstance(each.exception(), DownError | None) for each in rounds)
    links[0].round()
    assert op.texts() == sorted(asked)
    assert op.votes() == sorted(cast)
    assert len(cast) > len(asked)
    assert op.desk.status().reviews.n_waiting == 0
    assert all(task["is_labeled"] for task in op.studio.tasks.values())


def test_the_start_registers_one_webhook_or_says_why_not(op):
    for token in (PERSONAL_TOKEN, LEGACY_TOKEN):
        assert len(op.worker(token=token, service=f"{SERVICE}/{token}/").check()) == 1
    assert [hook["url"] for hook in op.studio.webhooks.values()] == [f"{SERVICE}/{LEGACY_TOKEN}{WEBHOOK}"]
    op.studio.refuses_webhooks = True
    assert "fetched every 10 seconds instead. Label Studio answers 403, 'URL resolves" in op.worker().check()[1]
    op.studio.is_down = True
    assert "keeps trying" in op.worker().check()[1]


def test_the_start_refuses_what_does_not_fit(op):
    def refusal(**options):
        with pytest.raises(ct.InputError) as caught:
            op.worker(**options).check()
        return str(caught.value)

    assert "Check the token in LABEL_STUDIO_API_KEY" in refusal(token="wrong")
    assert "Check the token in LABEL_STUDIO_API_KEY" in refusal(token="a.wrong.one")
    assert "in the variable LABEL_STUDIO_API_KEY" in refusal(token="")
    assert "is a project which the token's owner can open" in refusal(project=op.studio.url + "0")
    assert "as the browser shows it" in refusal(project=op.studio.url.removesuffix("/projects/1"))
    assert "secret" not in refusal(project=op.studio.url.replace("//", "//me:secret@"))
    for questions, shown, problem in [
        ({}, "text", "has no Choices tag"),
        ({"class": op.classes[1:], "mood": ["glad"]}, "text", f"under 'class', and lacks '{op.classes[0]}'"),
        ({"class": [*op.classes, "maybe"]}, "text", "offers 'maybe', but the policy knows only"),
        ({"class": op.classes, "again": op.classes}, "text", "several questions"),
        ({"class": op.classes}, "body", "displays 'body', but tasks hold only 'text', 'image'"),
    ]:
        op.studio.configure(questions, shown)
        assert problem in refusal()
    assert not op.studio.webhooks
    op.studio.configure({"class": [name.upper() for name in op.classes], "mood": ["glad"]}, "body")
    assert len(op.worker(show=("body",)).check()) == 1
