"""`Site`: a contextual bandit that learns together with the other members of a manifest."""

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quietarm._checks import shown, suggestion
from quietarm.errors import InvalidInput, QuietarmError, StoreError, UnsafeUse
from quietarm.live.contextual.remote import RemoteSite
from quietarm.live.results import ContextualProgress
from quietarm.live.tracker import Store
from quietarm.network import https
from quietarm.network.board import Board, log
from quietarm.network.manifest import Manifest, read_manifest
from quietarm.network.messages import Codec
from quietarm.network.news import Send, largest_news
from quietarm.network.participant import Participant
from quietarm.network.parties import Party
from quietarm.privacy.noise import SecureNoise
from quietarm.privacy.settings import Privacy, checked_privacy

File = str | os.PathLike[str]
_OWN_SETTINGS = ("deadline", "default_reward", "max_open", "log", "seed")
_TERMS = "site/terms"


@dataclass(frozen=True)
class SyncStatus:
    """Public facts. `learnt` maps each sync that the site has learnt from to its number of sites.

    `trouble` says why a party gave no news at the last try.
    """

    due: int
    syncs: int
    learnt: dict[int, int]
    trouble: dict[str, str]
    finished: bool


@dataclass(frozen=True)
class SiteProgress(ContextualProgress):
    """A bandit's progress, with the latest sync that is due and the latest that is learnt."""

    sync_due: int
    sync_learnt: int
    unreachable: int


