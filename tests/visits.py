"""Using the service's pages in tests: as a browser without JavaScript would, and in a real one."""

import html
import re
import threading
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import uvicorn
from fastapi.testclient import TestClient
from operations import free_port

import calibrateam as ct
from calibrateam.store._people import issue_key

SAVED = Path(__file__).parent / "promises" / "policies" / "format-2"


def saved(kind, n=8):
    """One of the saved policies, and some of its items with a text and without their votes."""
    items = pl.read_csv(SAVED / kind / "items.csv").unique("item", keep="first", maintain_order=True).head(n)
    items = items.drop("^human.*$", "how_sure", "reviewer", strict=False).with_columns(text="Post " + pl.col("item"))
    return ct.Policy.load(SAVED / kind / "policy.json"), items.to_dicts()


def key_for(client, name, **options):
    return issue_key(client.app.state.service.store, name, **options)


class Visitor:
    """Has cookies of its own and no token, and sends the forms of the page that it last loaded."""

    def __init__(self, client, key=None, **options):
        self.http = TestClient(client.app, **options)
        self.open("/")
        if key is not None:
            self.send("sign-in", key=key)

    def open(self, path):
        self.page = self.http.get(path)
        return self.page

    def fields(self, action):
        """The hidden ones of a form."""
        [form] = re.findall(rf'<form method="post" action="{action}".*?</form>', self.page.text, re.DOTALL)
        return dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)">', form))

    def send(self, action, *, to=None, files=None, **fields):
        self.page = self.http.post(f"/{to or action}", data=self.fields(action) | fields, files=files)
        return self.page

    def text(self, name):
        """That of the element with an id, or None."""
        found = re.search(rf'<(\w+)[^>]* id="{name}"[^>]*>(.*?)</\1>', self.page.text, re.DOTALL)
        return found and " ".join(html.unescape(re.sub(r"<[^>]*>", " ", found[2])).split())


@contextmanager
def listening(app):
    """An application on loopback, in this process. Gives its address."""
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(app, "127.0.0.1", port, log_level="warning", lifespan="off"))
    (thread := threading.Thread(target=server.run)).start()
    try:
        while thread.is_alive() and not server.started:
            thread.join(0.01)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def window(browser, url, **options):
    """A page that can reach only `url`. Any other request, a dialog or an error in the console fails the test."""
    problems = []
    with browser.new_context(base_url=url, **options) as context:
        context.set_default_timeout(90_000)
        context.route(lambda to: not to.startswith(url), lambda r: (problems.append(r.request.url), r.abort()))
        context.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        context.on("weberror", lambda error: problems.append(str(error.error)))
        context.on("dialog", lambda dialog: (problems.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        yield context.new_page()
    assert not problems


def enter(page, key):
    page.goto(f"/#key={key}", wait_until="commit")
    page.wait_for_url(re.compile("/(review|operation)$"))


def press(page, *keys):
    """The last key leads to the next page."""
    with page.expect_navigation():
        for key in keys:
            page.keyboard.press(key)


def click(page, selector):
    with page.expect_navigation():
        page.click(selector)
