"""What the routes of both kinds of bandit are built from."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Header
from pydantic import BaseModel
from starlette.responses import Response

from quietarm.errors import Conflict, InvalidInput, LimitReached, StoreError
from quietarm.live.tracker import LONGEST_NAME, Name
from quietarm.service.messages import Keyed
from quietarm.service.metrics import Metrics
from quietarm.service.worker import Worker

Result = TypeVar("Result")
KeyHeader = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=LONGEST_NAME,
        description="The same as `key` in the body.",
    ),
]


@dataclass(frozen=True)
class Service:
    """A bandit, with the worker through which every call to it goes."""

    bandit: Any
    worker: Worker
    metrics: Metrics
    max_batch: int

    def run(self, call: Callable[[], Result]) -> Awaitable[Result]:
        """The result of `call`, once it is durable."""
        return self.worker.run(call)

    async def decide(self, call: Callable[[], Result]) -> Result:
        """The same for a decision, which unlike feedback is public, and so may be counted."""
        try:
            with self.metrics.deciding():
                return await self.worker.run(call)
        except StoreError as error:
            self.worker.report(error)
            raise

    async def acknowledge(self, call: Callable[[], object]) -> Response:
        """An empty reply, once what `call` did is durable."""
        await self.worker.run(call)
        return Response(status_code=204)

    async def change_once(
        self, body: Keyed, header: str | None, change: Callable[[], object]
    ) -> Response:
        """Make an operator's change unless its key has been seen. These keys are kept for good."""
        if (key := one_key(body.key, header)) is None:
            return await self.acknowledge(change)
        tracker, name = self.bandit.tracker, f"change/{_digest(key).hex()}"
        request = _digest(body.model_dump(exclude={"key"}))

        def unless_done() -> None:
            if (done := tracker.blob(name)) is None:
                change()
                tracker.put_blob(name, request)
            elif done != request:
                raise Conflict("This key was used for a different change. Use a new key for each.")

        return await self.acknowledge(unless_done)

    def check_batch(self, size: int) -> None:
        """Refuse a batch that is too large."""
        if size > self.max_batch:
            raise BatchTooLarge(
                f"The batch has {size:,} items, past the limit of {self.max_batch:,}. Split it."
            )


class BatchTooLarge(LimitReached):
    """Unlike other limits, this one does not pass with time."""


def one_key(in_body: Name | None, in_header: str | None) -> Name | None:
    """The idempotency key, wherever it was given."""
    if in_body is not None and in_header is not None and str(in_body) != in_header:
        raise InvalidInput("key and the Idempotency-Key header differ. Give one of them.")
    return in_header if in_body is None else in_body


def reply(message: BaseModel) -> Response:
    """A reply that FastAPI need not validate a second time."""
    return Response(message.model_dump_json(), media_type="application/json")


def _digest(value: object) -> bytes:
    return hashlib.sha256(str(value).encode(errors="surrogatepass")).digest()
