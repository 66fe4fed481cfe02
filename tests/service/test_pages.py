"""The pages over plain HTTP: who may do what, what a reviewer is shown, and what each form does."""

import base64
import json
import re

import polars as pl
import pytest
from commandline import run
from operations import TOKEN, client_at, planned, posts
from visits import SAVED, Visitor, key_for, saved

import calibrateam as ct
from calibrateam.policy._pacing import Pace
from calibrateam.service import _operating, _reviewing
from calibrateam.service._app import create_app
from calibrateam.store._database import Store, UnavailableError

ASK_ALL = Pace(budget=1, explore=1, audit=0)
HOSTILE = '"><script>alert(1)</script><img src=x onerror=alert(2)>{{7*7}}'
FORMS = {
    router: [route.path for route in module.router.routes if "POST" in route.methods]
    for router, module in {"operator": _operating, "reviewer": _reviewing}.items()
}


def with_text(n, seed=1):
    return [item | {"text": f"Words of {item['item']}"} for item in posts(n, seed)[0]]


@pytest.fixture
def store(tmp_path):
    return tmp_path / "desk.db"


@pytest.fixture
def client(store):
    """Five items wait for a review."""
    with client_at(store, pace=ASK_ALL) as client:
        client.decisions = client.post("/v1/items", json=with_text(5)).json()
        yield client


@pytest.fixture
def ann(client):
    return Visitor(client, key_for(client, "ann"))


@pytest.fixture
def operator(client):
    return Visitor(client, TOKEN)


def votes_in(store, *more):
    return ct.export(store).drop_nulls("human").sort("voted_at").select("reviewer", "human", *more).rows()


def state(client):
    status = client.get("/v1/status").json()
    return [status[part] for part in ("live", "shadow", "policies", "reviewers", "changes")]


def test_a_key_leads_to_the_queue_and_the_token_to_the_operation(client, ann, operator):
    assert (ann.page.url.path, operator.page.url.path) == ("/review", "/operation")
    for key in ("", "wrong", TOKEN[:-1], "é\0"):
        stranger = Visitor(client, key)
        assert (stranger.page.status_code, "not known" in stranger.text("problem")) == (403, True)
        assert [stranger.open(path).url.path for path in ("/review", "/operation")] == ["/", "/"]


def test_the_cookie_is_guarded_and_holds_no_credential(client):
    visitor, key = Visitor(client, base_url="https://testserver"), key_for(client, "ann")
    for credential in (key, TOKEN):
        visitor.open("/")
        cookie = visitor.send("sign-in", key=credential).history[0].headers["set-cookie"]
        assert {"httponly", "samesite=lax", "secure"} <= set(cookie.split("; "))
        session = base64.b64decode(cookie.partition("=")[2].partition(".")[0]).decode()
        assert "reviewer" in json.loads(session)
        assert credential not in session


def test_every_page_forbids_framing_caching_and_outside_scripts(client, ann, operator):
    for response in (ann.page, operator.page, Visitor(client).page, ann.http.post("/answer")):
        policy = response.headers["content-security-policy"]
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
        assert (response.headers["cache-control"], response.headers["referrer-policy"]) == ("no-store", "no-referrer")


def test_the_api_keeps_its_own_refusals_and_its_spec(client):
    for response, code in ((client.get("/v1/nothing"), 404), (client.put("/v1/votes"), 405)):
        assert (response.status_code, list(response.json())) == (code, ["detail"])
    assert "set-cookie" not in client.get("/v1/status").headers
    assert {path.split("/")[1] for path in client.get("/openapi.json").json()["paths"]} == {"v1", "health", "metrics"}


def test_no_form_works_without_its_own_token(client, ann, operator):
    before, others = state(client), Visitor(client, TOKEN).fields("invite")["csrf"]
    fields = {"number": ann.fields("answer")["number"], "label": "spam", "name": "ann", "key": TOKEN, "item": "x"}
    tries = [(ann, path) for path in (*FORMS["reviewer"], "/sign-in", "/sign-out")]
    for visitor, path in tries + [(operator, path) for path in FORMS["operator"]]:
        for csrf in ({}, {"csrf": ""}, {"csrf": "é"}, {"csrf": others}):
            response = visitor.http.post(path, data=fields | csrf)
            assert (response.status_code, "another site" in response.text) == (403, True), path
    assert len(FORMS["operator"]) >= 8
    assert state(client) == before


def test_a_reviewer_reaches_nothing_of_the_operators(client):
    key = key_for(client, "ann", is_auditor=True)
    ann, before = Visitor(client, key), state(client)
    assert ann.http.get("/operation").url.path == "/"
    for csrf in (ann.fields("answer")["csrf"], ann.fields("sign-out")["csrf"]):
        for path in FORMS["operator"]:
            assert ann.http.post(path, data={"csrf": csrf, "name": "bo", "number": 1}).status_code == 403
    for path in ("/v1/status", "/v1/answers", "/v1/policies/live", "/metrics", "/v1/items/1-post-1"):
        for headers in ({}, {"Authorization": f"Bearer {key}"}):
            assert ann.http.get(path, headers=headers).status_code == 401
    assert state(client) == before


