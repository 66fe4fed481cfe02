"""The demo of the service: a store with a simulated past, and a queue to review."""

import secrets
from pathlib import Path

from .._base.progress import steps
from ..data import write_table
from ..policy._pacing import Pace
from ..service._settings import Settings
from ..service._starting import check_port
from ..store._database import Store
from ..store._desk import Desk
from ..store._entries import Record
from ..store._people import issue_key
from ..store._status import Bounds, status_of
from ..workflows._stores import policy_at
from ..workflows.plan._plan import plan
from ._posts import simulated_posts
from ._simulation import simulate

HOST = "127.0.0.1"
_BUDGET = 0.2
_N_PILOT, _N_PAST, _N_NEW = 1000, 4000, 250


def prepare_demo(folder: Path, port: int) -> tuple[Settings, dict[str, str]]:
    """The settings to serve with, and the links that sign in, by what they are for.

    The store of an earlier demo is kept, and gets more posts.
    """
    check_port(HOST, port)
    settings = Settings(
        store=str(folder / "simulated-desk.db"),
        token=secrets.token_urlsafe(24),
        pace=Pace(audit=0.08),
        bounds=Bounds(0.1, {"scam": 0.8}),
        show=("origin",),
    )
    if not Path(settings.store).exists():
        _make_store(settings, folder)
    with Store(settings.store) as store:
        desk = Desk(store, settings.pace)
        settings.bounds.record_in(store)
        _send(desk, simulated_posts(_N_NEW, status_of(store, desk.policies, Bounds()).n_items + 1))
        keys = {
            "Review posts": issue_key(store, "you"),
            "Audit posts": issue_key(store, "you-as-auditor", is_auditor=True),
            "Run the operation": settings.token,
        }
    return settings, {purpose: f"http://{HOST}:{port}/#key={key}" for purpose, key in keys.items()}


def _make_store(settings: Settings, folder: Path) -> None:
    """The live policy hands over the least confident posts, as is usual. A planned team waits in shadow."""
    write_table(log := simulate(), folder / "simulated-log.csv")
    plan(log.head(_N_PILOT), _BUDGET, strategy="threshold").policy.save(live := folder / "threshold-policy.json")
    plan(log, _BUDGET, features="kind").policy.save(shadow := folder / "team-policy.json")
    with Store(settings.store, create=True) as store:
        desk = Desk(store, settings.pace)
        desk.policies.start_with(policy_at(live))
        desk.policies.shadow(policy_at(shadow))
        for first in steps("Simulating the past", range(1, _N_PAST, _N_NEW)):
            _settle(desk, simulated_posts(_N_NEW, first))


def _send(desk: Desk, posts: list[Record]) -> list[Record]:
    unknown = ("human", "reviewer", "truth")
    return desk.take([("items", [{key: post[key] for key in post if key not in unknown} for post in posts])])


def _settle(desk: Desk, posts: list[Record]) -> None:
    """Send posts, and let simulated people give the votes and truths that are asked for."""
    decided = list(zip(posts, _send(desk, posts), strict=True))
    votes = [{key: post[key] for key in ("item", "human", "reviewer")} for post, it in decided if it["action"] == "ask"]
    audited = [post for post, decision in decided if decision["audit"]]
    truths = [{"item": post["item"], "truth": post["truth"], "auditor": "simulated-auditor"} for post in audited]
    desk.take([("votes", votes), ("truths", truths)])
