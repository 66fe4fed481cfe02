"""The whole loop, in a real Chromium against the real command on loopback. The people are simulated."""

import os
import re
import signal
import subprocess
import sys

import httpx2
import polars as pl
import pytest
from commandline import run
from operations import TOKEN, Server, answer_all, free_port, posts
from visits import click, enter, press, window

import calibrateam as ct
from calibrateam.experiments._posts import simulated_posts


def invite(page, name, *, auditor=False):
    page.fill("#invite-name", name)
    page.set_checked("[name=auditor]", auditor)
    click(page, "#invite button")
    link = page.get_attribute("#new-link", "href")
    page.reload()
    return link.partition("#key=")[2]


def work(page, known):
    """Answer by keyboard until nothing waits. Gives the items, by whether they were audits."""
    done = {False: [], True: []}
    while page.locator("#ballot").count():
        row, is_audit = known[page.inner_text("#text").removeprefix("The post ")], page.is_visible("#audit")
        press(page, page.inner_text(f"button[value={row['truth' if is_audit else 'human']}] kbd"))
        done[is_audit].append(row["item"])
    return done


def test_items_votes_truths_a_new_plan_shadow_comparison_promotion_and_rollback(browser, tmp_path):
    store, pilot = tmp_path / "desk.db", tmp_path / "pilot.json"
    ct.plan(ct.simulate(200), 0.2, strategy="threshold").policy.save(pilot)
    with (
        Server(pilot, "--store", store, "--audit", "0.3") as server,
        server.client() as api,
        window(browser, server.url) as operator,
        window(browser, server.url) as reviewer,
    ):

        def send(kind, rows):
            return api.post(f"/v1/{kind}", json=rows).raise_for_status().json()

        def week(n, seed):
            items, known = posts(n, seed)
            return send("items", [item | {"text": f"The post {item['item']}"} for item in items]), known

        enter(operator, TOKEN)
        decisions, known = week(40, 1)
        asked = sorted((each for each in decisions if each["action"] == "ask"), key=lambda each: -each["priority"])
        drawn = [each["item"] for each in decisions if each["audit"]]
        assert min(len(asked), len(drawn)) >= 5
        enter(reviewer, invite(operator, "ann"))
        assert "#" not in reviewer.url
        assert work(reviewer, known) == {False: [each["item"] for each in asked], True: []}
        click(reviewer, "text=Sign out")
        enter(reviewer, invite(operator, "cy", auditor=True))
        assert work(reviewer, known) == {False: [], True: drawn}
        for row in ct.export(store).iter_rows(named=True):
            assert row["human"] == (known[row["item"]]["human"] if row["drawn_for_review"] else None)
            assert row["truth"] == (known[row["item"]]["truth"] if row["drawn_for_audit"] else None)

        answer_all(send, *week(1200, 2))
        assert run("plan", store, "--budget", 0.2, "--strategy", "consult", "--out", tmp_path).status == 0
        operator.set_input_files("#policy", tmp_path / "policy.json")
        click(operator, "#shadow button")
        answer_all(send, *week(300, 3))
        operator.reload()
        assert operator.inner_text("#in-shadow").startswith("Policy 2 has seen 300 items in shadow.")
        with operator.context.expect_page() as report:
            operator.click("#comparison button")
        assert report.value.inner_text("#verdict") == ct.evaluate(store).verdict

        click(operator, "#promote button")
        decisions, _ = week(50, 4)
        planned = ct.Policy.load(tmp_path / "policy.json").apply(pl.DataFrame(posts(50, 4)[0]))
        assert [each["priority"] for each in decisions] == pytest.approx(planned["priority"].to_list())
        click(operator, "#roll-back button")
        week(10, 5)
        operator.select_option("#revoke-name", "cy")
        click(operator, "#revoke button")
        reviewer.goto("/review")
        assert reviewer.inner_text("h1") == "Sign in"
    assert ct.export(store)["policy_number"].rle().struct.unnest().rows() == [(1540, 1), (50, 2), (10, 1)]


def test_the_demo_can_be_reviewed_at_once(browser, tmp_path):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [sys.executable, "-m", "calibrateam", "demo", "--serve", "--port", str(port), "--out", tmp_path / "demo"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0
    ) as demo:
        try:
            printed = ""
            while "Ctrl+C" not in printed and (line := demo.stdout.readline()):
                printed += line
            review, audit, operate = re.findall(rf"{url}/#key=(\S+)", printed)
            httpx2.Client(transport=httpx2.HTTPTransport(retries=9), timeout=90).get(f"{url}/health")
            with window(browser, url) as page:
                enter(page, review)
                assert "simulated" in page.inner_text("#item")
                press(page, "1")
                assert page.inner_text("#notice") == "Your last vote was recorded: abuse."
                enter(page, audit)
                assert page.is_visible("#audit")
                enter(page, operate)
                assert re.match(r"No alarm\. In \d{3} audits", page.inner_text("#verdict"))
                assert page.is_visible("#promote")
            again = run(*command[3:])
            assert (again.status, "Choose another --port" in again.err) == (2, True)
            os.killpg(demo.pid, signal.SIGINT)
            assert demo.communicate(timeout=90)[0] == ""
        finally:
            demo.terminate()


def test_the_words_of_a_simulated_post_tell_its_class():
    texts = pl.DataFrame(simulated_posts(400)).drop_nulls("text")
    endings = texts.group_by(pl.col("text").str.extract(r"([A-Z][^.!?]+[.!?])(?:\n.*)?$")).agg(pl.n_unique("truth"))
    assert (len(endings) > 10, set(endings["truth"])) == (True, {1})


@pytest.mark.parametrize("options", [["--serve", "--json"], ["--port", "8001"]])
def test_the_demo_refuses_options_that_do_not_go_together(tmp_path, options):
    assert (run("demo", "--out", tmp_path, *options).status, list(tmp_path.iterdir())) == (2, [])