def test_the_operators_session_does_not_open_the_api(operator):
    assert operator.http.get("/v1/status").status_code == 401


def test_a_session_ends_with_its_key(client, store, ann, operator):
    operator.open("/operation")
    operator.send("revoke", name="ann")
    assert ann.send("answer", label="spam").status_code == 403
    assert ann.open("/review").url.path == "/"
    bo = Visitor(client, key_for(client, "bo"))
    key_for(client, "bo")
    assert bo.open("/review").url.path == "/"
    assert votes_in(store) == []


def test_a_session_outlives_a_restart_but_not_a_new_token(client, operator):
    for token, path in ((TOKEN, "/operation"), ("another", "/")):
        restarted = create_app(client.app.state.service.settings.model_copy(update={"token": token}))
        with type(client)(restarted, cookies=operator.http.cookies) as later:
            assert later.get("/operation").url.path == path


def test_the_next_person_at_a_browser_cannot_send_the_last_ones_form(client, store, ann):
    left_open = ann.fields("answer")
    ann.open("/")
    ann.send("sign-in", key=key_for(client, "bo"))
    assert ann.http.post("/answer", data=left_open | {"label": "spam"}).status_code == 403
    assert ann.send("sign-out").url.path == ann.open("/review").url.path == "/"
    assert votes_in(store) == []


def test_items_come_by_priority_and_their_pages_differ_only_in_content(client, store, ann):
    seen, pages = [], set()
    while text := ann.text("text"):
        seen.append(text.removeprefix("Words of "))
        pages.add(re.sub(r'Words of [\w-]+|name="number" value="\d+"|Your last vote[^<]*', "", ann.page.text))
        ann.send("answer", label="spam")
    priority = {each["item"]: each["priority"] for each in client.decisions}
    assert [priority[item] for item in seen] == sorted(priority.values(), reverse=True) != list(priority.values())
    assert len(pages) == 1
    assert not re.search(r"0\.\d|p_spam|priority|post-", pages.pop())
    assert votes_in(store) == [("ann", "spam")] * 5
    assert 'http-equiv="refresh"' in ann.page.text


def test_the_pages_work_on_either_database(address):
    with client_at(address, pace=ASK_ALL) as client:
        client.post("/v1/items", json=with_text(30))
        operator = Visitor(client, TOKEN)
        operator.send("invite", name="ann")
        ann = Visitor(client, operator.text("new-key"))
        ann.send("answer", to="skip")
        ann.send("answer", label="spam")
        operator.open("/operation")
        assert "ann reviewer 1 1 0" in operator.text("reviewers")
        assert 'id="verdict"' in operator.send("comparison").raise_for_status().text
    assert votes_in(address) == [("ann", "spam")]


def test_a_form_that_is_sent_again_changes_nothing(client, store, ann):
    first = ann.fields("answer")
    ann.send("answer", label="spam")
    second = ann.text("text")
    ann.send("answer", **first, label="spam")
    ann.send("answer", **first, label="fine")
    assert "first answer stands" in ann.text("notice")
    ann.send("answer", to="skip", **first)
    assert (ann.text("text"), votes_in(store)) == (second, [("ann", "spam")])
    assert client.get("/v1/status").json()["reviewers"][0]["n_skips"] == 0


def test_a_skipped_item_goes_to_somebody_else(client, ann):
    skipped = ann.text("text")
    ann.send("answer", to="skip")
    assert ann.text("text") != skipped == Visitor(client, key_for(client, "bo")).text("text")


@pytest.mark.parametrize(
    ("fields", "code"), [({"label": "eggs"}, 422), ({}, 422), ({"number": "9" * 30}, 422), ({"number": "77"}, 409)]
)
def test_a_bad_answer_is_refused_with_a_page(store, ann, fields, code):
    label = {"label": "spam"} if "number" in fields else {}
    assert (ann.send("answer", **label, **fields).status_code, votes_in(store)) == (code, [])
    assert "Go back" in ann.text("problem")


def test_only_the_operator_is_told_why_the_store_fails(ann, operator, monkeypatch):
    def fail(_):
        raise UnavailableError("Cannot use the store at db.internal.")

    monkeypatch.setattr(Store, "reading", fail)
    assert ann.open("/review").status_code == operator.open("/operation").status_code == 503
    assert ("db.internal" in ann.page.text, "db.internal" in operator.page.text) == (False, True)


