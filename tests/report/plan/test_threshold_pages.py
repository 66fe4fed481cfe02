import re

import pytest
from logs import make_log

import calibrateam as ct

NAMES = ["<script>alert(1)</script>", "$\\bad{ & [bold]x"]
COSTS = {NAMES[0]: {"<b>go": -18, "</td>stop": 0}, NAMES[1]: {"<b>go": 60, "</td>stop": 0}}
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def plan():
    return ct.plan(make_log(900, k=2, names=NAMES, sharpness=3).drop("human"), costs=COSTS)


@pytest.fixture(scope="module")
def html(plan):
    return plan.to_html()


def figures(explorer, row):
    cells = explorer.locator("tbody tr").nth(row).locator("td").all_inner_texts()[1:]
    return [float(cell.split()[0].rstrip("%")) for cell in cells]


def test_the_first_slider_moves_estimated_and_realised_profit(open_page, html, plan):
    explorer, sweeps = open_page(html).locator(".explorer").first, plan.to_dict()["sweeps"]
    assert explorer.locator("output").inner_text() == "0.231 (from the costs)"
    explorer.locator("input").fill(str(at := sweeps[0]["thresholds"].index(0.6)))
    assert explorer.locator("output").inner_text() == "0.6"
    for row, sweep in enumerate(sweeps):
        expected = [
            100 * sweep["at_thresholds"]["flagged"][at],
            -sweep["estimated"][at],
            -sweep["realised"][at]["estimate"],
        ]
        assert figures(explorer, row) == pytest.approx(expected, rel=0.012)
    tick = explorer.locator("svg text", has_text=re.compile(r"^0\.6$")).first.bounding_box()
    line = explorer.locator("[id$=cursor0]").first.bounding_box()
    assert line["x"] + line["width"] / 2 == pytest.approx(tick["x"] + tick["width"] / 2, abs=2)


def test_the_second_slider_walks_along_the_roc_curve(open_page, html):
    explorer = open_page(html).locator(".explorer").nth(1)
    circle, places = explorer.locator("[id$=cursor1]").first, []
    for key, rates in (("Home", [100, 100]), ("End", [0, 0])):
        explorer.locator("input").press(key)
        assert figures(explorer, 1)[:2] == rates
        places.append(circle.evaluate("e => [e.getBoundingClientRect().x, e.getBoundingClientRect().y + scrollY]"))
    assert places[0][0] > places[1][0] + 200
    assert places[0][1] < places[1][1] - 200


def test_the_page_fits_a_phone_and_keeps_text_as_text(open_page, html):
    page = open_page(html, viewport=PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert "'</td>stop'" in page.inner_text("#verdict")
    assert page.locator("svg text", has_text="$\\\\bad{").count() > 0


def test_a_guarantee_opens_its_page_and_recommends_no_other_policy(open_page):
    found = ct.plan(make_log(900, k=2, names=NAMES), min_recall={NAMES[0]: 0.9})
    page = open_page(found.to_html(), viewport=PHONE)
    assert page.inner_text("#verdict") == found.verdict
    assert found.verdict.startswith("Certified")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert page.locator("#verdict.bad").count() == 0
    assert 'id="verdict" class="bad"' in ct.plan(make_log(200).drop("human"), 0.01, max_error=0.01).to_html()
    assert "each stronger" in page.inner_text("main")
    assert "recommended" not in page.inner_text("main")
