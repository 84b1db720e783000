"""Prometheus metrics, all of which follow from decisions, the clock and releases.

Feedback is never counted, nor is a refusal that depends on who asked or on what they sent. The
process's memory and processor time are left out too, since they rise with feedback.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from quietarm import errors
from quietarm.live.status import Status

_PUBLIC_REFUSALS = (
    errors.BudgetExhausted,
    errors.BudgetReserved,
    errors.HorizonReached,
    errors.LimitReached,
    errors.StoreError,
)
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
# Each entry of a bandit's progress that is exported, with its metric's name and meaning.
_PROGRESS = {
    "decisions": ("decisions", "Decisions made, by all replicas."),
    "open": ("open_decisions", "Decisions not yet closed; with a deadline, answered or not."),
    "releases": ("releases", "Noisy releases made."),
    "horizon": ("horizon", "Decisions planned for."),
    "budget": ("budget", "The budget, with any top-ups."),
    "estimated_spend": ("estimated_spend", "Spend as estimated from releases."),
    "stopped": ("stopped", "1 once the campaign has stopped for lack of money."),
    "sync_due": ("sync_due", "The federation's latest sync whose time has come."),
    "sync_learnt": ("sync_learnt", "The latest sync that this site has learnt from."),
    "unreachable": ("unreachable_parties", "Parties that gave no news at the last poll."),
}


class Metrics:
    """One replica's requests to decide, and the state of the whole campaign."""

    def __init__(self) -> None:
        self._requests = CollectorRegistry()
        self._seconds = Histogram(
            "quietarm_decide_seconds",
            "Time to answer a request to decide, on this replica.",
            buckets=_BUCKETS,
            registry=self._requests,
        )
        self._refusals = Counter(
            "quietarm_decide_refusals",
            "Requests to decide that this replica refused.",
            ["error"],
            registry=self._requests,
        )
        for error in _PUBLIC_REFUSALS:
            self._refusals.labels(error.__name__)

    @contextmanager
    def deciding(self) -> Iterator[None]:
        """Time a request to decide, or count its refusal."""
        started = time.perf_counter()
        try:
            yield
        except _PUBLIC_REFUSALS as error:
            self._refusals.labels(type(error).__name__).inc()
            raise
        self._seconds.observe(time.perf_counter() - started)

    def text(self, status: Status | None) -> bytes:
        """Prometheus's text format. Without a `status`, the store is reported as down."""
        gauges = [("store_up", "1 if the store answered.", float(status is not None))]
        if status is not None:
            gauges += [
                (*_PROGRESS[name], value)
                for name, value in status.progress.items()
                if name in _PROGRESS and value is not None
            ]
            gauges.append(("epsilon", "The guarantee's epsilon.", status.guarantee.epsilon))
            gauges.append(("delta", "The guarantee's delta.", status.guarantee.delta))
        campaign = CollectorRegistry()
        for name, meaning, value in gauges:
            Gauge(f"quietarm_{name}", meaning, registry=campaign).set(value)
        return generate_latest(campaign) + generate_latest(self._requests)
