"""`Site`: a contextual bandit that learns together with the other members of a manifest."""

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from quietarm._checks import shown, suggestion
from quietarm.algorithms.contextual.registry import DEFAULT, LOGISTIC
from quietarm.errors import InvalidInput, QuietarmError, StoreError, UnsafeUse
from quietarm.live.contextual.remote import RemoteSite
from quietarm.live.results import SiteProgress
from quietarm.network import https
from quietarm.network.agreement import SITE_TERMS, adopt_manifest, check_site_store
from quietarm.network.contribution import BEGAN, with_store_caveats
from quietarm.network.fetching import Send, largest_page
from quietarm.network.manifest import FIRST_POLICY, Manifest, read_manifest
from quietarm.network.message_store import MessageStore, log
from quietarm.network.messages import Codec
from quietarm.network.participant import THIS_SITE, Participant
from quietarm.network.parties import Party
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.noise import SecureNoise
from quietarm.privacy.settings import Privacy, checked_privacy
from quietarm.settings.contextual import ContextualSettings, own_settings
from quietarm.store.opening import read_blobs
from quietarm.store.tracker import Store, stored_settings

File = str | os.PathLike[str]


@dataclass(frozen=True)
class SyncStatus:
    """Public facts. `learnt` maps each sync that the site has learnt from to its number of sites.

    `trouble` says why a party gave no messages at the last try, and under "this site" what is wrong
    with the site's own clock or store. `missing` lists the syncs before the latest one learnt that
    the site has no sum for: they were skipped, or their sum is still open, or it was lost.
    `unlike` says that the shared model was found to choose badly for this site.
    """

    due: int
    syncs: int
    learnt: dict[int, int]
    trouble: dict[str, str]
    finished: bool
    missing: list[int]
    unlike: bool


class Site(RemoteSite):
    """One member of a federation. It decides and takes feedback as a `ContextualBandit` does.

    A thread syncs on the manifest's clock until `close()`. Deciding never waits for the network.
    docs/how-to/federation.md goes from keys to the first sync.

    Args:
        manifest: The path of the manifest, which sets the model, the guarantee and the syncs.
        name: This member's name in it.
        store: A SQLite path or a PostgreSQL address. Without one, nothing outlives the process.
        key: The site's private key file. By default it is NAME.key beside the manifest.
        listen: Where a peer listens, if not at its address.
        privacy: The weakest guarantee that the site accepts from the manifest.
        background: Whether a thread syncs. If not, call `sync()`.
        clock: Gives the time, in seconds since 1970.
        **own: Any argument of `ContextualBandit` that the manifest does not set, such as
            `deadline`, `log`, `control` or `budget`.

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
        if store is not None:  # before the bandit's own comparison, which knows no reasons
            check_site_store(read_blobs(store, SITE_TERMS).get(SITE_TERMS), agreed, name)
        arguments = bandit_settings(agreed, stored_settings(store)) | own
        _check_costs(agreed, arguments)
        self._clock, self._stop = clock, threading.Event()
        with ExitStack() as opened:
            super().__init__(**arguments, store=store, clock=clock, _noise=_noise)
            opened.callback(self.tracker.close)
            self._join()

            def connect(party: Party) -> Send:
                connection = https.HttpsConnection(party, largest_page(codec))
                opened.callback(connection.close)
                return connection

            messages = MessageStore(codec, self.tracker, clock)
            self._participant = Participant(messages, self._sums, _connect or connect)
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
        learnt = dict(sorted(participant.learnt.items()))
        due = schedule.due(self._clock())
        missing = [sync for sync in range(1, max(learnt, default=0)) if sync not in learnt]
        trouble, finished = participant.trouble, participant.finished
        unlike = self._sums.learner.unlike(0)
        return SyncStatus(due, schedule.syncs, learnt, trouble, finished, missing, unlike)

    @property
    def guarantee(self) -> Guarantee:
        """What is promised, and what is not. `str()` explains it."""
        with self.tracker.reading as tracker:
            return with_store_caveats(super().guarantee, tracker)

    def progress(self) -> SiteProgress:
        """How far the campaign and its syncs have come. These facts are public."""
        # Callers may hold the tracker, so this must not wait for the messages, locked first.
        progress, trouble = super().progress(), self._participant.trouble
        reason = trouble.pop(THIS_SITE, None)
        own = [f"This site is not syncing: {reason}."] if reason else []
        return SiteProgress(
            **vars(replace(progress, warnings=(*progress.warnings, *own))),
            sync_due=self.manifest.schedule.due(self._clock()),
            sync_learnt=max(self._participant.learnt, default=0),
            unreachable=len(trouble),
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

    def _join(self) -> None:
        """Tie the store to one member of one federation, and take on what amendments have added."""
        agreed, now = self.manifest, self._clock()
        with self.tracker.untimed as tracker:
            check_site_store(stored := tracker.blob(SITE_TERMS), agreed, self.name)
            adopt_manifest(tracker, agreed, now)
            self._sums.extend_arms(agreed.model.built.arms or [])
            self._sums.learner.set_quorum(agreed.in_force(agreed.schedule.due(now) + 1).quorum)
            if stored is None:
                terms = {"site": self.name, **agreed.terms}
                tracker.put_blob(SITE_TERMS, json.dumps(terms).encode())
                tracker.put_blob(BEGAN, str(agreed.schedule.due(now)).encode())


def bandit_settings(manifest: Manifest, kept: dict[str, Any] | None = None) -> dict[str, Any]:
    """The arguments of `RemoteSite`, where a store has `kept` the arms that it began with.

    The noise comes from these, and never from a message.
    """
    first = manifest.versions[0]
    return manifest.model.arguments() | {
        "arms": (kept or {}).get("arms", manifest.model.arms),
        "policy": manifest.policy or FIRST_POLICY,
        "sites": len(manifest.members),
        "aggregation": manifest.aggregation,
        "colluders": manifest.colluders,
        "quorum": first.quorum,
        "privacy": manifest.privacy.build(),
        "options": {"syncs": first.schedule.syncs}
        | ({"own_evidence": 1} if manifest.policy else {}),
    }


def _check_costs(manifest: Manifest, arguments: dict[str, Any]) -> None:
    """Costs that must be learnt take room in every site's vector, so all must agree on them."""
    costs = ContextualSettings.among(arguments).costs
    learnt = costs is not None and costs.prices is None and (costs.low != costs.high).any()
    if learnt and manifest.model.cost_range is None:
        raise InvalidInput(
            "Costs that vary are learnt together, so cost_range belongs in the plan's [model]. "
            "A site's own costs may be fixed, as in (5, 5), or cost_per_reward."
        )


def _check_own_settings(
    manifest: Manifest, limit: Privacy | None, listen: str | None, own: dict[str, Any]
) -> None:
    for name in own.keys() - own_settings():
        raise InvalidInput(
            f"A site has no setting {shown(name)}; the manifest sets the model and the schedule. "
            f"{suggestion(name, own_settings())}"
        )
    if "budget" in own and (manifest.policy or FIRST_POLICY) not in LOGISTIC:
        raise InvalidInput(
            f"A budget needs the policy {DEFAULT}, and this federation keeps "
            f"{manifest.policy or FIRST_POLICY}. Start a new one, from a plan with arms."
        )
    if manifest.model.cost_range is not None and ("cost_range" in own or "budget" not in own):
        raise InvalidInput("The manifest sets cost_range. Pass this site's budget, and no costs.")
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
