import numpy as np
import polars as pl
import pytest

import calibrateam as ct

SCRIPT, COLUMN, MARKUP = "<script>", "</td><img src=x>", "$\\bad{ [bold]\x1b[31m"


def odd(n, seed):
    log = ct.simulate(n, votes=0, seed=seed).rename({"p_spam": f"p_{SCRIPT}", "p_scam": f"p_{MARKUP}", "kind": COLUMN})
    return log.with_columns(
        pl.col("truth", COLUMN).replace({"spam": SCRIPT, "link": SCRIPT, "scam": MARKUP, "image": MARKUP})
    )


@pytest.fixture(scope="module")
def result():
    return ct.estimate(
        odd(900, 1).with_columns(pl.when(pl.int_range(900) < 450).then("truth")), odd(500, 2), 300, by=COLUMN
    )


@pytest.fixture(scope="module")
def html(result):
    return result.to_html()


def test_users_text_stays_text(open_page, html, result):
    page = open_page(html)
    assert page.inner_text("#verdict") == result.verdict
    assert page.locator("svg text:visible", has_text=SCRIPT).count() == 2  # the charts of errors and of shares
    assert page.locator("th:visible", has_text=SCRIPT).count() >= 1
    assert page.locator("td:visible", has_text=SCRIPT).count() >= 3
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert "\x1b" not in html + repr(result)
    assert "[bold]" in repr(result)


def test_the_tabs_switch_metrics(open_page, html):
    page = open_page(html)
    assert page.locator("figure h3:visible").first.inner_text() == "Wrong answers by chunk"
    page.get_by_label("Recall", exact=True).first.check()
    assert page.locator("figure h3:visible").first.inner_text() == "Recall by chunk"


def test_the_page_fits_a_phone(open_page, html):
    page = open_page(html, viewport={"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_the_plot_shows_the_tables_figures(result):
    lines = {line.get_label(): line.get_ydata() for line in result.plot().axes[0].lines}
    table = result.table.filter(metric="error")
    np.testing.assert_allclose(lines["Label-free estimate"][::2], table["label_free"])
    assert [*lines["Realised"], *lines["Corrected by some truth"]] == table["estimate"].to_list()[:2]
