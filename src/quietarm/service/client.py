"""A client of the service, with the methods and the errors of the library's bandits."""

import json
import os
import secrets
import ssl
import time
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from quietarm import errors
from quietarm._checks import positive, shown, whole
from quietarm._extras import require
from quietarm.errors import InvalidInput, ServiceError
from quietarm.live.status import Status
from quietarm.privacy.guarantee import Guarantee

if TYPE_CHECKING:
    from quietarm.constraints import Constraint


class ArmsDecision(NamedTuple):
    """A budgeted bandit's decision."""

    id: int
    arms: tuple[Any, ...]


class ArmDecision(NamedTuple):
    """A contextual bandit's decision."""

    id: int
    arm: Any
    probability: float


class ArmDecisions(NamedTuple):
    """A contextual bandit's batch of decisions."""

    ids: np.ndarray
    arms: np.ndarray
    probabilities: np.ndarray


class Client:
    """Calls a served bandit of either kind. Threads may share one client.

    A call is tried again `retries` times if the service or its store does not answer. That is safe,
    as a call that needs a key gets a random one. `cafile` is a certificate to trust.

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
        self._httpx = httpx = require("httpx", "service")
        from quietarm.service.guards import is_loopback

        self._retries = whole(retries, "retries", least=0)
        if token is not None and not (token.isascii() and token.isprintable() and token.strip()):
            raise InvalidInput("token must be ASCII text. Copy it from the service's settings.")
        try:
            address = httpx.URL(url)
            if address.scheme not in ("http", "https") or not address.host:
                raise httpx.InvalidURL(url)
            self._http = httpx.Client(
                base_url=address,
                headers={"Authorization": f"Bearer {token.strip()}"} if token else None,
                verify=ssl.create_default_context(cafile=cafile) if cafile else True,
                timeout=positive(timeout, "timeout"),
                trust_env=not is_loopback(address.host),  # a proxy cannot reach this machine's
            )
        except (httpx.InvalidURL, TypeError):
            raise InvalidInput(f"url cannot be {shown(url)}. Write http://HOST:PORT.") from None
        except OSError as error:
            raise InvalidInput(
                f"cafile {cafile} is no PEM certificate: {error.strerror}."
            ) from None
        self._place = f"{address.scheme}://{address.netloc.decode()}"

    def decide(self, *, key: str | int | None = None, **arguments: Any) -> Any:
        """A decision. It takes `person`, and for a contextual bandit its features and `allowed`."""
        return _decision(self._call("/decide", arguments | _keyed(key)))

    def decide_many(
        self, count: int | None = None, *, key: str | int | None = None, **arguments: Any
    ) -> Any:
        """`count` decisions, or one for each of `contexts` or `actions`. It takes `people` too."""
        sized = {} if count is None else {"count": count}
        made = self._call("/decide/batch", arguments | sized | _keyed(key))["decisions"]
        if count is not None:
            return [_decision(each) for each in made]
        ids, arms, chances = ([each[name] for each in made] for name in ArmDecision._fields)
        kind = np.int64 if all(isinstance(arm, int) for arm in arms) else object
        return ArmDecisions(np.array(ids, np.int64), np.array(arms, kind), np.array(chances))

    def feedback(self, id: int, reward: float | None = None, **arms: Mapping[Any, float]) -> None:
        """Report a `reward`, or for a budgeted bandit `rewards` and `costs`."""
        self._call("/feedback", {"id": id, **arms} | ({} if reward is None else {"reward": reward}))

    def feedback_many(
        self, ids: Iterable[int], rewards: Iterable[Any], *, costs: Iterable[Any] | None = None
    ) -> None:
        """Feedback for several decisions, taken all together or not at all."""
        given = {"reward": rewards} if costs is None else {"rewards": rewards, "costs": costs}
        try:
            rows = list(zip(ids, *given.values(), strict=True))
        except (TypeError, ValueError):
            raise InvalidInput("Give ids and their feedback as lists of equal length.") from None
        items = [dict(zip(("id", *given), row, strict=True)) for row in rows]
        self._call("/feedback/batch", {"feedback": items})

    def cancel(self, id: int) -> None:
        """Settle a decision that will get no answer to the declared default."""
        self._call("/cancel", {"id": id})

    def status(self) -> Status:
        """Progress, estimates and the guarantee, at one moment."""
        return Status.from_dict(self._call("/status"))

    @property
    def guarantee(self) -> Guarantee:
        """What is promised, and what is not."""
        return self.status().guarantee

    def progress(self) -> Any:
        """How far the campaign has come, from public facts and releases."""
        return _record(self.status().progress)

    def estimates(self) -> Any:
        """What has been learnt: by arm for a budgeted bandit, or a list for a contextual one."""
        status = self.status()
        rows = [_record(row) for row in status.estimates]
        return {row.arm: row for row in rows} if status.kind == "budgeted" else rows

    def operator_view(self) -> Any:
        """The exact books. This and the methods that follow need the operator's token."""
        return _record(self._call("/operator/view"))

    def pause(self, arm: str | int) -> None:
        """Stop offering an arm."""
        self._call("/operator/pause", {"arm": arm})

    def resume(self, arm: str | int) -> None:
        """Offer a paused arm again."""
        self._call("/operator/resume", {"arm": arm})

    def add_arms(self, arms: "Constraint | Iterable[str | int]", **ranges: Any) -> None:
        """Move to a wider constraint, with `reward_range` and `cost_range`; or add named arms."""
        describe = getattr(arms, "describe", None)
        body = {"constraint": _section(describe())} if describe else {"arms": arms}
        self._call("/operator/add-arms", body | ranges | _keyed(None))

    def top_up(self, amount: float, *, key: str | int | None = None) -> None:
        """Add money, once for each `key`."""
        self._call("/operator/top-up", {"amount": amount} | _keyed(key))

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        content = None if body is None else _encoded(body)
        method, headers = "POST" if content else "GET", {"Content-Type": "application/json"}
        for attempt in range(self._retries + 1):
            time.sleep(min(0.1 * 3**attempt, 5) if attempt else 0)
            try:
                response = self._http.request(method, path, content=content, headers=headers)
            except self._httpx.RequestError as error:
                if attempt < self._retries:
                    continue
                raise ServiceError(
                    f"The service at {self._place} did not answer: {error}. The call may have "
                    "taken effect, so repeat it with the same key."
                ) from error
            if response.status_code not in (502, 503, 504):
                break
        return self._result(response)

    def _result(self, response: Any) -> Any:
        try:
            body: Any = None if response.status_code == 204 else response.json()
        except ValueError:
            body = {}
        else:
            if response.is_success:
                return body
        known = isinstance(body, dict) and "message" in body
        kind = getattr(errors, str(body.get("error")), None) if known else None
        if isinstance(kind, type) and issubclass(kind, errors.QuietarmError):
            raise kind(body["message"])
        raise ServiceError(
            f"{self._place} gave status {response.status_code}, and no reply of quietarm's. "
            "Check the address, and the service's log."
        )