class Site(RemoteSite):
    """One member of a federation. It decides and takes feedback as a `ContextualBandit` does.

    A thread syncs on the manifest's clock until `close()`; with `background=False`, call `sync()`
    instead. Deciding never waits for the network. `key` is the site's private key file, by default
    NAME.key beside the manifest. A peer listens at its address, or else at `listen`. `privacy` is
    the weakest guarantee that the site accepts from the manifest. `deadline`, `default_reward`,
    `max_open`, `log` and `seed` are the site's own. docs/how-to/network.md has the steps.

    >>> from quietarm.network.trial import write_federation
    >>> manifest = write_federation(getfixture("tmp_path"), ["oslo", "bonn", "lyon"], {"dim": 2})
    >>> with Site(manifest, "oslo", store=manifest.with_name("oslo.db"), background=False) as site:
    ...     decision = site.decide(actions=[[1, 0], [0, 1]])
    ...     site.feedback(decision.id, reward=1.0)
    ...     site.sync_status().learnt  # no sync is due yet
    {}
    """

    def __init__(
        self,
        manifest: File,
        name: str,
        *,
        store: Store | None = None,
        key: File | None = None,
        listen: str | None = None,
        privacy: Privacy | None = None,
        background: bool = True,
        clock: Callable[[], float] = time.time,
        _connect: Callable[[Party], Send] | None = None,
        _noise: Any = None,
        **own: Any,
    ) -> None:
        self.manifest = agreed = read_manifest(manifest)
        member, self.name = agreed.member(name), name
        codec = Codec(
            agreed, agreed.keys_of(member, key or Path(manifest).with_name(f"{name}.key"))
        )
        _check_own_settings(agreed, checked_privacy(privacy), listen, own)
        self._clock, self._stop = clock, threading.Event()
        with ExitStack() as opened:
            super().__init__(
                **bandit_settings(agreed), **own, store=store, clock=clock, _noise=_noise
            )
            opened.callback(self.tracker.close)
            self._claim_store()

            def connect(party: Party) -> Send:
                connection = https.Connection(party, largest_news(codec))
                opened.callback(connection.close)
                return connection

            board = Board(codec, self.tracker)
            self._participant = Participant(board, self, _connect or connect, clock)
            if agreed.coordinator is None and _connect is None:
                opened.enter_context(https.listener(codec, self._participant.handle, listen))
            if background:
                thread = threading.Thread(target=self._keep_syncing, name="quietarm-sync")
                thread.daemon = True
                thread.start()
                opened.callback(thread.join)
            self._opened, self._process = opened.pop_all(), os.getpid()

    def sync(self) -> SyncStatus:
        """Take one step of whatever sync is due. A sync takes three steps or more at each site."""
        if self._stop.is_set():
            raise StoreError("This site is closed. Open it again.")
        self._participant.step()
        return self.sync_status()

    def sync_status(self) -> SyncStatus:
        """How far the federation has come, as this site sees it."""
        participant, schedule = self._participant, self.manifest.schedule
        trouble = {each.party.name: each.trouble for each in participant.sources if each.trouble}
        learnt = dict(sorted(participant.learnt.items()))
        due = schedule.due(self._clock())
        return SyncStatus(due, schedule.syncs, learnt, trouble, participant.finished)

    def progress(self) -> SiteProgress:
        """How far the campaign and its syncs have come. These facts are public."""
        # Callers may hold the tracker, so this must not wait for the board, which is locked first.
        return SiteProgress(
            **vars(super().progress()),
            sync_due=self.manifest.schedule.due(self._clock()),
            sync_learnt=max(self._participant.learnt, default=0),
            unreachable=sum(bool(source.trouble) for source in self._participant.sources),
        )

    def close(self) -> None:
        """Stop syncing, and let go of the store. Opening it again takes up where this left off."""
        self._stop.set()
        # A forked child has no thread to stop, and the sockets are its parent's.
        (self._opened if self._process == os.getpid() else self.tracker).close()

    def _keep_syncing(self) -> None:
        # Loading the sampler takes seconds, which the first sync would spend inside the lock.
        SecureNoise().gaussian(1.0, 1)
        schedule = self.manifest.schedule
        while not self._stop.wait(schedule.until_next_poll(self._clock())):
            try:
                self._participant.step()
            except Exception as error:
                surprise = not isinstance(error, QuietarmError)
                log.error("%s will try to sync again. %s", self.name, error, exc_info=surprise)
            if self._participant.finished:
                return

    def _claim_store(self) -> None:
        """Tie the store to one member of one federation."""
        terms = {"site": self.name, **self.manifest.terms}
        with self.tracker as tracker:
            if (stored := tracker.blob(_TERMS)) is None:
                tracker.put_blob(_TERMS, json.dumps(terms).encode())
                return
        for key, value in json.loads(stored).items():
            if terms[key] != value:
                raise InvalidInput(
                    f"The store was made with another {key}: {shown(value)}. Open it with the "
                    "name and the manifest that it was made with, or start a new store."
                )


def bandit_settings(manifest: Manifest) -> dict[str, Any]:
    """The arguments of `RemoteSite`. The noise comes from these, and never from a message."""
    return manifest.model.arguments() | {
        "sites": len(manifest.members),
        "aggregation": manifest.aggregation,
        "colluders": manifest.colluders,
        "quorum": manifest.quorum,
        "privacy": manifest.privacy.build(),
        "options": {"syncs": manifest.schedule.syncs},
    }


def _check_own_settings(
    manifest: Manifest, limit: Privacy | None, listen: str | None, own: dict[str, Any]
) -> None:
    for name in own.keys() - _OWN_SETTINGS:
        raise InvalidInput(
            f"A site has no setting {shown(name)}; the manifest sets the model and the schedule. "
            f"{suggestion(name, _OWN_SETTINGS)}"
        )
    if listen is not None and manifest.coordinator is not None:
        raise InvalidInput("listen is for peers. With a coordinator, a site only connects out.")
    agreed = manifest.privacy.build()
    if limit and (
        agreed.epsilon > limit.epsilon or agreed.delta > limit.delta or agreed.visits < limit.visits
    ):
        raise UnsafeUse(
            f"The manifest has {agreed}, which is weaker than this site's own {limit}. "
            "Agree on a stricter manifest."
        )