def test_an_auditor_gives_a_truth_and_sees_no_vote(store):
    with client_at(store, pace=Pace(budget=1, explore=1, audit=1)) as client:
        client.post("/v1/items", json=with_text(1))
        ann = Visitor(client, key_for(client, "ann"))
        assert ann.text("audit") is None
        cy = Visitor(client, key_for(client, "cy", is_auditor=True))
        before = cy.page.text
        ann.send("answer", label="spam")
        assert cy.open("/review").text == before
        assert "taken as the truth" in cy.text("audit")
        cy.send("answer", label="scam")
    assert votes_in(store, "truth", "auditor") == [("ann", "spam", "scam", "cy")]


@pytest.mark.parametrize(
    ("kind", "column"),
    [
        *(("consult", name) for name in ("p_c1", "P_C1", "score", "prediction", "label", "truth", "big_p_c0")),
        ("stated-confidence", "prob_c0"),
        ("two-models", "b_logit_c0"),
        ("cascade", "large_confidence"),
        ("cascade", "decile_rating"),
    ],
)
def test_a_column_that_tells_the_scores_cannot_be_shown(store, kind, column, monkeypatch):
    monkeypatch.setattr("calibrateam.service._app.run", lambda *_: pytest.fail("The service started."))
    monkeypatch.setattr("calibrateam.service._starting.check_port", lambda *_: None)
    done = run("serve", SAVED / kind / "policy.json", "--store", store, "--show", f"language,{column}")
    assert (done.status, f"--show names '{column}'," in done.err, store.exists()) == (2, True, False)


def test_shown_columns_are_checked_again_on_each_item(store):
    policy, [item] = saved("guarantee", 1)
    output = [{"label": "c0", "score": 0.75}, {"label": "c1", "score": 0.25}]
    more = {"Language": "Welsh", "output": output, "prob_c0": 0.125, "unnamed": "private", "text": json.dumps(output)}
    with client_at(store, policy, pace=ASK_ALL, show=("language", "output", "prob_c0")) as client:
        client.post("/v1/items", json=[item | more]).raise_for_status()
        ann = Visitor(client, key_for(client, "ann"))
        assert ann.text("item") == f"{more['text']} Language Welsh prob_c0 0.125"
        reads_prob = SAVED / "stated-confidence" / "policy.json"
        operator = Visitor(client, TOKEN)
        assert operator.send("shadow", files={"policy": reads_prob.read_bytes()}).status_code == 422
        client.put("/v1/policies/shadow", content=reads_prob.read_bytes()).raise_for_status()
        ann.open("/review")
        assert ann.text("item") == f"{more['text']} Language Welsh"


@pytest.mark.parametrize(
    ("content", "image", "words"),
    [
        ({"image": "https://pictures.example/a.png?b=1&c=2"}, "https://pictures.example/a.png?b=1&amp;c=2", ""),
        ({"image": "javascript:alert(1)"}, None, "image javascript:alert(1)"),
        ({"image": "data:text/html,<b>"}, None, "image data:text/html,<b>"),
        ({"image": "file:///a.png", "text": 7}, None, "7 image file:///a.png"),
        ({"text": None}, None, "item 1-post-1"),
    ],
)
def test_what_is_shown_of_an_item(store, content, image, words):
    with client_at(store, pace=ASK_ALL) as client:
        client.post("/v1/items", json=[posts(1)[0][0] | content])
        ann = Visitor(client, key_for(client, "ann"))
    assert (re.findall('<img src="([^"]*)"', ann.page.text), ann.text("item")) == ([image] * bool(image), words)


def test_confidence_is_asked_on_the_plans_scale_and_moves_the_answer(store):
    policy, items = saved("stated-confidence", 1)
    with client_at(store, policy, pace=ASK_ALL) as client:
        client.post("/v1/items", json=[items[0] | {"item": name} for name in "abc"])
        ann = Visitor(client, key_for(client, "ann"))
        levels = re.findall('name="confidence" value="([^"]*)"', ann.page.text)
        assert list(map(float, levels)) == policy._file.team.stated_confidence.knots.tolist()
        for lacking in ({}, {"confidence": "1e9"}):
            assert ann.send("answer", label="c0", **lacking).status_code == 422
            ann.open("/review")
        for fields in ({"confidence": levels[0]}, {"confidence": levels[-1]}, {"label": "unsure"}):
            ann.send("answer", **{"label": "c0"} | fields).raise_for_status()
        least, most, _ = client.get("/v1/answers").json()["answers"]
    assert least["p_c0"] < most["p_c0"]
    said = [("c0", float(levels[0])), ("c0", float(levels[-1])), ("unsure", None)]
    assert [vote[1:] for vote in votes_in(store, "human_confidence")] == said


