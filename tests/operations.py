"""Stores and services for tests, on simulated moderation logs."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import rivals
from fastapi.testclient import TestClient

import calibrateam as ct
from calibrateam.policy._pacing import Pace
from calibrateam.service._app import create_app
from calibrateam.service._settings import Settings
from calibrateam.store._database import Store
from calibrateam.store._desk import Desk
from calibrateam.store._status import Bounds, status_of
from calibrateam.workflows._extra_audits import audit_disagreements

TOKEN = "a token for tests"
AUTHORISED = {"Authorization": f"Bearer {TOKEN}"}


@cache
def planned(budget=0.2, seed=0):
    return ct.plan(ct.simulate(1000, seed=seed), budget).policy


def posts(n, seed=1):
    """Items to send, and each one's simulated vote and truth by its id."""
    rows = ct.simulate(n, seed=seed).to_dicts()
    for row in rows:
        row["item"] = f"{seed}-{row['item']}"
    items = [{key: value for key, value in row.items() if key not in ("human", "reviewer", "truth")} for row in rows]
    return items, {row["item"]: row for row in rows}


def answer_all(send, decisions, known):
    """Give the votes and truths that were asked for. `send` takes a kind and rows."""
    send("votes", [known[each["item"]] for each in decisions if each["action"] == "ask"])
    send("truths", [known[each["item"]] for each in decisions if each["audit"]])


class TestDesk(Desk):
    __test__ = False

    def send(self, kind, rows):
        return self.take([(kind, rows)])

    def status(self, **bounds):
        return status_of(self.store, self.policies, Bounds(**bounds))


@contextmanager
def desk_at(address, policy=None, **pace):
    with Store(address, create=True) as store:
        desk = TestDesk(store, Pace(**pace))
        desk.policies.start_with((policy or planned())._file)
        yield desk


@cache
def _on_the_new_scores():
    """The same policy as `rivals.planned`."""
    log = rivals.two_models(1500, seed=999)[0].drop("source").rename(lambda name: name.replace("p_", "new_p_"))
    return ct.plan(log, 0.2, columns={"p_": "new_p_"}).policy


def send_in_shadow(desk, n, edge, seed):
    """Items for the live policy and for one on a model that is better by `edge`, with the answers that are asked."""
    log, other = rivals.two_models(n, edge=edge, seed=seed)
    log = log.drop("source").join(
        other.rename(lambda name: name.replace("p_", "new_p_")), "item", maintain_order="left"
    )
    known = {row["item"]: row for row in log.to_dicts()}
    desk.policies.shadow(_on_the_new_scores()._file)
    answer_all(desk.send, desk.send("items", log.drop("human", "truth").to_dicts()), known)
    return known


def shadow_trial(edge, seed, n=3000):
    """The new policy's row of `evaluate`: on the usual audits, and with half and with all of 100 extra ones."""
    with (
        TemporaryDirectory() as folder,
        desk_at(store := Path(folder, "desk.db"), rivals.planned(), explore=0.05) as desk,
    ):
        known = send_in_shadow(desk, n, edge, seed)
        rows, drawn = [ct.evaluate(store).summary[1:]], audit_disagreements(store, 100)["item"]
        for half in (drawn[: len(drawn) // 2], drawn[len(drawn) // 2 :]):
            desk.send("truths", [known[item] for item in half])
            rows.append(ct.evaluate(store).summary[1:])
    return rows


@contextmanager
def client_at(address, policy=None, **settings):
    """A service in this process."""
    with desk_at(address, policy):
        app = create_app(Settings(store=str(address), token=TOKEN, **settings))
    with TestClient(app, headers=AUTHORISED) as client:
        yield client


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Server:
    """`calibrateam serve` on loopback, in a process group of its own."""

    def __init__(self, *arguments):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._command = [sys.executable, "-m", "calibrateam", "serve", *map(str, arguments), "--port", str(port)]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(self._command, env=os.environ | {"CALIBRATEAM_TOKEN": TOKEN}, process_group=0)
        while self.process.poll() is None:
            with suppress(httpx2.TransportError):
                return httpx2.get(f"{self.url}/health", timeout=120, trust_env=False).raise_for_status()
            time.sleep(0.1)
        raise AssertionError(f"The service ended with status {self.process.returncode}.")

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        # The port is free only once every worker has gone.
        with suppress(httpx2.ConnectError):
            while True:
                with suppress(httpx2.ReadError, httpx2.RemoteProtocolError):
                    httpx2.get(f"{self.url}/health", timeout=120, trust_env=False)

    def client(self, **options):
        return httpx2.Client(base_url=self.url, timeout=120, trust_env=False, **{"headers": AUTHORISED} | options)
