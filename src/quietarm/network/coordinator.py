"""The coordinator: it lists who is present and adds up their shares. It is not trusted."""

import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.federation.masks import add_up
from quietarm.live.tracker import DecisionTracker, Store
from quietarm.network.board import Board, log
from quietarm.network.keys import Keys
from quietarm.network.manifest import Manifest
from quietarm.network.messages import Codec, Kind, Refused
from quietarm.network.news import Feed
from quietarm.privacy.guarantee import NO_PRIVACY

_PUBLISHED = (Kind.ROSTER, Kind.SUM)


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
        if manifest.coordinator is None or keys.card != manifest.coordinator.keys:
            raise InvalidInput(f"{keys.path} does not hold the keys of the manifest's coordinator.")
        engine: Any = _NoDecisions()
        tracker = DecisionTracker(
            engine, kind="coordinator", settings=manifest.terms, visits=None, store=store
        )
        self.codec, self._clock = Codec(manifest, keys), clock
        self.board = Board(self.codec, tracker)
        self._feed = Feed(self.board, lambda _, message: message.kind in _PUBLISHED)

    def handle(self, raw: bytes) -> bytes:
        """The reply to a message, which is empty but for an ask. Raises `Refused`."""
        message, board = self.codec.open(raw), self.board
        if message.kind == Kind.ASK:
            with board.lock:
                reader = self._feed.check(message, now := self._clock())
                board.call_roster(now)
                return self._feed.answer(message, reader)
        if message.kind == Kind.OFFER:
            with board.lock:
                board.note(message)
            return b""
        if message.kind != Kind.SHARE:
            raise Refused(400, f"a coordinator does not take {message}")
        sync = message.sync
        with board.transaction():
            board.add(message)
            if last := board.complete(sync):
                total = add_up([share.vector for share in board.all(Kind.SHARE, sync).values()])
                roster = board.one(Kind.ROSTER, sync)
                board.add(self.codec.sign_vector(Kind.SUM, sync, roster, total))
        if last:
            log.info("Sync %d: the sum of %d sites is ready.", sync, len(board.named(sync)))
        return b""

    def close(self) -> None:
        """Let go of the store."""
        self.board.tracker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