def _keyed(key: str | int | None) -> dict[str, Any]:
    return {"key": secrets.token_hex(16) if key is None else key}


def _decision(body: dict[str, Any]) -> ArmsDecision | ArmDecision:
    return ArmsDecision(body["id"], tuple(body["arms"])) if "arms" in body else ArmDecision(**body)


def _record(value: Any) -> Any:
    if isinstance(value, dict):
        return SimpleNamespace(**{name: _record(item) for name, item in value.items()})
    return tuple(value) if isinstance(value, list) else value


def _encoded(body: dict[str, Any]) -> bytes:
    try:
        try:
            return json.dumps(body, default=_plain).encode()
        except TypeError:  # as for a NumPy integer among a mapping's keys
            return json.dumps(_with_text_keys(body), default=_plain).encode()
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"An argument cannot be sent as JSON: {error}.") from None


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _with_text_keys(item) for key, item in value.items()}
    return list(map(_with_text_keys, value)) if isinstance(value, list | tuple) else value


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "columns"):  # a Polars or pandas frame, whose rows are named features
        return value.to_dicts() if hasattr(value, "to_dicts") else value.to_dict("records")
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Sequence | set | frozenset) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"{shown(value)} is not a number, text or a collection of them")


def _section(description: Mapping[str, Any]) -> dict[str, Any]:
    """A constraint's description, in the keys of a spec's [constraint] section."""
    if description["kind"] == "matroid":
        raise InvalidInput("A Matroid's oracle is code, and cannot be sent to a service.")
    if description["kind"] == "any_of":
        return {"kind": "any_of", "options": list(map(_section, description["matroids"]))}
    names = {"edges": "links"}
    tables = ("groups", "per_group", "edges", "slots")
    return {
        names.get(key, key): dict(value) if key in tables else value
        for key, value in description.items()
    }
