"""What the operator is told, on the page and by `store status`."""

import json
import shutil
import time

import polars as pl
import pytest
from commandline import run
from operations import TOKEN, answer_all, client_at, desk_at, planned, posts
from visits import Visitor

import calibrateam as ct
from calibrateam.report._operation import Overview
from calibrateam.service._settings import Settings
from calibrateam.service._starting import prepare
from calibrateam.store._people import issue_key
from calibrateam.store._status import Bounds


@pytest.fixture(scope="module")
def gone_wrong(tmp_path_factory):
    """Most items are audited, and all the simulated scams turn out to be spam."""
    store, (items, known) = tmp_path_factory.mktemp("overview") / "desk.db", posts(600)
    for row in known.values():
        row |= {"truth": row["truth"].replace("scam", "spam"), "reviewer": "[bold]ann\u202e"}
    with desk_at(store, audit=1) as desk:
        answer_all(desk.send, desk.send("items", items), known)
    return store


def test_the_page_the_terminal_and_the_json_raise_one_alarm(gone_wrong):
    options = ("store", "status", gone_wrong, "--max-error", "50%", "--min-recall", "spam=0.9")
    found, printed = json.loads(run(*options, "--json").out), " ".join(run(*options).out.split())
    with client_at(gone_wrong, bounds=Bounds(0.5, {"spam": 0.9})) as client:
        operator, status = Visitor(client, TOKEN), client.get("/v1/status").json()
    assert {key: found[key] for key in status} == status
    assert found["verdict"] == operator.text("verdict") == "Alarm: audits prove that policy 1 has broken 1 bound."
    [alarm] = found["alarms"]
    assert alarm.startswith("Too many items of the class 'spam' are missed. At least 90.0% should be caught")
    assert all(text in printed for text in (found["verdict"], alarm, *found["warnings"], "[bold]ann\\u202e"))
    assert "Error at most 50.0% No alarm Recall of 'spam' at least 90.0% Broken" in operator.text("bounds")


def test_a_terminal_watches_the_bounds_that_the_service_was_started_with(gone_wrong, tmp_path):
    store = shutil.copy(gone_wrong, tmp_path / "desk.db")

    def n_alarms(*options):
        return len(json.loads(run("store", "status", store, "--json", *options).out)["alarms"])

    prepare(Settings(store=str(store), token=TOKEN, bounds=Bounds(0.5, {"spam": 0.9})), None, "127.0.0.1", 0)
    assert (n_alarms(), n_alarms("--max-error", "50%")) == (1, 0)
    prepare(Settings(store=str(store), token=TOKEN), None, "127.0.0.1", 0)
    assert n_alarms() == 0


def test_the_figures_are_those_of_the_log(gone_wrong):
    log = ct.export(gone_wrong).with_columns(right=pl.col("team_answer") == pl.col("truth"))
    with desk_at(gone_wrong) as desk:
        overview = Overview.of(desk.status())
    tiles = {tile.label: tile for tile in overview.tiles}
    audited, weighted = (
        log.drop_nulls("truth"),
        (pl.col("right") / pl.col("truth_prob")).sum() / (1 / pl.col("truth_prob")).sum(),
    )
    assert tiles["Audited error"].value == f"{1 - audited.select(weighted).item():.1%}"
    assert tiles["Sent for review"].detail == f"{log['human'].count()} of the 120 that the budget allows so far"
    recall = {name: f"{right:.1%}" for name, right in audited.group_by("truth").agg(weighted).rows()}
    assert {name: cell.text for name, _, cell in overview.recall.rows} == recall | {"scam": "n/a"}
    assert [text[:25] for text in overview.warnings] == ["The team expects an error"]
    assert overview.explanation.startswith("No alarm is set.")


def test_a_breach_that_only_one_look_shows_is_a_caution(gone_wrong):
    with desk_at(gone_wrong) as desk:
        low = desk.status().audited.error.low
        near, far = (Overview.of(desk.status(max_error=low + step)) for step in (-0.001, 0.001))
    assert near.alarms == far.alarms == []
    assert ["not yet enough for an alarm" in " ".join(each.warnings) for each in (near, far)] == [True, False]


def test_cautions_come_and_go_with_their_causes(tmp_path, monkeypatch):
    policy = ct.plan(ct.simulate(300).with_columns(model_version=pl.lit("v1")), 0.2, strategy="threshold").policy
    items, known = posts(200)
    with desk_at(tmp_path / "desk.db", policy, audit=0.3) as desk:

        def cautions():
            return " ".join(Overview.of(desk.status()).warnings)

        assert (Overview.of(desk.status()).verdict, cautions()) == (
            "Policy 1 is live, and has decided no item yet.",
            "",
        )
        decisions = desk.send("items", [item | {"model_version": "v1"} for item in items])
        assert cautions().startswith("Audits are behind")
        assert cautions().endswith("Invite an auditor, or send truths.")
        issue_key(desk.store, "cy", is_auditor=True)
        assert cautions().endswith("more time for them.")
        late = next(each for each in decisions if each["audit"])
        answer_all(desk.send, [each for each in decisions if each is not late], known)
        assert "Audits" not in cautions()
        desk.send("items", [items[0] | {"item": "new", "model_version": "v2"}])
        assert "version 'v2' of the model, but policy 1 was planned for 'v1'" in cautions()
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3.5 * 24 * 3600)
        assert "the oldest for 3 days" in cautions()


def test_a_shadow_that_cannot_read_the_items_says_so(tmp_path):
    with desk_at(tmp_path / "desk.db") as desk:
        desk.policies.shadow(ct.plan(ct.simulate(300), 0.2, features="kind", strategy="consult").policy._file)
        desk.send("items", [{key: item[key] for key in item if key != "kind"} for item in posts(3)[0]])
        assert "It could not read 3 items" in Overview.of(desk.status()).shadow
        desk.policies.shadow(planned(0.1)._file)
        desk.send("items", posts(40, seed=2)[0])
        assert Overview.of(desk.status()).shadow.startswith("Policy 3 has seen 40 items in shadow.")


@pytest.mark.parametrize(
    ("options", "words"), [(["--max-error", "0"], "A bound"), (["--min-recall", "eggs=0.9"], "the classes are")]
)
def test_a_bad_bound_is_refused(gone_wrong, options, words):
    done = run("store", "status", gone_wrong, *options)
    assert (done.status, words in done.err) == (2, True)
