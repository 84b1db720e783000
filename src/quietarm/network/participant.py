"""A site's side of the protocol: one step of offering, fetching, sharing and learning."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from quietarm.federation.masks import add_up
from quietarm.live.contextual.remote import RemoteSite
from quietarm.network.board import Board, log, log_refusal
from quietarm.network.contribution import Contribution
from quietarm.network.messages import Kind, Message, Refused, Unreachable
from quietarm.network.news import Feed, Send, Source
from quietarm.network.parties import Member, Party

_PAGES_A_STEP = 16


class Participant:
    """Takes part for the member whose board this is. `connect(party)` gives a way to send to it."""

    def __init__(
        self,
        board: Board,
        bandit: RemoteSite,
        connect: Callable[[Party], Send],
        clock: Callable[[], float],
    ) -> None:
        self.board, self._bandit, self._clock = board, bandit, clock
        self._manifest = manifest = board.manifest
        self._me = manifest.member(board.codec.me.name)
        self._contribution = Contribution(board, bandit)
        self._feed = Feed(board, self._relays)
        self._reach = {} if manifest.coordinator else manifest.distances(self._me.name)
        neighbours = [manifest.member(name) for name, links in self._reach.items() if links == 1]
        parties = [manifest.coordinator] if manifest.coordinator else neighbours
        self.sources = [Source(board.codec, party, connect(party)) for party in parties]
        self.learnt: dict[int, int] = {}
        self._stepping = threading.Lock()
        self._closed = self._acted = self._posted = 0

    def step(self) -> None:
        """Do what is due. A party that is down or refuses is logged, and tried next time."""
        with self._stepping:
            self._close_due()
            for source in self.sources:
                with self._trying(source):
                    # A reply takes the other sites too, so it is not looked for until next time.
                    if not (any(source.log) and self._post(source)):
                        self._read(source)
                        self._post(source)
            with self.board.lock:
                if self._manifest.has_rosters:
                    self.board.call_roster(self._clock())
            self._act()

    @property
    def finished(self) -> bool:
        """Whether the site has learnt from its last sync, and no earlier one is still open."""
        last = self._manifest.last_sync(self._me)
        with self.board.lock:
            if not self._manifest.has_rosters:
                members = self._manifest.members_at(last)
                return self.learnt.get(last) == sum(m.name in self._reach for m in members)
            opened = {sync for sync in range(1, last) if self.board.named(sync)}
            return opened | {last} <= self.learnt.keys()

    def handle(self, raw: bytes) -> bytes:
        """A peer's reply to its neighbour's ask. Raises `Refused`."""
        ask = self.board.codec.open(raw)
        if ask.kind != Kind.ASK or self._reach.get(ask.sender.name) != 1:
            raise Refused(403, f"a peer takes only its neighbours' asks, not {ask}")
        with self.board.lock:
            return self._feed.answer(ask, self._feed.check(ask, self._clock()))

    def _relays(self, reader: Member, message: Message) -> bool:
        hops = self._manifest.hops
        near = not hops or self._reach.get(message.sender.name, hops) < hops
        # A peer that has lost its store needs its own old shares back, to add up earlier syncs.
        return near or message.sender is reader

    def _close_due(self) -> None:
        due = min(self._manifest.schedule.due(self._clock()), self._manifest.last_sync(self._me))
        if due > self._closed and self._me.takes_part(due):
            with self.board.transaction():
                self._contribution.offer(due)
            self._closed = due

    def _post(self, source: Source) -> bool:
        """Send the coordinator what it still needs, and say whether it took any. Peers fetch."""
        board, taken = self.board, False
        while self._manifest.coordinator and self._posted < len(board.in_order):
            message = board.in_order[self._posted]
            reply = Kind.ROSTER if message.kind == Kind.OFFER else Kind.SUM
            stale = message.kind == Kind.OFFER and message.sync < self._closed
            if message.sender is self._me and not stale and not board.one(reply, message.sync):
                try:
                    source.send(message.raw)
                    taken = True
                except Refused as refusal:
                    log.warning("%s refused %s: %s", source.party.name, message, refusal)
            self._posted += 1
        return taken

    def _read(self, source: Source) -> None:
        for _ in range(_PAGES_A_STEP):
            known = source.log
            more = source.read(self._clock(), lambda page: self._take(page, source.party))
            if source.log != known:
                self._posted = 0
            if not more:
                return

    def _take(self, page: list[bytes], origin: Party) -> None:
        """Keep what is new. A relayed copy of a message already held is no fault."""
        fresh = []
        for raw in page:
            with _logging_refusal(origin):
                if not self.board.holds(raw):
                    fresh.append(self.board.codec.open(raw))
        if fresh:
            self._act(fresh, origin)

    def _act(self, fresh: Sequence[Message] = (), origin: Party | None = None) -> None:
        """In one transaction, keep fresh messages, answer new rosters and learn new results."""
        board, learnt = self.board, {}
        if not fresh and not self._syncs_with_news():
            return
        with board.transaction():
            for message in fresh:
                with _logging_refusal(origin or self._me):
                    if message.sender is not origin and message.sender.name not in self._reach:
                        raise Refused(403, f"{message} is from beyond this site's reach")
                    board.add(message)
            for sync in self._syncs_with_news():
                if roster := board.one(Kind.ROSTER, sync):
                    self._contribution.answer(roster)
                total, sites = self._result(sync)
                if sites > self.learnt.get(sync, 0):
                    self._bandit.fold_sync(sync, add_up([part.vector for part in total]), sites)
                    learnt[sync] = sites
        self._acted = len(board.in_order)
        self.learnt = self.learnt | learnt
        for sync, sites in learnt.items():
            log.info("Sync %d: %s has learnt from %d sites.", sync, self._me.name, sites)

    def _syncs_with_news(self) -> list[int]:
        new = self.board.in_order[self._acted :]
        return sorted({message.sync for message in new if message.kind != Kind.OFFER})

    def _result(self, sync: int) -> tuple[list[Message], int]:
        """The messages whose vectors add up to a sync's result, and the number of sites in it."""
        board = self.board
        if total := board.one(Kind.SUM, sync):
            return [total], len(board.named(sync))
        if self._manifest.coordinator or (self._manifest.secure and not board.complete(sync)):
            return [], 0
        shares = list(board.all(Kind.SHARE, sync).values())
        return shares, len(shares)

    @contextmanager
    def _trying(self, source: Source) -> Iterator[None]:
        """Log a source's trouble when it starts and when it ends, not at every poll."""
        try:
            yield
        except (Refused, Unreachable) as trouble:
            if source.trouble != str(trouble):
                log.warning("No news from %s: %s. Trying again.", source.party.name, trouble)
            source.trouble = str(trouble)
        else:
            if source.trouble:
                log.info("%s answers again.", source.party.name)
            source.trouble = None


@contextmanager
def _logging_refusal(origin: Party) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        log_refusal(origin.name, refusal)
