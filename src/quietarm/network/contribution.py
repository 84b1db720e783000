"""All that a site ever sends about its data. The proof of secure aggregation rests on this file.

The rules live in the store, and are read and written in the transaction that makes the message.
So they hold across restarts, and among processes that share the store.
"""

import json
import os
from contextlib import suppress

from quietarm.federation.masks import Masker, add_up
from quietarm.live.contextual.remote import RemoteSite
from quietarm.network.board import Board, log
from quietarm.network.messages import NONCE_SIZE, Kind, Message, Refused

_CLOSED, _SENT = "site/closed", "site/sent through"


class Contribution:
    """Puts a site's offers and shares on its board. Call it inside the board's transaction."""

    def __init__(self, board: Board, bandit: RemoteSite) -> None:
        self._board, self._tracker, self._codec = board, board.tracker, board.codec
        self._bandit, self._name = bandit, board.codec.me.name
        self._masker = Masker(board.codec.keys.masking)

    def offer(self, sync: int) -> None:
        """Close the batch, and say that the site is here. Without rosters, share at once."""
        closed = self._closed()
        if sync > max(closed, default=0):
            self._bandit.close_sync(sync)
            self._tracker.put_blob(_CLOSED, json.dumps([*closed, sync]).encode())
        elif sync not in closed:
            return  # The clock has gone back.
        if not self._board.manifest.has_rosters:
            self._share(sync, None)
        elif self._name not in self._board.all(Kind.OFFER, sync):
            nonce = self._tracker.blob(_nonce(sync)) or os.urandom(NONCE_SIZE)
            self._tracker.put_blob(_nonce(sync), nonce)
            self._board.add(self._codec.sign(Kind.OFFER, sync, nonce))

    def answer(self, roster: Message) -> None:
        """Share for a roster, if it holds the nonce that this store drew for the sync."""
        listed = self._board.named(roster.sync).get(self._name)
        if listed is None or self._name in self._board.all(Kind.SHARE, roster.sync):
            return
        if listed == self._tracker.blob(_nonce(roster.sync)):
            self._share(roster.sync, roster)
        else:
            log.warning("%s did not answer %s, which is for another store.", self._name, roster)

    def _closed(self) -> list[int]:
        """The syncs at which the site has closed a batch. It skips those that it was down for."""
        return json.loads(self._tracker.blob(_CLOSED) or b"[]")

    def _share(self, sync: int, roster: Message | None) -> None:
        board, manifest = self._board, self._board.manifest
        if self._name in board.all(Kind.SHARE, sync):
            return
        sent = int(self._tracker.blob(_SENT) or 0)
        if sync <= sent:
            # Another process on this store may have shared. If not, the increments went later.
            with suppress(Refused):
                board.add(self._codec.open(board.stored(Kind.SHARE, sync, self._name) or b""))
            return
        unsent = [closed for closed in self._closed() if sent < closed <= sync]
        vector = add_up([self._bandit.close_sync(closed) for closed in unsent])
        if manifest.secure:
            assert roster is not None
            vector = self._masker.mask(
                vector,
                sync=sync,
                roster=[manifest.member(name).keys.masks_as for name in board.named(sync)],
                quorum=manifest.quorum,
                context=roster.hash,
            )
        self._tracker.put_blob(_SENT, str(sync).encode())
        board.add(self._codec.sign_vector(Kind.SHARE, sync, roster, vector))


def _nonce(sync: int) -> str:
    return f"site/nonce/{sync}"
