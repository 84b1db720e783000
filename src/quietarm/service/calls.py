"""The bandits' methods as routes. The service, its OpenAPI document and `Client` all read this.

To serve a new method, add a line to `CALLS` and a method to `Client`. A route exists where the
bandit has the method, and its body has the method's own arguments; `arguments.py` types those.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from quietarm.live import results
from quietarm.service import replies
from quietarm.service.arguments import ARGUMENTS, BATCH_ARGUMENTS, Argument
from quietarm.service.replies import Reply


@dataclass(frozen=True)
class Call:
    """A path under /operator needs the operator's token.

    Attributes:
        path: The route.
        reply: How the result travels, if there is one.
        verb: GET for a method that changes nothing and takes nothing.
        batch: Whether it is about many people, and so may come in parts, and has a limit.
        decides: Whether it makes decisions, which the metrics count.
        closes: Whether it closes decisions, which may bring a release.
        once: Whether a repeat would do harm. The route then takes a `key`, as `decide` does.
        rows_of: The method whose body each item of this one's list is.
    """

    path: str
    reply: Reply | None = None
    verb: str = "POST"
    batch: bool = False
    decides: bool = False
    closes: bool = False
    once: bool = False
    rows_of: str | None = None

    @property
    def arguments(self) -> Mapping[str, Argument]:
        """What its arguments' names mean."""
        return BATCH_ARGUMENTS if self.batch else ARGUMENTS


UPLOAD_HEADER = "Quietarm-Upload"  # holds TOKEN/COUNT, in place of a batch's body
_ROWS_A_TIMEOUT = 25_000
_BYTES_A_TIMEOUT = 2**22


def batch_size(body: Mapping[str, Any]) -> int:
    """The longest of a body's lists or columns, whatever they hold."""
    names = "feedback", "contexts", "actions", "people", "rewards", "at", "events", "costs"
    tables = [body.get(name) for name in (*names, "metrics")]
    lists = [
        rows for each in tables for rows in (each.values() if isinstance(each, dict) else [each])
    ]
    sizes = [len(rows) for rows in lists if isinstance(rows, list)]
    for rows in (body.get("allowed"), body.get("predicted")):  # a flat list is about arms
        if isinstance(rows, list) and rows and isinstance(rows[0], list | dict):
            sizes.append(len(rows))
    count = body.get("count")
    return max([*sizes, count if isinstance(count, int) else 0])


def patience(rows: int, length: int) -> float:
    """How many times the usual timeout a call may take whose body came in parts."""
    return 1 + max(rows / _ROWS_A_TIMEOUT, length / _BYTES_A_TIMEOUT)


CALLS = {
    "decide": Call("/decide", replies.DECISION, decides=True),
    "feedback": Call("/feedback", closes=True),
    "decide_many": Call("/decide/batch", replies.DECISIONS, batch=True, decides=True),
    "feedback_many": Call("/feedback/batch", batch=True, closes=True, rows_of="feedback"),
    "feedback_events": Call("/feedback/events", replies.record(results.EventReceipt), batch=True),
    "cancel": Call("/cancel", closes=True),
    "probabilities": Call("/probabilities", replies.PROBABILITIES, batch=True),
    "readout": Call("/readout", replies.record(results.Readout), "GET"),
    "model": Call("/model", replies.MODEL, "GET"),
    "operator_view": Call("/operator/view", replies.OPERATOR_VIEW, "GET"),
    "operator_readout": Call("/operator/readout", replies.record(results.OperatorReadout), "GET"),
    "operator_log": Call("/operator/log", replies.LOG, "GET"),
    "pause": Call("/operator/pause"),
    "resume": Call("/operator/resume"),
    "add_arms": Call("/operator/add-arms", once=True),
    "top_up": Call("/operator/top-up", once=True),
    "lower_budget": Call("/operator/lower-budget", once=True),
    "book_cost": Call("/operator/book-cost", once=True),
    "refund": Call("/operator/refund", once=True),
    "reschedule": Call("/operator/reschedule", once=True),
    "finish": Call("/operator/finish"),
    "warm_start": Call("/operator/warm-start", once=True, batch=True),
    "held_about": Call("/operator/held-about", replies.record(results.PersonalData)),
    "erase": Call("/operator/erase", replies.record(results.PersonalData)),
    "confirm_clock": Call("/operator/confirm-clock"),
}
