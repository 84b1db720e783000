"""The bandits' methods as routes. The service, its OpenAPI document and `Client` all read this.

To serve a new method, add a line to `CALLS` and a method to `Client`. A route exists where the
bandit has the method, and its body has the method's own arguments; `arguments.py` types those.
"""

from collections.abc import Mapping
from dataclasses import dataclass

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
        batch: Whether it is about many people, and so limited by `max_batch`.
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


CALLS = {
    "decide": Call("/decide", replies.DECISION, decides=True),
    "feedback": Call("/feedback", closes=True),
    "decide_many": Call("/decide/batch", replies.DECISIONS, batch=True, decides=True),
    "feedback_many": Call("/feedback/batch", batch=True, closes=True, rows_of="feedback"),
    "cancel": Call("/cancel", closes=True),
    "probabilities": Call("/probabilities", replies.PROBABILITIES, batch=True),
    "readout": Call("/readout", replies.record(results.Readout), "GET"),
    "model": Call("/model", replies.MODEL, "GET"),
    "operator_view": Call("/operator/view", replies.OPERATOR_VIEW, "GET"),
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
