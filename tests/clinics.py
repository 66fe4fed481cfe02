"""A simulated clinic with a fixed population, on which a policy's true rates are known exactly."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from logs import deploy, hide
from scipy.special import expit, logit

from calibrateam import Policy
from calibrateam.data import Wanted, load_table, read_log
from calibrateam.evaluation._certification import Certification
from calibrateam.evaluation._inputs import Request, costs_of
from calibrateam.policy._guarantee import Promise

NAMES = pl.Series(["healthy", "ill"])


def make_clinic(n, *, votes=1, scans=1, prevalence=0.15, reader=2.6, seed=0):
    """`n` patients with up to `scans` items each, which share their truth and most of what misleads the model."""
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(n), rng.integers(1, scans + 1, n))
    y = (rng.random(n) < prevalence).astype(int)[patient]
    noise = 0.9 * rng.standard_normal(n)[patient] + 0.44 * rng.standard_normal(len(y))
    odds = 1.4 * (logit(prevalence) + 2.2**2 * (y - 0.5) + 2.2 * noise)
    item = np.repeat(np.arange(len(y)), votes)
    said = reader * (y[item] - 0.5) + 0.3 * noise[item] + 0.95 * rng.standard_normal(len(item)) > 0.3
    return pl.DataFrame(
        {
            "item": item,
            "patient": patient[item],
            "p_healthy": expit(-odds[item]),
            "p_ill": expit(odds[item]),
            "human": NAMES.gather(said.astype(int)),
            "truth": NAMES.gather(y[item]),
        }
    )


def escalated(log, seed):
    """Confident items are seldom reviewed, and a truth is mostly sought where a reader disagreed with the model."""
    rng, p = np.random.default_rng(seed), log["p_ill"].to_numpy()
    review_prob = np.where((p > 0.02) & (p < 0.98), 0.9, 0.3)
    reviewed = rng.random(len(p)) < review_prob
    truth_prob = np.where(reviewed & ((log["human"] == "ill").to_numpy() != (p > 0.5)), 1, 0.5)
    log = hide(hide(log, "human", ~reviewed), "truth", rng.random(len(p)) >= truth_prob)
    return log.with_columns(review_prob=review_prob, truth_prob=truth_prob)


def request_of(log, budget=None, cluster=None, seed=0):
    wanted = Wanted(cluster=cluster)
    read = read_log(load_table(log, "the log", wanted), wanted)
    return Request(read, wanted, *costs_of(None, read.classes), budget, 0.0, None, seed)


@dataclass(frozen=True)
class Scenario:
    """Logs drawn from one population, and a promise to certify on them."""

    n_patients: int
    max_error: float | None = None
    min_recall: dict = field(default_factory=dict)
    budget: float | None = None
    votes: int = 1
    scans: int = 1
    partial: bool = False

    @cached_property
    def population(self):
        return make_clinic(20_000, votes=self.votes, scans=self.scans, seed=12345)

    @property
    def promise(self):
        return Promise(max_error=self.max_error, min_recall=self.min_recall, confidence=0.95)

    def request(self, seed):
        drawn = pl.DataFrame({"patient": np.random.default_rng([seed, 7]).integers(20_000, size=self.n_patients)})
        log = drawn.with_row_index("visit").join(self.population, on="patient", maintain_order="left_right")
        log = log.with_columns(item=pl.format("{}-{}", "visit", "item")).drop("patient")
        log = escalated(log, [seed, 8]) if self.partial else log
        return request_of(log, self.budget, "visit" if self.scans > 1 else None, seed)

    def certification(self, seed):
        return Certification(self.request(seed), [NAMES.index_of(name) for name in self.min_recall])

    def outcome(self, certification, rule):
        """Whether the saved policy breaks the promise on the population, and the share that it reviews there."""
        trials = self.population.drop("patient").with_columns(item=pl.int_range(pl.len()))
        done = deploy(Policy(certification.policy(rule, self.promise)), trials)
        rates = [done["wrong"].mean(), *(done.filter(truth=name)["wrong"].mean() for name in self.min_recall)]
        return any(rate > bound for rate, bound in zip(rates, self.promise.bounds, strict=True)), done["asked"].mean()


SCENARIOS = {
    "error": Scenario(3000, max_error=0.07),
    "recall": Scenario(3000, min_recall={"ill": 0.9}),
    "error and recall, within a budget": Scenario(3000, max_error=0.13, min_recall={"ill": 0.85}, budget=0.3),
    "error, 3 votes an item, in clusters": Scenario(1500, max_error=0.075, votes=3, scans=4),
    "error, partial reviews and truths": Scenario(5000, max_error=0.075, partial=True),
}
