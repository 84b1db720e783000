"""All that a site ever sends about its data. The argument for secure aggregation rests on this.

The rules live in the store, and are read and written in the transaction that makes the message.
So they hold across restarts, and among processes that share the store.
"""

import json
import os
from contextlib import suppress
from dataclasses import replace

import numpy as np

from quietarm.federation.masks import Masker, add_up
from quietarm.live.contextual.remote import SiteSums
from quietarm.network.message_store import MessageStore, log
from quietarm.network.messages import NONCE_SIZE, Kind, Message, Refused
from quietarm.privacy.guarantee import Guarantee
from quietarm.store.tracker import DecisionTracker

# The syncs at which a batch was closed, and the latest of them that was shared.
_CLOSED, _SENT = "site/closed", "site/sent through"
# Noisy sums that no share has had room for: those of arms that an amendment has yet to bring in.
_UNSENT = "site/unsent"
# The sync that was due when the store was made, and the first that a copy of it has answered.
BEGAN, _FORKED = "site/began", "site/forked"
_NONCES = "site/nonce/"
_STOPPED = (
    "This store was restored or copied, and its original has taken part since. The site has "
    "stopped sending, so that nobody is released twice."
)


class Contribution:
    """Adds a site's offers and shares to its messages. Call it inside their transaction.

    A batch is closed only to be shared, and syncs may be shared in any order. So an offer made by
    a wrong clock binds the site to nothing.
    """

    def __init__(self, messages: MessageStore, sums: SiteSums) -> None:
        self._messages, self._tracker, self._codec = messages, messages.tracker, messages.codec
        self._sums, self._name = sums, messages.codec.me.name
        self._masker = Masker(messages.codec.keys.masking)
        with self._tracker.untimed:
            if self._tracker.blob(BEGAN) is None:
                latest = max((message.sync for message in messages.in_order), default=0)
                self._tracker.put_blob(BEGAN, str(latest).encode())
            self.forked_at = self._number(_FORKED)
            # A new store may meet its forerunner's messages of the sync in which it was made. For a
            # known copy that has not met them yet, they are its original's.
            began = self._number(BEGAN)
            met = any(each.sync == began and each.kind != Kind.OFFER for each in messages.in_order)
            self._since = began + (met or not self._tracker.restored)
            # The original of a copied store may have answered these, under the same masks.
            names = self._tracker.blob_names(_NONCES) if self._tracker.restored else []
            self._in_doubt = {int(name.removeprefix(_NONCES)) for name in names}
            self._in_doubt -= set(self._closed())

    def offer(self, sync: int) -> None:
        """Say that the site is here for a sync. Without rosters, share at once."""
        messages = self._messages
        if not self._may_send(sync):
            return
        if not messages.manifest.has_rosters:
            self._share(sync, None)
        elif self._name not in messages.all(Kind.OFFER, sync) and not self._has_shared(sync):
            nonce = self._tracker.blob(_nonce(sync)) or os.urandom(NONCE_SIZE)
            self._tracker.put_blob(_nonce(sync), nonce)
            messages.add(self._codec.sign(Kind.OFFER, sync, nonce))

    def answer(self, roster: Message) -> None:
        """Share for a roster, if it holds the nonce that this store drew for the sync."""
        listed = self._messages.named(roster.sync).get(self._name)
        if listed is None or self._name in self._messages.all(Kind.SHARE, roster.sync):
            return
        if listed == self._tracker.blob(_nonce(roster.sync)):
            self._share(roster.sync, roster)
        else:
            log.warning("%s did not answer %s, which is for another store.", self._name, roster)

    def notice_fork(self, sync: int) -> None:
        """Stop sharing for good if another store has acted for the site since this one was made.

        This one is then a copy or a restored backup, and may hold people that were sent already.
        """
        messages = self._messages
        if not self._number(_FORKED) and sync >= self._since and not self._has_shared(sync):
            listed = messages.named(sync).get(self._name)
            not_ours = listed != self._tracker.blob(_nonce(sync)) or messages.one(Kind.SUM, sync)
            if (listed and not_ours) or self._name in messages.all(Kind.SHARE, sync):
                self._tracker.put_blob(_FORKED, str(sync).encode())
        self.forked_at = self._number(_FORKED)

    def _may_send(self, sync: int) -> bool:
        barred = self._number(_FORKED) or sync in self._in_doubt
        return not barred and self._codec.can_sign(sync)

    def _number(self, name: str) -> int:
        return int(self._tracker.blob(name) or 0)

    def _closed(self) -> list[int]:
        return json.loads(self._tracker.blob(_CLOSED) or b"[]")

    def _has_shared(self, sync: int) -> bool:
        return sync <= self._number(_SENT) and sync in self._closed()

    def _share(self, sync: int, roster: Message | None) -> None:
        messages, terms = self._messages, self._messages.manifest.in_force(sync)
        if self._name in messages.all(Kind.SHARE, sync):
            return
        if self._has_shared(sync):
            # Another process on this store has shared, or else an amendment made the share void.
            with suppress(Refused):
                messages.add(self._codec.open(messages.stored(Kind.SHARE, sync, self._name) or b""))
            return
        if not self._may_send(sync):
            return
        vector = self._close(sync, terms.quorum, terms.vector_size)
        if terms.secure:
            assert roster is not None
            vector = self._masker.mask(
                vector,
                sync=sync,
                roster=[terms.member(name).keys.masks_as for name in messages.named(sync)],
                quorum=terms.quorum,
                context=roster.hash,
            )
        messages.add(self._codec.sign_vector(Kind.SHARE, sync, roster, vector))

    def _close(self, sync: int, quorum: int, size: int) -> np.ndarray:
        """The first `size` noisy sums of all that is unsent, with noise for this quorum."""
        tracker, sums = self._tracker, self._sums
        closed, sent = self._closed(), self._number(_SENT)
        # Version 0.1 closed a batch when it offered, so its stores may hold unsent ones.
        early = [each for each in closed if each > sent]
        if quorum == self._messages.manifest.terms["quorum"] and sync in early:
            early.remove(sync)
        parts = [sums.take_back(each) for each in early]
        parts.append(np.frombuffer(tracker.blob(_UNSENT) or b"", "<i8"))
        sums.learner.set_quorum(quorum)
        parts.append(sums.close(sync))
        total = add_up([sums.padded(part) for part in parts])
        vector, total[:size] = total[:size].copy(), 0
        tracker.put_blob(_UNSENT, total.astype("<i8").tobytes() if size < len(total) else None)
        kept = [each for each in closed if each <= sent]
        tracker.put_blob(_CLOSED, json.dumps([*kept, sync]).encode())
        tracker.put_blob(_SENT, str(max(sent, sync)).encode())
        return vector


def with_store_caveats(stated: Guarantee, tracker: DecisionTracker) -> Guarantee:
    """A site's guarantee, with a note if it has stopped sending. Call it in a transaction."""
    if tracker.blob(_FORKED):
        return replace(stated, notes=(*stated.notes, _STOPPED))
    return stated


def _nonce(sync: int) -> str:
    return f"{_NONCES}{sync}"
