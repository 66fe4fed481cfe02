import re

import polars as pl
import pytest
from logs import make_log

import calibrateam as ct

NAMES = ["<script>alert(1)</script>", "$\\bad{ & [bold]x", 'a"\x1b[31m']


@pytest.fixture(scope="module")
def plan():
    log = make_log(900, names=NAMES).with_columns(pl.Series("</td><img src=x>", NAMES * 300))
    return ct.plan(log, 0.2, features="</td><img src=x>")


@pytest.fixture(scope="module")
def html(plan):
    return plan.to_html()


def shown(page, strategy):
    return page.locator(".explorer tbody tr", has_text=re.compile(rf"^\s*{strategy}")).locator("td").all_inner_texts()


def test_the_slider_updates_the_figures(open_page, html, plan):
    page, budgets = open_page(html), plan.to_dict()["by_budget"]
    assert page.inner_text("#verdict") == plan.verdict
    assert page.inner_text("output") == "20% (as planned)"
    cursor = page.locator(".wide [id$=cursor0]")
    before = cursor.bounding_box()["x"]

    page.locator("input[type=range]").fill("5")
    consult = budgets[5]["strategies"][-1]
    assert page.inner_text("output") == "5%"
    assert shown(page, "Consult")[1] == "5%"
    assert shown(page, "Consult")[2].startswith(f"{consult['error']['estimate']:.1%}")
    ticks = [page.locator(".wide text", has_text=re.compile(f"^{x}%$")).first.bounding_box() for x in (20, 40)]
    assert before - cursor.bounding_box()["x"] == pytest.approx(0.75 * (ticks[1]["x"] - ticks[0]["x"]), abs=2)

    page.locator("input[type=range]").press("Home")
    assert page.inner_text(".explorer tr.marked").split()[0] == "Model"


def test_users_text_stays_text(open_page, html, plan):
    page = open_page(html)
    assert "<script>alert(1)</script>" in page.inner_text("main")
    assert page.locator("h3", has_text="By </td><img src=x>").count() == 1
    assert page.locator("svg text", has_text="<script>alert(1)</script>").count() == 2
    assert page.locator("svg text", has_text="$\\bad{ & [bold]x").count() == 2
    assert page.locator("img").count() == 0
    assert "\x1b" not in html + repr(plan)
    assert "[bold]x" in repr(plan)


def test_the_page_is_complete_without_javascript(open_page, html):
    with_script, without = open_page(html), open_page(html, java_script_enabled=False)
    assert without.locator(".tab:visible").count() == with_script.locator(".tab").count() > 0
    # A script shows one tab at a time, and its controls in place of the tabs' names.
    with_script.add_style_tag(content=".tab, .tab-name { display: block !important } fieldset { display: none }")
    assert without.inner_text("main") == with_script.inner_text("main")
    assert not without.locator("input[type=range]").is_visible()
    assert without.locator("svg:visible").count() == without.locator("figure").count() >= 7


def test_the_page_fits_a_phone(open_page, html):
    page = open_page(html, viewport={"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator(".explorer table").bounding_box()["width"] <= 360 - 32
    assert page.locator(".narrow svg").first.is_visible()
    assert page.locator(".narrow text").first.bounding_box()["height"] > 9


def test_the_page_prints(open_page, html):
    page = open_page(html)
    page.emulate_media(media="print")
    assert not page.locator("input[type=range]").is_visible()
    assert page.locator("svg:visible").count() == page.locator("figure").count() >= 7
    assert page.pdf().startswith(b"%PDF")


def test_the_page_is_the_same_every_time_and_its_ids_are_distinct(plan, html):
    ids = re.findall(r' id="([^"]+)"', html)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:url\(|href=")#([^")]+)', html)) <= set(ids)
    assert plan.to_html() == html
