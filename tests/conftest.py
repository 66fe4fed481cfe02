import os
import shutil
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run side by side, and threads within each would only compete.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

NO_DATA = "needs the public data sets in ../shared/data"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and outside checks, which their licences keep out of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip(NO_DATA)
    return folder


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    """Where a new store can be made: a file, or an empty database of a real PostgreSQL."""
    if request.param == "sqlite":
        yield str(tmp_path / "desk.db")
        return
    if not (server := os.environ.get("CALIBRATEAM_TEST_POSTGRESQL")):
        pytest.skip("needs the URL of a PostgreSQL server in CALIBRATEAM_TEST_POSTGRESQL")
    import psycopg
    from sqlalchemy import make_url

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield make_url(server).set(database=name).render_as_string(hide_password=False)
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="module")
def browser():
    """A real Chromium, driven by Playwright."""
    path = next(filter(None, map(shutil.which, ("chromium", "google-chrome", "chromium-browser"))), None)
    if path is None:
        pytest.skip("needs Chromium or Chrome on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=quiet)
        yield launched
        launched.close()


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens HTML as a file. The test then fails if the page logged an error or asked for anything else."""
    problems, contexts = [], []

    def open_(html, **options):
        path = tmp_path / f"page{len(contexts)}.html"
        path.write_text(html, encoding="utf-8")
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        page.on("request", lambda request: request.url != path.as_uri() and problems.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_
    for context in contexts:
        context.close()
    assert not problems


def pytest_make_parametrize_id(val, argname):
    """Bytes make poor names, and an archive's hold the time, so two workers could name one test differently."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    """Where everything is installed, a skipped test is a check that silently did not run."""
    forbidden = os.environ.get("CALIBRATEAM_NO_SKIPS")
    if report.skipped and forbidden and not (forbidden == "tools" and NO_DATA in str(report.longrepr)):
        report.outcome = "failed"
        report.longrepr = f"skipped while CALIBRATEAM_NO_SKIPS is set: {report.longrepr}"
    return report
