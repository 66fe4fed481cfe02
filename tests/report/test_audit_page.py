import re

import polars as pl
import pytest
from audit_logs import log_of, two_sites

import calibrateam as ct

SCRIPT, COLUMN, MARKUP = "<script>alert(1)</script>", "</td><img src=x>", "$\\bad{ [bold]\x1b[31m"


@pytest.fixture(scope="module")
def audit():
    world, site = two_sites(hidden=True)
    log = log_of(world, 3000, site=site).rename({"p_0": f"p_{MARKUP}", "p_1": "p_<script>"})
    log = log.with_columns(
        pl.col("human", "truth").replace_strict({0: MARKUP, 1: "<script>"}),
        pl.col("site").replace_strict({0: MARKUP, 1: SCRIPT}).alias(COLUMN),
        item=pl.format(SCRIPT + "{}", "item"),
        half=pl.col("item") % 2,
    )
    return ct.audit(log, by=[COLUMN, "half"], hidden=COLUMN, features="half")


@pytest.fixture(scope="module")
def html(audit):
    return audit.to_html()


def test_users_text_stays_text(open_page, html, audit):
    page = open_page(html)
    assert page.inner_text("#verdict") == audit.verdict
    assert page.locator("svg text:visible", has_text=SCRIPT).count() == 1
    assert page.locator("svg text", has_text="Predicted probability of '<script>'").count() == 2
    assert page.locator("td", has_text=f"{COLUMN} = ").count() > 0
    assert page.locator("td", has_text=audit.boundary_items["item"][0]).count() > 0
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert "\x1b" not in html + repr(audit)
    assert "[bold]" in repr(audit)


def test_the_tabs_switch_groupings_and_all_show_without_javascript(open_page, html):
    page, without = open_page(html), open_page(html, java_script_enabled=False)
    assert page.locator(".tab:visible figure h3").all_inner_texts() == [f"Gap by {COLUMN}"]
    page.get_by_label("half", exact=True).check()
    assert page.locator(".tab:visible figure h3").all_inner_texts() == ["Gap by half"]
    assert without.locator(".tab:visible").count() == 3


def test_the_page_fits_a_phone(open_page, html):
    assert (
        open_page(html, viewport={"width": 360, "height": 740}).evaluate("document.documentElement.scrollWidth") <= 360
    )


def test_the_sweep_marks_both_temperatures(html, audit):
    [sweep] = (each["sweep"] for each in audit.to_dict()["diagnostics"] if each["sweep"])
    for whose in ("model", "team"):
        shown = re.search(rf"{whose.title()}'s best: ([\d.]+)", html)[1]
        assert float(shown) == pytest.approx(sweep[f"{whose}_best"], abs=0.005)


def test_the_plot_is_the_reliability_diagram(audit):
    drawn = audit.plot().axes[0].lines[-1]
    assert list(drawn.get_xdata()) == audit.to_dict()["calibration"]["by_mass"]["predicted"]
