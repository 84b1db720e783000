"""Prometheus metrics, all of which follow from decisions, the clock and releases.

Feedback is never counted, nor is a refusal that depends on who asked or on what they sent. The
process's memory and processor time are left out too, since they rise with feedback.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from prometheus_client import Counter, Histogram, Metric, generate_latest
from starlette.responses import Response

from quietarm import errors
from quietarm.live.results import Interval
from quietarm.report.phrases import known
from quietarm.service.history import Figure

if TYPE_CHECKING:
    from quietarm.service.campaign import Overview

MEDIA_TYPE = "text/plain; version=0.0.4"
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
    "planned_spend": ("planned_spend", "What the plan has spent by now."),
    "unfunded": ("unfunded", "People who got the control for want of money."),
    "refused": ("refused", "Requests refused for want of money, by all replicas."),
    "stopped": ("stopped", "1 once the campaign has stopped for lack of money."),
    "halted": ("halted", "1 while a guardrail has everyone get what the holdout gets."),
    "finished": ("finished", "1 once the campaign has been finished."),
    "sync_due": ("sync_due", "The federation's latest sync whose time has come."),
    "sync_learnt": ("sync_learnt", "The latest sync that this site has learnt from."),
    "unreachable": ("unreachable_parties", "Parties that gave no news at the last poll."),
}


class DecideMetrics:
    """One replica's requests to decide, for one campaign."""

    def __init__(self) -> None:
        self._seconds = Histogram(
            "quietarm_decide_seconds",
            "Time to answer a request to decide, on this replica.",
            buckets=_BUCKETS,
            registry=None,
        )
        self._refusals = Counter(
            "quietarm_decide_refusals",
            "Requests to decide that this replica refused.",
            ["error"],
            registry=None,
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

    def collect(self, *, times: bool) -> list[Metric]:
        """The refusals so far, and if asked the times."""
        return [*(self._seconds.collect() if times else ()), *self._refusals.collect()]


class Scrape:
    """The series of any number of campaigns, under one heading for each metric."""

    def __init__(self) -> None:
        self._families: dict[str, Metric] = {}

    def add(self, name: str, overview: "Overview | None", requests: Sequence[Metric]) -> None:
        """Add a campaign, labelled with its name if it has one. With no overview it is down."""
        own = {"campaign": name} if name else {}
        for metric, meaning, labels, value in _gauges(overview):
            if value is not None:
                family = self._family(f"quietarm_{metric}", meaning, "gauge")
                family.add_sample(family.name, own | labels, float(value))
        for part in requests:
            family = self._family(part.name, part.documentation, part.type)
            family.samples += [each._replace(labels=own | each.labels) for each in part.samples]

    def collect(self) -> Sequence[Metric]:
        """Every metric."""
        return list(self._families.values())

    def response(self) -> Response:
        """The metrics in Prometheus's text format."""
        return Response(generate_latest(self), media_type=MEDIA_TYPE)

    def _family(self, name: str, meaning: str, kind: str) -> Metric:
        if name not in self._families:
            self._families[name] = Metric(name, meaning, kind)
        return self._families[name]


_Gauge = tuple[str, str, dict[str, str], Any]


def _gauges(overview: "Overview | None") -> Iterator[_Gauge]:
    yield "store_up", "1 if the store answered.", {}, overview is not None
    if overview is None:
        return
    progress, guarantee = overview.view.progress, overview.view.status.guarantee
    for key, (name, meaning) in _PROGRESS.items():
        yield name, meaning, {}, progress.get(key)
    yield "warnings", "How many warnings the dashboard shows.", {}, len(overview.view.warnings)
    yield "epsilon", "The guarantee's epsilon.", {}, guarantee.epsilon
    yield "delta", "The guarantee's delta.", {}, guarantee.delta
    yield from _with_ends("lift", "Reward a person, over the holdout", {}, overview.now.lift)
    yield from _with_ends(
        "profit", "Profit over the holdout", {}, known(overview.view.readout.profit)
    )
    readout = overview.view.readout
    for name, rise in readout.metrics.items():
        yield from _with_ends(
            "metric", "A metric's change over the holdout", {"metric": name}, known(rise)
        )
    for name, limit in readout.guardrails.items():
        own = {"metric": name}
        yield "guardrail_limit", "The most by which a metric may rise.", own, limit
        yield (
            "guardrail_breached",
            "1 if this metric is why it is halted.",
            own,
            name in readout.breached,
        )
    for arm in overview.now.arms:
        label = {"arm": arm.arm}
        yield "arm_plays", "Times played; with features, as released with noise.", label, arm.plays
        yield "arm_share", "Share of all plays so far.", label, arm.share
        yield "arm_paused", "1 while the arm is paused.", label, arm.paused
        yield (
            "arm_chance_of_best",
            "The chance that this arm is the best.",
            label,
            arm.chance_of_best,
        )
        yield from _with_ends("arm_reward", "Mean reward", label, arm.reward)
        yield from _with_ends("arm_cost", "Mean cost", label, arm.cost)


def _with_ends(
    name: str, meaning: str, labels: dict[str, str], figure: Figure | Interval | None
) -> Iterator[_Gauge]:
    if figure is not None:
        yield name, f"{meaning}, from releases.", labels, figure.value
        yield f"{name}_low", f"{meaning}: its 95% interval's low end.", labels, figure.low
        yield f"{name}_high", f"{meaning}: its 95% interval's high end.", labels, figure.high
