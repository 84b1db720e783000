"""The coordinator: it lists who is present and adds up their shares. It is not trusted."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.federation.masks import add_up
from quietarm.network.agreement import adopt_manifest
from quietarm.network.fetching import LogServer
from quietarm.network.keys import Keys
from quietarm.network.manifest import Manifest
from quietarm.network.message_store import MessageStore, log
from quietarm.network.messages import Codec, Kind, Message, Refused
from quietarm.privacy.guarantee import NO_PRIVACY
from quietarm.store.tracker import DecisionTracker, Store


class _NoDecisions:
    """The engine of a tracker that keeps only blobs."""

    guarantee, releases_made = NO_PRIVACY, 0

    def state(self) -> dict[str, np.ndarray]:
        return {}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """There is no state to take on."""


class Coordinator:
    """Answers the sites' messages. Rosters, shares and sums are committed before any reply."""

    def __init__(
        self,
        manifest: Manifest,
        keys: Keys,
        *,
        store: Store | None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if manifest.coordinator is None or keys.public != manifest.coordinator.keys:
            raise InvalidInput(f"{keys.path} does not hold the keys of the manifest's coordinator.")
        engine: Any = _NoDecisions()
        tracker = DecisionTracker(
            engine, kind="coordinator", settings=manifest.terms, visits=None, store=store
        )
        with ExitStack() as opened:
            opened.callback(tracker.close)
            self.codec, self._clock = Codec(manifest, keys), clock
            adopt_manifest(tracker, manifest, clock())
            self.messages = MessageStore(self.codec, tracker, clock)
            opened.pop_all()
        self._published: list[Message] = []
        self._log = LogServer(self.codec, self._published)
        self._sorted = 0
        # For each open sync under plain aggregation, the shares that are not published.
        self._held_back: dict[int, list[Message]] = {}

    def handle(self, raw: bytes) -> bytes:
        """The reply to a message, which is empty but for a request. Raises `Refused`."""
        message, messages = self.codec.open(raw), self.messages
        if message.kind == Kind.REQUEST:
            with messages.lock:
                reader = self._log.check(message, now := self._clock())
                messages.write_roster(messages.manifest.schedule.due(now), now)
                self._publish(now)
                return self._log.answer(message, reader)
        if message.kind == Kind.OFFER:
            with messages.lock:
                messages.note(message)
            return b""
        if message.kind != Kind.SHARE:
            raise Refused(400, f"a coordinator does not take {message}")
        if messages.atomically(lambda: self._take_share(message)):
            sites = len(messages.named(message.sync))
            log.info("Sync %d: the sum of %d sites is ready.", message.sync, sites)
        return b""

    def _take_share(self, share: Message) -> bool:
        """Keep a share. If it is the last of its roster, keep their sum too, and say so."""
        messages, sync = self.messages, share.sync
        messages.add(share)
        if not messages.complete(sync):
            return False
        total = add_up([each.vector for each in messages.all(Kind.SHARE, sync).values()])
        messages.add(self.codec.sign_vector(Kind.SUM, sync, messages.one(Kind.ROSTER, sync), total))
        return True

    def _publish(self, now: float) -> None:
        """Publish rosters and sums, and the plain shares of a sum that a site has kept waiting.

        A plain share holds the full noise, so it is as private alone as it is in a sum.
        """
        messages = self.messages
        for message in messages.in_order[self._sorted :]:
            if message.kind in (Kind.ROSTER, Kind.SUM):
                self._published.append(message)
                self._held_back.pop(message.sync, None)
            elif message.kind == Kind.SHARE and not messages.manifest.secure:
                self._held_back.setdefault(message.sync, []).append(message)
        self._sorted = len(messages.in_order)
        for sync in list(self._held_back):
            if messages.out_of_patience(Kind.SHARE, sync, now):
                self._published += self._held_back.pop(sync)

    def close(self) -> None:
        """Let go of the store."""
        self.messages.tracker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
