"""Logs that are drawn from one simulated population, on which a cascade's long-run figures are therefore known."""

from functools import cache

import numpy as np
import polars as pl
from cascade_logs import PRICES, make_cascade_log, run_by_apply, without

from calibrateam.data import Wanted
from calibrateam.evaluation.cascade._aims import fit_for
from calibrateam.evaluation.cascade._certification import CascadeCertification
from calibrateam.evaluation.cascade._replay import replay_cascade
from calibrateam.evaluation.cascade._validation import validate
from calibrateam.policy._guarantee import Promise
from calibrateam.policy.cascade._beliefs import Beliefs
from calibrateam.policy.cascade._routing import Router
from calibrateam.workflows._policy import Policy
from calibrateam.workflows.plan._cascade import Pricing, read_request

TERMS = {"prices": PRICES | {"human": 0.08}}
_SIZE, _VOTES = 6600, 3


def request_of(log, prices, *, costs=None, max_spend=None, budget=None, agree_with=None, for_guarantee=False):
    wanted = Wanted(cluster="cluster" if "cluster" in getattr(log, "columns", ()) else None, by_source=True)
    pricing = Pricing.checked(prices, 0, None, max_spend, agree_with)
    return read_request(log, wanted, pricing, costs, budget, 0, for_guarantee=for_guarantee)


def cascade_of(request):
    return fit_for(Router(Beliefs(request.trials), request.costs), request.aim)


def fitted(log, **terms):
    """The policy that `plan` would save, without the time that its validation takes."""
    request = request_of(log, **terms)
    return Policy(request.policy(cascade_of(request)))


@cache
def population():
    """The large model fails on one item in twenty."""
    log = make_cascade_log(_SIZE, votes=_VOTES, seed=99)
    failed = np.random.default_rng(0).random(_SIZE).repeat(_VOTES) < 0.05
    return without(log, "large", failed).with_columns(large_failed=failed)


@cache
def everyone():
    return request_of(population(), **TERMS).trials


def long_run(cascade, costs):
    """The error, the spend, the share that people see, and the recall of the first class."""
    trials = everyone()
    paths = replay_cascade(cascade, costs, trials)
    wrong = paths.action[-1] != trials.y
    figures = {"error": wrong, "spend": paths.spend, "reviewed": paths.reviewed, "recall": ~wrong[trials.y == 0]}
    return {name: float(values.mean()) for name, values in figures.items()}


@cache
def running_cascade():
    return fitted(draw("three votes", 1000, seed=0), prices=PRICES | {"human": 0.04})


def left_by_a_cascade(log):
    """Its output, the votes that it asked for, and the truths of the half that it audited."""
    decided, calls = run_by_apply(running_cascade(), log, audit=0.5)
    turn = np.arange(len(log)) % _VOTES
    votes = log.select("item", "human", voted_at=1_700_000_000 + turn).filter(turn < calls["human"].repeat(_VOTES))
    return [decided.drop("wrong"), votes, log[::_VOTES].select("item", "truth").filter(decided["audit"])]


def draw(kind, n, seed):
    """A log of one of the `KINDS`."""
    rng, copies = np.random.default_rng(seed), 3 if kind == "clusters" else 1
    items, n_votes = (
        rng.integers(_SIZE, size=n // copies).repeat(copies),
        _VOTES if kind in ("three votes", "a running cascade") else 1,
    )
    n = len(items)
    rows = _VOTES * items[:, None] + (rng.integers(_VOTES, size=(n, 1)) + np.arange(n_votes)) % _VOTES
    log = population()[rows.ravel()].with_columns(item=np.arange(n).repeat(n_votes))
    doubtful = log.select(pl.max_horizontal("^small_p_.*$")).to_series().to_numpy() < 0.98
    if kind == "clusters":
        return log.with_columns(cluster=np.arange(n) // copies)
    if kind == "a running cascade":
        return left_by_a_cascade(log.with_columns(pl.col("item") + n * seed))
    if kind == "dear sources on a part":
        for source, column, chance in (("large", "large_prob", 0.3 + 0.4 * doubtful), ("human", "review_prob", 0.5)):
            log = without(log, source, rng.random(n) > chance).with_columns(**{column: np.broadcast_to(chance, n)})
    if kind == "truths on a part":
        chance = 0.3 + 0.4 * doubtful
        log = without(log, "truth", rng.random(n) > chance).with_columns(truth_prob=chance)
    return log


KINDS = ("one vote", "three votes", "clusters", "dear sources on a part", "truths on a part", "a running cascade")


def intervals_hold(kind, n, seed):
    """Whether a plan's intervals of the error, the spend and their sum cover those of the cascade that it saves."""
    request = request_of(draw(kind, n, seed), **TERMS)
    cascade = cascade_of(request)
    own, real = validate(request, cascade, n_points=0)[0].recommended, long_run(cascade, request.costs)
    pairs = (own.error, real["error"]), (own.spend, real["spend"]), (own.cost, real["error"] + real["spend"])
    return [interval.low <= value <= interval.high for interval, value in pairs]


def certified(kind, n, seed, max_error=None, min_recall=None):
    """The long-run figures of the cascade that is certified at 95%, and whether they break the promise; or None."""
    promise = Promise(max_error=max_error, min_recall={"c0": min_recall} if min_recall else {}, confidence=0.95)
    request = request_of(draw(kind, n, seed), **TERMS, for_guarantee=True)
    certification = CascadeCertification(request, [0] * bool(min_recall))
    if (rule := certification.attempt(promise).rule) is None:
        return None
    real = long_run(certification.cascade(rule), certification.costs(rule))
    return real | {"broken": real["error"] > (max_error or 1) or real["recall"] < (min_recall or 0)}
