"""A client of the service, with the methods, the results and the errors of the bandits."""

import copy
import os
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from quietarm._values import Arm, check_rows, columns
from quietarm.errors import InvalidInput
from quietarm.live import results
from quietarm.live.event_rows import PIECE, event_rows, in_pieces
from quietarm.live.metric_values import metric_columns
from quietarm.live.status import Status
from quietarm.privacy.guarantee import Guarantee
from quietarm.service.calls import CALLS
from quietarm.service.connection import Connection
from quietarm.service.replies import restored
from quietarm.store.batches import partial_refusal

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

    from quietarm.constraints import Constraint
    from quietarm.live.contextual.model import Model

Key = str | int | None
_EVENT_BYTES = 2800  # which one event is sure to fit in


class Client:
    """Calls a served bandit of either kind. Threads may share one client.

    Each method takes the arguments of the bandit's method of that name, and gives the same type.
    Those from `operator_view` on need the operator's token. Only `backup` is left out, since a
    token should not be enough to write a file on the service's machine.

    Args:
        url: The service's address. For one of a folder's campaigns it ends in /campaigns/NAME.
        token: A caller's or the operator's token.
        cafile: A certificate to trust the service by.
        timeout: The seconds to wait for each try.
        retries: How often a call is tried again if the service or its store does not answer.
            That is safe, since a call that needs a key and has none gets a random one.

    >>> import quietarm as qa
    >>> from quietarm.service.app import create_app
    >>> from quietarm.service.server import Server
    >>> site = qa.ContextualBandit(dim=2, arms=["x", "y"], privacy=qa.Privacy(1.0))
    >>> with Server(create_app(site), port=0) as server, Client(server.url) as client:
    ...     decision = client.decide(context=[0.6, 0.8])
    ...     client.feedback(decision.id, reward=1.0)
    ...     client.progress().decisions
    1
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        token: str | None = None,
        cafile: str | os.PathLike[str] | None = None,
        timeout: float = 60.0,
        retries: int = 3,
    ) -> None:
        self._service = Connection(url, token, cafile, timeout, retries)

    def decide(self, *, key: Key = None, **arguments: Any) -> Any:
        """A decision for one person.

        Args:
            key: Repeating it gives the first decision again, even after the caller restarts.
            **arguments: The bandit's, such as `person`, `context` and `allowed`.
        """
        return self._service.call("decide", key=key, **arguments)

    def decide_many(self, count: int | None = None, *, key: Key = None, **arguments: Any) -> Any:
        """Decisions for many people. A large list is sent in parts, and decided as a whole.

        Args:
            count: How many, for a bandit without features.
            key: As for `decide`.
            **arguments: The bandit's, such as `people`, `contexts`, `allowed` and `name`.
        """
        return self._service.call("decide_many", count=count, key=key, **arguments)

    def feedback(self, id: int, reward: Any = None, cost: Any = None, **arguments: Any) -> None:
        """Report what came of a decision.

        Args:
            id: The decision's id.
            reward: Its reward, if it has one arm.
            cost: That arm's cost, under a budget.
            **arguments: The bandit's, such as `rewards`, `costs` and `metrics`.
        """
        self._service.call("feedback", id=id, reward=reward, cost=cost, **arguments)

    def feedback_many(
        self, ids: Any, rewards: Any, costs: Any = None, *, metrics: Any = None
    ) -> None:
        """Report on many decisions. If some are refused, the rest are still taken.

        Args:
            ids: The decisions' ids.
            rewards: What `feedback` would take, for each.
            costs: The same for their costs.
            metrics: {name: a value for each decision}, a table, or a mapping for each decision.
        """
        check_rows(ids=ids, rewards=rewards, metrics=metrics)
        given = self._service.sendable(
            "feedback_many", {"ids": ids, "rewards": rewards, "costs": costs}
        )
        rows = list(zip(*columns(**given), strict=True))
        by_arm = bool(rows) and (
            isinstance(rows[0][1], dict) or self._service.settings()["constraint"]
        )
        keys = [name if by_arm and name != "ids" else name.removesuffix("s") for name in given]
        items = [dict(zip(keys, row, strict=True)) for row in rows]
        for name, values in metric_columns(metrics, len(items), gaps=True).items():
            for item, value in zip(items, values.tolist(), strict=True):
                item.setdefault("metrics", {})[str(name)] = value
        size, kind = self._service.limit("max_batch"), InvalidInput
        refused: dict[int, str] = {}
        for start in range(0, len(items) or 1, size):
            try:
                body = {"feedback": items[start : start + size]}
                self._service.send_batch(CALLS["feedback_many"].path, body, not_finite="null")
            except InvalidInput as error:
                if not error.refused:
                    error.args = (
                        f"{error}{f' Rows before row {start:,} were sent.' * bool(start)}",
                    )
                    raise
                kind = kind if refused else type(error)
                refused |= error.refused
        if refused:
            raise partial_refusal({id: kind(reason) for id, reason in refused.items()})

    def feedback_events(
        self,
        *,
        people: Any,
        rewards: Any,
        at: Any,
        events: Any,
        costs: Any = None,
        metrics: Any = None,
    ) -> results.EventReceipt:
        """Credit events, such as orders, to each person's latest decision before them.

        Args:
            people: Whose each event is, or None for a stranger.
            rewards: What each earned, or one number for all.
            at: When each happened.
            events: Each one's id.
            costs: What each cost, unless that follows from the settings.
            metrics: {name: each event's value, or one for all}, or a table.
        """
        service = self._service
        given = {"people": people, "rewards": rewards, "at": at, "events": events, "costs": costs}
        rows = event_rows(service.settings()["timezone"], **given, metrics=metrics)
        size = min(
            PIECE, service.limit("max_list"), service.limit("max_upload") // _EVENT_BYTES or 1
        )
        return in_pieces(rows, size, partial(service.call, "feedback_events"))

    def cancel(self, id: int) -> None:
        """Settle a decision that will get no answer to the declared default.

        Args:
            id: The decision's id.
        """
        self._service.call("cancel", id=id)

    def probabilities(self, **arguments: Any) -> "np.ndarray":
        """What `decide_many` would draw from now. Nothing is recorded.

        Args:
            **arguments: The bandit's, such as `contexts` and `allowed`.
        """
        return self._service.call("probabilities", **arguments)

    def status(self) -> Status:
        """Progress, estimates and the guarantee, at one moment."""
        return Status.from_dict(self._service.get("/status"))

    def progress(self) -> Any:
        """How far the campaign has come, from public facts and releases."""
        status = self.status()
        contextual = results.ContextualProgress | results.SiteProgress
        kind = results.BudgetedProgress if status.kind == "budgeted" else contextual
        return restored(kind, status.progress)

    def estimates(self) -> Any:
        """What has been learnt: by arm for a budgeted bandit, or a list for a contextual one."""
        status = self.status()
        if status.kind == "contextual":
            return restored(list[results.WeightEstimate], status.estimates)
        rows = {row.pop("arm"): row for row in status.estimates}
        return restored(dict[Arm, results.ArmEstimate], rows)

    def readout(self) -> results.Readout:
        """What the campaign has earned, from releases."""
        return self._service.call("readout")

    def model(self) -> "Model":
        """What has been learnt, as a model that scores people anywhere."""
        return self._service.call("model")

    @property
    def guarantee(self) -> Guarantee:
        """What is promised, and what is not."""
        return self.status().guarantee

    @property
    def arms(self) -> tuple[Arm, ...] | None:
        """The arms, with any that have been added."""
        return tuple(self._service.get("/settings")["arms"] or ()) or None

    @property
    def constraint(self) -> "Constraint | None":
        """The present constraint. One with an oracle cannot be fetched."""
        from quietarm.constraints import constraint_from

        description = self._service.get("/settings")["constraint"]
        return description and constraint_from(description)

    @property
    def policy(self) -> str:
        """The name of the policy in use."""
        return self._service.settings()["policy"]

    @property
    def horizon(self) -> int | None:
        """The number of decisions that is planned for."""
        return self.status().progress["horizon"]

    def operator_view(self) -> Any:
        """The exact books, which no guarantee covers."""
        return self._service.call("operator_view")

    def operator_readout(self) -> results.OperatorReadout:
        """The exact lift and metrics, which no guarantee covers."""
        return self._service.call("operator_readout")

    def operator_log(self) -> "pl.DataFrame":
        """Every closed decision, if the campaign keeps a log. It is raw data."""
        return self._service.call("operator_log")

    def pause(self, arm: Arm) -> None:
        """Stop giving an arm.

        Args:
            arm: The arm's name.
        """
        self._service.call("pause", arm=arm)

    def resume(self, arm: Arm | None = None) -> None:
        """Give a paused arm again or, with no arm, go on after a guardrail has halted the campaign.

        Args:
            arm: The arm's name.
        """
        self._service.call("resume", arm=arm)

    def add_arms(self, arms: "Constraint | Iterable[Arm] | None" = None, **arguments: Any) -> None:
        """Add arms.

        Args:
            arms: Their names, or a constraint that holds the present arms and the new ones.
            **arguments: The bandit's, such as `reward_range` and `cost_range`, and a `key`.
        """
        name = "constraint" if hasattr(arms, "describe") else "arms"
        self._service.call("add_arms", **{name: arms} | arguments)
        self._service.forget_settings()

    def top_up(self, amount: float, *, key: Key = None) -> None:
        """Add money.

        Args:
            amount: How much.
            key: The money is added once for each key.
        """
        self._service.call("top_up", amount=amount, key=key)

    def lower_budget(self, to: float, *, key: Key = None) -> None:
        """Cut the budget.

        Args:
            to: The new budget, for the whole campaign.
            key: It is done once for each key.
        """
        self._service.call("lower_budget", to=to, key=key)

    def book_cost(self, amount: float, *, key: Key = None) -> None:
        """Enter a cost that came after its deadline.

        Args:
            amount: The money paid.
            key: It is done once for each key.
        """
        self._service.call("book_cost", amount=amount, key=key)

    def refund(self, amount: float, *, key: Key = None) -> None:
        """Enter money that came back.

        Args:
            amount: The money returned.
            key: It is done once for each key.
        """
        self._service.call("refund", amount=amount, key=key)

    def reschedule(self, **arguments: Any) -> None:
        """Move the horizon or the end.

        Args:
            **arguments: The bandit's, `horizon` and `ends`, and a `key`.
        """
        self._service.call("reschedule", **arguments)

    def finish(self) -> None:
        """Make no more decisions, and release the feedback that is still waiting."""
        self._service.call("finish")

    def warm_start(self, arms: Any = None, **arguments: Any) -> None:
        """Learn from past rows, which are sent in parts if they are many.

        Args:
            arms: The arm of each row.
            **arguments: The bandit's, such as `rewards`, `costs` and `contexts`, and a `key`.
        """
        self._service.call("warm_start", arms=arms, **arguments)

    def held_about(self, person: str | int) -> results.PersonalData:
        """What is held under a person's id.

        Args:
            person: The id that was given to `decide`.
        """
        return self._service.call("held_about", person=person)

    def erase(self, person: Key = None, *, ids: Iterable[int] = ()) -> results.PersonalData:
        """Erase a person's features, answers and rows of the log, and say what there was.

        Args:
            person: The id that was given to `decide`.
            ids: Decisions of theirs that were made without it.
        """
        return self._service.call("erase", person=person, ids=ids)

    def confirm_clock(self) -> None:
        """Accept the service's clock, after it was refused as too far from the store's."""
        self._service.call("confirm_clock")

    def campaigns(self) -> list[dict[str, Any]]:
        """Of a served folder: each campaign's name, title, kind, progress and problem."""
        return self._service.get("/campaigns")["campaigns"]

    def campaign(self, name: str) -> Self:
        """A client for one of a served folder's campaigns, on this one's connections and token.

        Args:
            name: Its spec's name, without .toml.
        """
        other = copy.copy(self)
        other._service = self._service.under(f"/campaigns/{quote(name, safe='')}")
        return other

    def add_campaign(self, name: str, spec: str) -> Self:
        """Start a campaign in a served folder, and give a client for it.

        Args:
            name: What it is to be called.
            spec: The text of its spec, which cannot name a store.
        """
        self._service.send("POST", "/operator/campaigns", {"name": name, "spec": spec})
        return self.campaign(name)

    def close(self) -> None:
        """Close the connections."""
        self._service.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
