"""One served campaign: its bandit, and the worker through which every call to it goes."""

import asyncio
import hashlib
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

from starlette.requests import Request

from quietarm.errors import Conflict, QuietarmError, StoreError
from quietarm.live.status import Status, status_of
from quietarm.report.campaign import CampaignView, view_of
from quietarm.service.access import ANYONE, Tokens
from quietarm.service.history import History, Snapshot, snapshot_of, snapshots_up_to, stored_history
from quietarm.service.metrics import DecideMetrics
from quietarm.service.uploads import Uploads
from quietarm.service.worker import STOP_WAIT, Worker
from quietarm.spec.service import ServiceSection
from quietarm.spec.units import UnitsSection
from quietarm.store.tracker import Name

PROBE_SECONDS = 3.0  # the longest that health, metrics and the list of campaigns wait for a store
STORE_DOWN = "The store does not answer. See the service's log."

PATIENCE = "quietarm.patience"  # in a request's scope: how many timeouts it may wait for
_EXPIRE_EVERY = 60.0  # seconds

Result = TypeVar("Result")


@dataclass(frozen=True)
class Overview:
    """All that the dashboard and the metrics show, at one moment."""

    view: CampaignView
    now: Snapshot
    stored: bytes

    @cached_property
    def history(self) -> list[Snapshot]:
        """The figures over time, which only a campaign's own page needs."""
        return snapshots_up_to(self.stored, self.now)


class ServedCampaign:
    """`name` is empty for a campaign that is served alone.

    `refused_edit` says why its spec was refused, if it runs on with an earlier one.
    """

    def __init__(
        self,
        bandit: Any,
        tokens: Tokens,
        limits: ServiceSection,
        *,
        name: str = "",
        title: str | None = None,
        units: UnitsSection | None = None,
    ) -> None:
        self.bandit, self.tokens, self.limits = bandit, tokens, limits
        self.name, self.title = name, title or name
        self._units = units.model_dump(exclude_defaults=True) if units else None
        self.refused_edit: str | None = None
        self.metrics, self._history = DecideMetrics(), History(bandit)
        self.uploads, self._expire_at = Uploads(bandit.tracker, limits.max_upload), 0.0
        self.worker = Worker(bandit.tracker, self._each_tick, name)
        self._one_reader = asyncio.Lock()
        self._next_reading: asyncio.Task[Overview | QuietarmError] | None = None
        self._not_before = 0.0

    def _each_tick(self) -> None:
        self._history.record()
        if time.monotonic() >= self._expire_at:
            self._expire_at = time.monotonic() + _EXPIRE_EVERY
            with self.bandit.tracker.untimed:
                self.uploads.expire()

    async def run(self, request: Request, call: Callable[[], Result]) -> Result:
        """The result of `call`, once it is durable, unless the request gives up first."""
        seconds = self.limits.timeout * request.scope.get(PATIENCE, 1)
        return await self.worker.run(call, seconds, partial(_hung_up, request))

    async def decide(self, request: Request, call: Callable[[], Result]) -> Result:
        """The same for a decision, which unlike feedback is public, and so may be counted."""

        def decide() -> Result:
            result = call()
            if self._history.has_grown():
                self.worker.tick_soon()
            return result

        try:
            with self.metrics.deciding():
                return await self.run(request, decide)
        except StoreError as error:
            self.worker.report(error)
            raise

    async def prepare(self, closing: int) -> None:
        """Wait for the noise that a large model needs to close so many decisions.

        The bandit would wait by itself, but inside the worker's transaction, holding the lock.
        """
        if self.bandit._chooser.slow_noise:
            await asyncio.to_thread(self.bandit._draw_noise_ahead, closing)

    def request_metrics(self, request: Request) -> list[Any]:
        """A decision may wait behind feedback, so with a deadline its time needs a token."""
        token = request.headers.get("authorization", "").encode("latin-1")
        trusted = self.tokens.role(token) != ANYONE
        return self.metrics.collect(times=trusted or self.bandit.tracker.deadline is None)

    def once(self, key: Name, content: object, change: Callable[[], object]) -> None:
        """Make an operator's change unless its key has been seen. These keys are kept for good."""
        tracker, name = self.bandit.tracker, f"change/{_digest(key).hex()}"
        if (done := tracker.blob(name)) is None:
            change()
            tracker.put_blob(name, _digest(content))
        elif done != _digest(content):
            raise Conflict("This key was used for a different change. Use a new key for each.")

    async def answers(self) -> bool:
        """Whether this replica can take the store's lock soon, and its clock is believed."""

        def enter() -> None:
            with self.bandit.tracker:
                pass

        try:
            await self.worker.run(enter, min(PROBE_SECONDS, self.limits.timeout))
        except QuietarmError:
            return False
        return True

    def status(self) -> Status:
        """The bandit's status, with the spec's words. Call it through `run`."""
        return replace(status_of(self.bandit), title=self.title or None, units=self._units or None)

    def view(self) -> CampaignView:
        """The same with its readout."""
        return view_of(self.bandit, self.status())

    async def current(self) -> Overview:
        """An overview, or a refusal if the store gives none in time."""
        if (overview := await self.overview(self.limits.timeout)) is None:
            raise StoreError(STORE_DOWN)
        return overview

    async def overview(self, seconds: float) -> Overview | None:
        """Figures that are read after this call, or None if the store gives none in time.

        Anyone may ask, so those who ask together share one reading, and a pause follows each.
        """
        self._next_reading = self._next_reading or asyncio.ensure_future(self._take_reading())
        done, _ = await asyncio.wait([self._next_reading], timeout=seconds)
        result = done.pop().result() if done else None
        return result if isinstance(result, Overview) else None

    async def _take_reading(self) -> Overview | QuietarmError:
        async with self._one_reader:
            await asyncio.sleep(self._not_before - time.monotonic())
            self._next_reading = None
            try:
                return await self.worker.run(self._read, self.limits.timeout)
            except QuietarmError as error:
                return error

    def _read(self) -> Overview:
        started, view = time.monotonic(), self.view()
        overview = Overview(view, snapshot_of(view), stored_history(self.bandit.tracker))
        self._not_before = time.monotonic() + min(9 * (time.monotonic() - started), 1)
        return overview


def close_campaigns(campaigns: Iterable[ServedCampaign]) -> None:
    """Stop the workers and close the bandits, but wait only so long for a store that hangs.

    Nothing is lost by leaving one, since all that was acknowledged is on disk.
    """

    def close(campaign: ServedCampaign) -> None:
        campaign.worker.stop()
        campaign.bandit.close()

    threads = [threading.Thread(target=close, args=[each], daemon=True) for each in campaigns]
    for thread in threads:
        thread.start()
    give_up = time.monotonic() + STOP_WAIT + 1
    for thread in threads:
        thread.join(max(give_up - time.monotonic(), 0))


async def _hung_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _digest(value: object) -> bytes:
    return hashlib.sha256(str(value).encode(errors="surrogatepass")).digest()
