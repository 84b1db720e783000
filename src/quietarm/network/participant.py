"""A site's side of the protocol: one step of offering, fetching, sharing and learning."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from quietarm.errors import WrongClock
from quietarm.federation.masks import add_up
from quietarm.live.contextual.remote import SiteSums
from quietarm.network.clock import CheckedClock
from quietarm.network.contribution import Contribution
from quietarm.network.fetching import CLOCK_SKEW, LogReader, LogServer, Send
from quietarm.network.message_store import MessageStore, log, log_refusal
from quietarm.network.messages import Kind, Message, Refused, Unreachable
from quietarm.network.parties import Member, Party

_PAGES_A_STEP = 16
# No party can have this name, since it holds a space.
THIS_SITE = "this site"


class Participant:
    """Takes part for the member whose messages these are. `connect(party)` gives a way to send."""

    def __init__(
        self, messages: MessageStore, sums: SiteSums, connect: Callable[[Party], Send]
    ) -> None:
        self.messages, self._sums, self._now = messages, sums, messages.clock
        self._manifest = manifest = messages.manifest
        self._me = manifest.member(messages.codec.me.name)
        self._contribution = Contribution(messages, sums)
        self._log = LogServer(messages.codec, messages.in_order, self._relays)
        # Without rosters a share leaves at once, so even the next sync's time must be confirmed.
        self._clock = CheckedClock(manifest.schedule, step=int(manifest.has_rosters))
        self._reach = {} if manifest.coordinator else manifest.distances(self._me.name)
        neighbours = [manifest.member(name) for name, links in self._reach.items() if links == 1]
        parties = [manifest.coordinator] if manifest.coordinator else neighbours
        self.readers = [LogReader(messages.codec, party, connect(party)) for party in parties]
        self.learnt: dict[int, int] = {}
        self._stepping = threading.Lock()
        self._offered = self._acted = self._posted = self._deadlines_passed_at = 0
        self._caught_up, self._read_at = False, 0.0
        self._logged: str | None = None

    def step(self) -> None:
        """Do what is due. A party that is down or refuses is logged, and tried next time."""
        with self._stepping:
            # A restored store must learn what happened since its backup before it offers.
            for reader in [] if self._caught_up else self.readers:
                with self._trying(reader):
                    self._read(reader)
            if self._caught_up:
                self._take_part()
            self._act()
            if (own := self.trouble.get(THIS_SITE)) and own != self._logged:
                log.warning("%s: %s.", self._me.name, own)
            self._logged = own

    def _take_part(self) -> None:
        now = self._now()
        due = min(self._clock.read(now), self._manifest.last_sync(self._me))
        if due != self._offered and self._me.takes_part(due):
            self._sums.prepare_noise()
            with self.messages.lock:
                self.messages.atomically(lambda: self._contribution.offer(due))
                if offer := self.messages.all(Kind.OFFER, due).get(self._me.name):
                    self._posted = min(self._posted, self.messages.in_order.index(offer))
            self._offered = due
        for reader in self.readers:
            with self._trying(reader):
                # A reply takes the other sites too, so it is not looked for until next time.
                if not self._post(reader) or abs(now - self._read_at) > CLOCK_SKEW:
                    self._read(reader)
                    self._post(reader)
        if self._manifest.has_rosters:
            with self.messages.lock:
                self.messages.write_roster(self._clock.due, now)

    @property
    def trouble(self) -> dict[str, str]:
        """Why each party gave no messages at the last try, and what is wrong at the site itself."""
        trouble = {each.party.name: each.trouble for each in self.readers if each.trouble}
        if sync := self._contribution.forked_at:
            trouble[THIS_SITE] = (
                f"another copy of its store took part in sync {sync}, so this one was restored or "
                "copied. It still decides and learns, but sends nothing, since that could release "
                "people twice. To take part again, use the latest store or an empty one"
            )
        elif self._clock.trouble:
            trouble[THIS_SITE] = self._clock.trouble
        return trouble

    @property
    def finished(self) -> bool:
        """Whether the site has learnt from its last sync, and no earlier one is still open."""
        last = self._manifest.last_sync(self._me)
        with self.messages.lock:
            if not self._manifest.has_rosters:
                members = self._manifest.members_at(last)
                return self.learnt.get(last) == sum(m.name in self._reach for m in members)
            opened = {sync for sync in range(1, last) if self.messages.named(sync)}
            return opened | {last} <= self.learnt.keys()

    def handle(self, raw: bytes) -> bytes:
        """A peer's reply to its neighbour's request. Raises `Refused`."""
        request = self.messages.codec.open(raw)
        if request.kind != Kind.REQUEST or self._reach.get(request.sender.name) != 1:
            raise Refused(403, f"a peer takes only its neighbours' requests, not {request}")
        with self.messages.lock:
            return self._log.answer(request, self._log.check(request, self._now()))

    def _relays(self, reader: Member, message: Message) -> bool:
        hops = self._manifest.hops
        near = not hops or self._reach.get(message.sender.name, hops) < hops
        # A peer that has lost its store needs its own old shares back, to add up earlier syncs.
        return near or message.sender.name == reader.name

    def _post(self, reader: LogReader) -> bool:
        """Send the coordinator what it still needs, and say whether it took any. Peers fetch."""
        messages, taken = self.messages, False
        while self._manifest.coordinator and self._posted < len(messages.in_order):
            message = messages.in_order[self._posted]
            reply = Kind.ROSTER if message.kind == Kind.OFFER else Kind.SUM
            stale = message.kind == Kind.OFFER and (
                message.sync != self._offered or self._contribution.forked_at
            )
            mine = message.sender.name == self._me.name
            if mine and not stale and not messages.one(reply, message.sync):
                try:
                    reader.send(message.raw)
                    taken = True
                except Refused as refusal:
                    log.warning("%s refused %s: %s", reader.party.name, message, refusal)
            self._posted += 1
        return taken

    def _read(self, reader: LogReader) -> None:
        for _ in range(_PAGES_A_STEP):
            known, now = reader.log, self._now()
            more = reader.read(now, partial(self._take, origin=reader.party, now=now))
            self._clock.confirm(now)
            if reader.log != known:
                self._posted = 0
            if not more:
                self._caught_up, self._read_at = True, now
                return

    def _take(self, page: list[bytes], origin: Party, now: float) -> None:
        """Keep what is new. A relayed copy of a message already held is no fault."""
        if (due := self._manifest.schedule.due(now)) != self._deadlines_passed_at:
            # Another party has just confirmed the time, so overdue decisions may join the batch.
            with suppress(WrongClock), self.messages.tracker:
                self._deadlines_passed_at = due
        fresh, vouched = [], origin is self._manifest.coordinator
        for raw in page:
            with _logging_refusal(origin):
                if not self.messages.holds(raw):
                    fresh.append(self.messages.codec.open(raw, vouched=vouched))
        if fresh:
            self._act(fresh, origin)

    def _act(self, fresh: Sequence[Message] = (), origin: Party | None = None) -> None:
        """In one transaction, keep fresh messages, answer new rosters and learn new results."""
        if not fresh and not self._changed_syncs():
            return
        learnt = self.messages.atomically(lambda: self._answer_and_learn(fresh, origin or self._me))
        self._acted = len(self.messages.in_order)
        self.learnt = self.learnt | learnt
        for sync, sites in learnt.items():
            log.info("Sync %d: %s has learnt from %d sites.", sync, self._me.name, sites)

    def _answer_and_learn(self, fresh: Sequence[Message], origin: Party) -> dict[int, int]:
        for message in fresh:
            with _logging_refusal(origin):
                if not self._may_come_from(message, origin):
                    raise Refused(403, f"{message} is from beyond this site's reach")
                self.messages.add(message)
        learnt, changed = {}, self._changed_syncs()
        for sync in changed:
            self._contribution.notice_fork(sync)
        for sync in changed:
            if roster := self.messages.one(Kind.ROSTER, sync):
                self._contribution.answer(roster)
            total, sites = self._result(sync)
            if sites > self.learnt.get(sync, 0):
                self._sums.fold(sync, add_up([part.vector for part in total]), sites)
                learnt[sync] = sites
        return learnt

    def _may_come_from(self, message: Message, origin: Party) -> bool:
        if message.sender.name == origin.name or message.sender.name in self._reach:
            return True
        plain_share = message.kind == Kind.SHARE and not self._manifest.secure
        return plain_share and origin is self._manifest.coordinator

    def _changed_syncs(self) -> list[int]:
        new = self.messages.in_order[self._acted :]
        return sorted({message.sync for message in new if message.kind != Kind.OFFER})

    def _result(self, sync: int) -> tuple[list[Message], int]:
        """The messages whose vectors add up to a sync's result, and the number of sites in it."""
        messages, shares = self.messages, self.messages.all(Kind.SHARE, sync)
        if total := messages.one(Kind.SUM, sync):
            return [total], len(messages.named(sync))
        if self._manifest.secure and not messages.complete(sync):
            return [], 0
        if self._manifest.coordinator and shares.keys() <= {self._me.name}:
            return [], 0
        return list(shares.values()), len(shares)

    @contextmanager
    def _trying(self, reader: LogReader) -> Iterator[None]:
        """Log a party's trouble when it starts and when it ends, not at every poll."""
        try:
            yield
        except (Refused, Unreachable) as trouble:
            if reader.trouble != str(trouble):
                log.warning("No messages from %s: %s. Trying again.", reader.party.name, trouble)
            reader.trouble = str(trouble)
        else:
            if reader.trouble:
                log.info("%s answers again.", reader.party.name)
            reader.trouble = None


@contextmanager
def _logging_refusal(origin: Party) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        log_refusal(origin.name, refusal)