def test_a_certified_policy_takes_the_pages_votes_and_they_join_a_log_in_words(store):
    log = ct.simulate(1500)
    is_right, odd = pl.col("human") == pl.col("truth"), pl.int_range(1500) % 7 == 0
    log = log.with_columns(human_confidence=pl.when(is_right ^ odd).then(pl.lit("high")).otherwise(pl.lit("low")))
    policy = ct.plan(log, max_error=0.08, strategy="consult", abstentions="unsure").policy
    assert policy._file.guarantee is not None
    with client_at(store, policy, pace=ASK_ALL) as client:
        client.post("/v1/items", json=with_text(3))
        ann = Visitor(client, key_for(client, "ann"))
        assert ann.text("sureness") == "How sure are you? z low x high"
        ann.send("answer", label="spam", confidence="0.7").raise_for_status()
        ann.send("answer", label="unsure").raise_for_status()
        last = {"item": ann.text("text").split()[-1], "human": "spam", "reviewer": "bo", "human_confidence": "high"}
        client.post("/v1/votes", json=[last]).raise_for_status()
    votes = ct.export(store).select("item", "^p_.*$", "human", "reviewer", "human_confidence")
    assert set(votes["human_confidence"]) == {"0.7", "high", None}
    assert policy.apply(votes).equals(
        policy.apply(votes.with_columns(pl.col("human_confidence").replace("0.7", "high")))
    )


def test_a_waiting_item_keeps_its_own_policys_answers_after_a_promotion(store):
    policy, items = saved("stated-confidence", 1)
    with client_at(store, policy, pace=ASK_ALL) as client:
        client.post("/v1/items", json=items)
        client.app.state.service.policies.promote(saved("guarantee")[0]._file)
        Visitor(client, key_for(client, "ann")).send("answer", label="unsure").raise_for_status()
    assert votes_in(store) == [("ann", "unsure")]


def test_a_cascade_is_reviewed_on_the_same_page(store):
    policy, items = saved("cascade", 1)
    with client_at(store, policy, pace=ASK_ALL) as client:
        client.post("/v1/items", json=items)
        Visitor(client, key_for(client, "ann")).send("answer", label="c1").raise_for_status()
        assert "Spend an item" in Visitor(client, TOKEN).page.text
    assert votes_in(store) == [("ann", "c1")]


def test_the_operator_invites_and_deletes(client, store, operator):
    assert "set-cookie" not in operator.send("invite", name=HOSTILE, auditor="on").headers
    key = operator.text("new-key")
    assert key not in operator.open("/operation").text
    assert f"{HOSTILE} auditor" in operator.text("reviewers")
    assert "<script>alert" not in operator.page.text
    guest = Visitor(client, key)
    operator.send("erase", item=(item := guest.text("text").split()[-1]))
    assert item not in guest.open("/review").text
    assert ct.export(store).filter(pl.col("text").is_null())["item"].to_list() == [item]


def test_the_operator_changes_policies_and_a_stale_page_changes_none(client, operator):
    def numbers():
        return tuple(state(client)[:2])

    operator.send("shadow", files={"policy": planned(0.1)._file.to_json()})
    assert (numbers(), operator.text("in-shadow")) == ((1, 2), "Policy 2 runs in shadow, and has seen no item yet.")
    operator.send("promote", number=2)
    assert numbers() == (2, None)
    stale = operator.fields("roll-back") | {"number": 2}
    operator.send("roll-back", number=2)
    assert (operator.http.post("/roll-back", data=stale).status_code, numbers()) == (409, (1, None))
    operator.send("shadow", files={"policy": planned(0.1)._file.to_json()})
    operator.send("stop-shadow")
    assert numbers() == (1, None)


@pytest.mark.parametrize(
    ("action", "fields", "words"),
    [
        ("shadow", {"files": {"policy": ("log.csv", b"item,p_a")}}, "'log.csv' is damaged or not a policy"),
        ("shadow", {"files": {"policy": (SAVED / "consult" / "policy.json").read_bytes()}}, "knows the classes"),
        ("invite", {"name": " "}, "The name is"),
        ("erase", {"item": HOSTILE[:27]}, f"There is no item '{HOSTILE[:27]}'"),
    ],
)
def test_a_refusal_is_shown_on_the_operators_page(client, operator, action, fields, words):
    before = state(client)
    assert 400 <= operator.send(action, **fields).status_code < 500
    assert words in operator.text("problem")
    assert operator.text("verdict")
    assert state(client) == before


def test_a_comparison_is_kept_from_the_session_and_needs_items(store):
    with client_at(store) as client:
        operator = Visitor(client, TOKEN)
        assert (operator.send("comparison").status_code, "no items yet" in operator.text("problem")) == (422, True)
        client.post("/v1/items", json=with_text(30))
        policy = operator.send("comparison").headers["content-security-policy"]
    assert {"sandbox allow-scripts", "frame-ancestors 'none'"} <= set(policy.split("; "))
