"""The routes for programs."""

import asyncio

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from operations import AUTHORISED, client_at, desk_at, planned, posts
from prometheus_client.parser import text_string_to_metric_families
from schemathesis.checks import not_a_server_error

import calibrateam as ct
from calibrateam.service._settings import MOST_BYTES, MOST_ROWS
from calibrateam.service._writer import Writer
from calibrateam.store._status import Bounds

DOUBTFUL = {"item": "a/b ?", "p_fine": 0.5, "p_spam": 0.5, "p_abuse": 0, "p_scam": 0}


@pytest.fixture
def client(address):
    with client_at(address, bounds=Bounds(0.01)) as client:
        yield client


def test_every_route_but_health_needs_the_token(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert client.get("/health", headers={"Authorization": ""}).json() == {"status": "ok"}
    for path, methods in paths.items():
        for method in methods if path != "/health" else ():
            for header in ("", "Bearer", "Bearer wrong", AUTHORISED["Authorization"].replace("Bearer", "Basic")):
                url = path.format(item="a", number=1, role="live")
                assert client.request(method, url, headers={"Authorization": header}).status_code == 401


def test_an_item_goes_through_its_life(client):
    [decided] = client.post("/v1/items", json=[DOUBTFUL | {"text": "secret"}]).json()
    assert list(decided) == [*planned().decide(DOUBTFUL), "review_prob", "audit", "truth_prob"]
    assert decided["action"] == "ask"
    assert client.get("/v1/items/a%2Fb%20%3F").json() == decided
    assert client.get("/v1/answers").json() == {"answers": [], "next": 0}
    [reviewed] = client.post("/v1/votes", json=[{"item": "a/b ?", "human": "spam"}]).json()
    assert (reviewed["action"], reviewed["label"]) == ("reviewed", "spam")
    assert client.get("/v1/answers").json() == {"answers": [reviewed], "next": 1}
    assert client.post("/v1/truths", json=[{"item": "a/b ?", "truth": "fine"}]).json() == [reviewed]
    assert client.delete("/v1/items/a%2Fb%20%3F/content").status_code == 204
    assert client.post("/v1/items", json=[DOUBTFUL | {"item": 7}]).json()[0]["item"] == 7
    assert client.get("/v1/items/7").json()["item"] == 7


def test_each_refusal_has_its_status_and_says_why(client):
    client.post("/v1/items", json=[DOUBTFUL])
    for response, status, words in (
        (client.post("/v1/items", json=[DOUBTFUL | {"p_abuse": 0.001}]), 409, "another 'p_abuse'"),
        (client.post("/v1/items", json=[DOUBTFUL | {"item": "b", "p_fine": 2}]), 422, "item 'b'"),
        (client.post("/v1/items", json=DOUBTFUL), 422, "list of objects"),
        (client.post("/v1/items", content=b'[{"item": "b", "p_fine": NaN}]'), 422, "not JSON"),
        (client.post("/v1/items", content=b"[" * 5000), 422, "not JSON"),
        (client.post("/v1/items", json=[{}] * (MOST_ROWS + 1)), 413, "at most 10,000"),
        (client.post("/v1/items", content=b" " * (MOST_BYTES + 1)), 413, "Too Large"),
        (client.post("/v1/votes", json=[{"item": "b", "human": "spam"}]), 404, "Send the item first"),
        (client.get("/v1/items/b"), 404, "no item 'b'"),
        (client.get("/v1/answers?limit=0"), 422, "'limit'"),
        (client.put("/v1/policies/shadow", json={}), 422, "not a calibrateam policy"),
        (client.post("/v1/policies/2/promote"), 404, "no policy 2"),
        (client.post("/v1/policies/1/roll-back"), 409, "replaced no other"),
    ):
        assert (response.status_code, words in response.text) == (status, True), response.text


def test_a_policy_is_shadowed_promoted_and_rolled_back(client):
    new = planned(0.4, seed=2).to_json()
    assert client.put("/v1/policies/shadow", content=new).json()["shadow"] == 2
    assert client.get("/v1/policies/shadow").text == new
    for _ in range(2):
        status = client.post("/v1/policies/2/promote").json()
        assert (status["live"], status["shadow"]) == (2, None)
    assert client.get("/v1/policies/live").text == new
    assert [client.post("/v1/policies/2/roll-back").status_code for _ in range(2)] == [200, 409]
    assert client.get("/v1/policies/live").text == planned().to_json()


def test_the_metrics_follow_the_store_and_the_alarm_sounds(client):
    items, _ = posts(1000)
    decided = client.post("/v1/items", json=items).json()
    wrong = [{"item": each["item"], "truth": "scam" if each["label"] != "scam" else "fine"} for each in decided]
    client.post("/v1/truths", json=wrong)
    families = text_string_to_metric_families(client.get("/metrics").text)
    found = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    n_asked = sum(each["action"] == "ask" for each in decided)
    assert found["calibrateam_items_total", "1"] == 1000
    assert found["calibrateam_backlog", "review"] == found["calibrateam_reviews_total", "1"] == n_asked
    assert found["calibrateam_audited_error", "estimate"] == found["calibrateam_alarm", "error"] == 1


def test_in_a_shared_transaction_a_bad_request_fails_alone(address):
    items, _ = posts(9)
    items[4]["p_fine"] = 7

    async def together(writer):
        return await asyncio.gather(*(writer.take("items", [item]) for item in items), return_exceptions=True)

    with desk_at(address) as desk:
        results = asyncio.run(together(Writer(desk)))
    assert isinstance(results.pop(4), ct.InputError)
    del items[4]
    assert [each["item"] for [each] in results] == [each["item"] for each in items] == list(ct.export(address)["item"])


def test_schemathesis_finds_no_server_error(client):
    for operation in schemathesis.openapi.from_asgi("/openapi.json", client.app).get_all_operations():
        cases = st.one_of(*(operation.ok().as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode))

        @settings(max_examples=15, suppress_health_check=list(HealthCheck))
        @given(cases)
        def check(case):
            case.call_and_validate(headers=AUTHORISED, checks=[not_a_server_error])

        check()


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)
OF_A_VOTE = ["human", "reviewer", "truth", "human_confidence", "human_p_fine", "assisted"]
CONFUSING = [
    "P Fine",
    "Item",
    "score",
    "response",
    "why_unscored",
    "logged_p_fine",
    "action",
    "received_at",
    "^.*$",
    "*",
]
KEYS = st.sampled_from([*DOUBTFUL, *OF_A_VOTE, *CONFUSING, "model_version", "text"])


def test_whatever_is_acknowledged_can_be_read_back_as_a_log(client, address):
    names = iter(range(10**6))
    client.post("/v1/items", json=[DOUBTFUL])

    @settings(max_examples=150)
    @given(st.dictionaries(KEYS | st.text(max_size=4), VALUES | st.sampled_from(["spam", 0.5]), max_size=2))
    def check(odd):
        name = f"item {next(names)}"
        for kind, row in (("items", DOUBTFUL), ("votes", {"human": "spam", "reviewer": "ann"})):
            assert client.post(f"/v1/{kind}", json=[row | {"item": name} | odd]).status_code < 500

    check()
    assert len(planned().apply(address)) == client.get("/v1/status").json()["n_items"] > 30
