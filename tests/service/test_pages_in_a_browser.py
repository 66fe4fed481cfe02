"""The reviewers' page in a real Chromium: keys, many classes, phones, and no JavaScript."""

from contextlib import contextmanager
from functools import cache

import numpy as np
import polars as pl
import pytest
from operations import TOKEN, client_at
from visits import Visitor, click, enter, key_for, listening, press, saved, window

import calibrateam as ct
from calibrateam.policy._pacing import Pace

PHONE = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}
HOSTILE = ("</button><script>alert(1)</script>", '"><img src=x onerror=alert(2)>', "{{7*7}} &amp; \u202e")
MANY = tuple(f"{colour} thing {n}" for colour in ("red", "grün", "blue", "dark red") for n in range(250))


@cache
def planned_for(classes):
    truth, rng = np.resize(classes, max(120, len(classes))), np.random.default_rng(0)
    said = np.where(rng.random(len(truth)) < 0.8, truth, np.roll(truth, 1))
    log = pl.DataFrame({"prediction": said, "confidence": rng.uniform(0.55, 0.99, len(truth)), "truth": truth})
    items = [{"item": n, "prediction": classes[0], "confidence": 0.6, "text": f"Post {n}"} for n in range(4)]
    return ct.plan(log, 0.2).policy, items


@pytest.fixture
def reviewing(browser, tmp_path):
    """Opens the page of a reviewer for whom all the items wait. It also gives a way to read the votes."""

    @contextmanager
    def open_(policy, items, **options):
        store = tmp_path / "desk.db"

        def votes(column="human"):
            return ct.export(store).drop_nulls("human").sort("voted_at")[column].to_list()

        with (
            client_at(store, policy, pace=Pace(budget=1, explore=1, audit=0), show=("note",)) as client,
            listening(client.app) as url,
            window(browser, url, **options) as page,
        ):
            client.post("/v1/items", json=items).raise_for_status()
            page.goto("/")
            page.fill("#key", key_for(client, "ann"))
            press(page, "Enter")
            page.api = client
            yield page, votes

    return open_


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def test_a_class_that_is_a_digit_has_that_key(reviewing):
    with reviewing(*planned_for(("0", "1"))) as (page, votes):
        press(page, "1")
        press(page, "s")
        press(page, "2", "Control+1", "0")
        assert votes() == ["1", "0"]
        assert page.inner_text("#notice") == "Your last vote was recorded: 0."


def test_sixteen_classes_each_have_a_key_and_fit_a_phone(reviewing):
    with reviewing(*planned_for(tuple(f"class {letter}" for letter in "abcdefghijklmnop")), **PHONE) as (page, votes):
        keys = page.eval_on_selector_all("#classes button", "all => all.map(each => each.ariaKeyShortcuts)")
        assert "".join(keys) == "1234567890qwerty"
        assert fits(page)
        assert min(button.bounding_box()["height"] for button in page.locator("#ballot button:visible").all()) >= 44
        press(page, "Y")
        with page.expect_navigation():
            page.tap("text=class c")
        assert votes() == ["class p", "class c"]


def test_one_of_a_thousand_classes_is_found_by_typing(reviewing):
    with reviewing(*planned_for(MANY)) as (page, votes):
        press(page, "Enter", *"red thing 24", "Enter")
        page.keyboard.type("GRUN thing 11")
        assert page.locator("#classes button").count() == 11
        press(page, "ArrowDown", "Enter")
        skipped = page.inner_text("#text")
        press(page, *"eggs", "Enter", "Escape", "s")
        assert page.inner_text("#text") != skipped
        assert votes() == ["red thing 24", "grün thing 110"]


def test_of_a_thousand_classes_the_operator_sees_the_audited_ones_worst_first(tmp_path):
    policy, items = planned_for(MANY)
    with client_at(tmp_path / "desk.db", policy, pace=Pace(budget=0, audit=1)) as client:
        rows = [items[0] | {"item": n, "prediction": MANY[n % 2], "truth": MANY[n % 3]} for n in range(60)]
        client.post("/v1/items", json=[row | {"truth": None} for row in rows])
        client.post("/v1/truths", json=rows)
        operator = Visitor(client, TOKEN)
    assert operator.text("recall").startswith(f"Class Audits Recall {MANY[2]} ")
    assert "fewer than two audits: 997 classes" in operator.page.text


@pytest.mark.parametrize("classes", [("0", "1"), MANY], ids=len)
def test_it_works_without_javascript(reviewing, classes):
    with reviewing(*planned_for(classes), java_script_enabled=False) as (page, votes):
        assert page.locator("kbd:visible, #search:visible").count() == 0
        click(page, "#skip")
        click(page, f"button[value='{classes[-1]}']")
        assert votes() == [classes[-1]]


def test_the_class_and_the_confidence_come_in_either_order(reviewing):
    policy, items = saved("stated-confidence", 4)
    with reviewing(policy, items) as (page, votes):
        press(page, "1", "2", "z")
        page.focus("[name=confidence]")
        press(page, "x", "Enter", "3")
        press(page, "1", "a")
        levels = policy._file.team.stated_confidence.knots
        assert (votes(), votes("human_confidence")) == (["c1", "c2", "unsure"], [levels[0], levels[1], None])


def test_no_slip_of_the_hand_answers_an_unseen_item(reviewing):
    with reviewing(*planned_for(("0", "1"))) as (page, votes):
        with page.expect_navigation():
            page.keyboard.down("1")
        page.keyboard.down("1")
        page.keyboard.up("1")
        page.hover("button[value='1']")
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        page.go_back()
        page.reload()
        page.goto("/review")
        press(page, "0")
        assert votes() == ["1", "0"]


def test_an_empty_queue_fills_by_itself(reviewing):
    policy, items = planned_for(("0", "1"))
    with reviewing(policy, items[:1]) as (page, _):
        press(page, "1")
        assert page.inner_text("h1") == "Nothing is waiting for you"
        page.api.post("/v1/items", json=items[1:2])
        assert page.inner_text("#text") == "Post 1"


def test_hostile_text_stays_text(reviewing):
    policy, items = planned_for(HOSTILE)
    text = "\n".join([*HOSTILE, "x" * 500])
    drawing = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' onload='alert(3)' width='9' height='9'/>"
    with reviewing(policy, [it | {"text": text, "note": text, "image": drawing} for it in items], **PHONE) as (
        page,
        votes,
    ):
        for key in "123":
            assert page.text_content("#text") == page.text_content("dd") == text
            assert page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)") == [9]
            assert (page.locator("script").count(), fits(page)) == (1, True)
            press(page, key)
        assert sorted(votes()) == sorted(HOSTILE)
        key_for(page.api, HOSTILE[1] * 5)
        enter(page, TOKEN)
        assert (page.locator("script, img").count(), fits(page)) == (1, True)
        assert page.locator("td", has_text=HOSTILE[1]).count() == 2
