"""An operation's status as Prometheus metrics."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..monitoring._operation import Status

_TOTALS = {
    "items": ("n_items", "Items received."),
    "answers": ("n_answered", "Items with a final answer."),
    "reviews": ("n_reviews", "Reviews asked for."),
    "reviews_allowed": ("reviews_allowed", "Reviews that the budget has paid for."),
    "spend": ("spend", "The price of all answers bought, in the plan's unit."),
}


def metrics_of(status: Status) -> bytes:
    return generate_latest(_Snapshot(status))


def _gauge(name: str, meaning: str, label: str, samples: Iterable[tuple[object, float | None]]) -> Metric:
    family = GaugeMetricFamily(f"calibrateam_{name}", meaning, labels=[label])
    for of, value in samples:
        if value is not None:
            family.add_metric([str(of)], value)
    return family


@dataclass(frozen=True)
class _Snapshot(Collector):
    status: Status

    def collect(self) -> Iterator[Metric]:
        status, audited = self.status, self.status.audited
        for name, (field, meaning) in _TOTALS.items():
            total = CounterMetricFamily(f"calibrateam_{name}", meaning, labels=["policy"])
            for policy in status.policies:
                total.add_metric([str(policy.number)], getattr(policy, field))
            yield total
        queues = {"review": status.reviews, "audit": status.audits}.items()
        yield _gauge("backlog", "Tasks that wait for a person.", "kind", [(k, q.n_waiting) for k, q in queues])
        ages = [(kind, queue.oldest_seconds or 0) for kind, queue in queues]
        yield _gauge("backlog_age_seconds", "How long the oldest has waited.", "kind", ages)
        yield _gauge("policy", "A policy's number.", "role", [("live", status.live), ("shadow", status.shadow)])
        errors = [(policy.number, policy.estimated_error) for policy in status.policies]
        yield _gauge("estimated_error", "The error by the team's own probabilities.", "policy", errors)
        yield _gauge("audited_error", "The live policy's error, from audits.", "part", audited.error or ())
        recalls = [(each.name, each.recall.estimate) for each in audited.recall if each.recall]
        yield _gauge("audited_recall", "The live policy's recall, from audits.", "class", recalls)
        alarms = [("error" if a.of_class is None else f"recall of {a.of_class}", a.is_broken) for a in audited.alarms]
        yield _gauge("alarm", "1 once audits have proven a bound broken.", "bound", alarms)
