"""What was acknowledged survives kills, with several workers and many reviewers at once."""

import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from operations import Server, desk_at, posts

import calibrateam as ct
from calibrateam.policy._pacing import ALLOWANCE
from calibrateam.store._people import issue_key

pytestmark = pytest.mark.slow
N_ITEMS, N_REVIEWERS, N_SENDERS = 1600, 20, 4


def insisting(call, *arguments, **options):
    """Send a request until it is answered, as a client must that cannot know whether it arrived."""
    deadline = time.monotonic() + 300
    while True:
        try:
            return call(*arguments, **options).raise_for_status()
        except httpx2.TransportError:
            assert time.monotonic() < deadline
            time.sleep(0.3)


def field(page, name):
    """The last such field, which is the ballot's where there is one."""
    return next(reversed(re.findall(f'name="{name}" value="([^"]*)"', page.text)), None)


def test_no_vote_is_lost_or_doubled_and_the_budget_holds(address):
    items, known = posts(N_ITEMS)
    # The second half of the traffic is the doubtful half.
    items.sort(key=lambda item: max(item[key] for key in item if key.startswith("p_")) < 0.999)
    with desk_at(address) as desk:
        keys = {f"simulated {n}": issue_key(desk.store, f"simulated {n}") for n in range(N_REVIEWERS)}
    decided, cast, all_sent = {}, [], threading.Event()

    def send(own):
        with server.client() as client:
            for start in range(0, len(own), 10):
                rows = [item | {"text": f"[{item['item']}]"} for item in own[start : start + 10]]
                decided.update({each["item"]: each for each in insisting(client.post, "/v1/items", json=rows).json()})
                time.sleep(0.05)

    def review(name):
        rng = random.Random(name)
        with server.client(headers={}, follow_redirects=True) as client:
            form = {"key": keys[name], "csrf": field(insisting(client.get, "/"), "csrf")}
            insisting(client.post, "/sign-in", data=form)
            while True:
                was_all_sent, page = all_sent.is_set(), insisting(client.get, "/review")
                if not (number := field(page, "number")):
                    if was_all_sent:
                        return
                    time.sleep(0.5)
                    continue
                item = re.search(r"\[(1-post-\d+)\]", page.text)[1]
                form = {"csrf": field(page, "csrf"), "number": number, "label": known[item]["human"]}
                for _ in range(rng.choice([1, 1, 2])):
                    insisting(client.post, "/answer", data=form)
                cast.append((item, name, form["label"]))

    with Server("--store", address, "--workers", 2) as server, ThreadPoolExecutor(N_REVIEWERS + N_SENDERS) as pool:
        senders = [pool.submit(send, items[n::N_SENDERS]) for n in range(N_SENDERS)]
        reviewers = [pool.submit(review, name) for name in keys]
        try:
            for n_votes in (30, 120):
                while len(cast) < n_votes and not any(each.done() for each in reviewers):
                    time.sleep(0.01)
                server.kill()
                server.start()
            for each in senders:
                each.result()
        finally:
            all_sent.set()
        for each in reviewers:
            each.result()
        with server.client() as client:
            answers = client.get("/v1/answers", params={"limit": 10_000}).json()["answers"]

    log = ct.export(address)
    assert len(log) == len(decided) == N_ITEMS
    assert Counter(log.drop_nulls("human").select("item", "reviewer", "human").rows()) == Counter(cast)
    assert sorted(item for item, _, _ in cast) == sorted(log.filter("drawn_for_review")["item"])
    assert all(decided[item]["review_prob"] == chance for item, chance in log.select("item", "review_prob").rows())
    assert sorted(each["item"] for each in answers) == sorted(decided)
    assert 0.12 * N_ITEMS < len(cast) <= 0.2 * N_ITEMS + ALLOWANCE + 3
    assert (log["drawn_for_review"] - 0.2).cum_sum().max() <= ALLOWANCE + 5
