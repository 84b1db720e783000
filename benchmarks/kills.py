"""Kill processes that share a store at random moments, and check the books.

Two workers play a short campaign and note all that they are told in a journal outside the store.
One at a time gets SIGKILL and is started again, and repeats its last call as a real caller would.
"""

import hashlib
import itertools
import json
import os
import random
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import quietarm as qa
from benchmarks.common import print_table
from benchmarks.servers import databases
from quietarm.errors import Conflict
from quietarm.live.status import status_of

BUDGET, ROUNDS_A_WORKER = 150, 60
TOMORROW = datetime.now(UTC) + timedelta(days=1)
FAULTS = ("lost", "doubled", "released twice", "overspent")
# OPBM releases after every answer, so most kills fall near a release.
CAMPAIGNS: list[dict[str, Any]] = [
    {"policy": "opbm"},
    {"deadline": 0.1},
    {"dim": 2, "horizon": 2 * ROUNDS_A_WORKER},
    {"half_life": 40},
    {"reserve": "expected", "expected_cost": 0.6, "overspend_chance": 1e-6, "arm_caps": {"a": 20}},
    # Here a call is repeated by its person, and not by a key.
    {"returning": "same", "deadline": 3600, "budget": 20_000, "ends": TOMORROW},
    {"dim": 2, "budget": 1000, "daily_budget": 80, "arm_caps": {"x": 20}, "control": "none"},
]
LATE_COST, REFUND = Decimal("1e-5"), Decimal("1e-9")  # so that each shows in digits of its own


def open_bandit(store: Any, options: dict[str, Any]) -> Any:
    shared = {"privacy": qa.Privacy(200.0), "store": store, "allow_leaks": True, **options}
    if "dim" in options:
        if "budget" not in options:
            return qa.ContextualBandit(arms=["x", "y"], **shared)
        # A zone in which it is now midday, so that the campaign stays within one day.
        money = {"cost_per_reward": 1, "timezone": f"{12 - TOMORROW.hour:+03}:00"}
        return qa.ContextualBandit(arms=["x", "y", "none"], **money, **shared)
    ranges = {"reward_range": (0, 1), "cost_range": (0, 1)}
    with warnings.catch_warnings(action="ignore"):  # so small a budget strands a large share
        return qa.BudgetedBandit(
            qa.Uniform(["a", "b", "c"], 2), **{"budget": BUDGET} | ranges | shared
        )


def cost_of(id: int) -> Decimal:
    """What each arm of a decision costs. It is never 0, the default."""
    return Decimal(1 + id * 37 % 100) / 100


def answer(bandit: Any, id: int, choice: Any, reward: float) -> None:
    if isinstance(bandit, qa.ContextualBandit):
        bandit.feedback(id, reward=reward)
    else:
        rewards, costs = dict.fromkeys(choice, reward), dict.fromkeys(choice, float(cost_of(id)))
        bandit.feedback(id, rewards=rewards, costs=costs)


def play(bandit: Any, worker: int, first: int, note: Callable[..., object]) -> None:
    contextual = isinstance(bandit, qa.ContextualBandit)
    by_person = bandit.settings.returning == "same"
    for turn in (
        range(first, ROUNDS_A_WORKER) if contextual or by_person else itertools.count(first)
    ):
        asked = {"person" if by_person else "key": f"{worker}/{turn}"}
        asked |= {"context": [0.6, 0.8]} if contextual else {}
        while True:
            try:
                id, choice = bandit.decide(**asked)[:2]
                break
            except qa.BudgetReserved:
                time.sleep(0.005)
            except qa.BudgetExhausted:
                return
        note("decided", worker, turn, id, choice)
        with suppress(Conflict):  # past its deadline
            answer(bandit, id, choice, 1.0)
            note("acknowledged", id, choice)
        if by_person:
            for change, amount in (("book_cost", LATE_COST), ("refund", REFUND)):
                note("trying", change)
                getattr(bandit, change)(float(amount))
                note("changed", change)
            bandit.lower_budget(19_999)
            bandit.reschedule(horizon=5000)
        status = status_of(bandit)
        learnt = [{**row, "pulls": None} for row in status.estimates]
        note("saw", status.progress["releases"], hashlib.sha256(repr(learnt).encode()).hexdigest())


class Campaign:
    """One store, its journal and its workers."""

    def __init__(self, store: Any, options: dict[str, Any], journal: Path) -> None:
        self.store, self.options, self.journal = store, options, journal
        self.counts: Counter[str] = Counter()
        self._checked: set[int] = set()
        journal.write_text("")

    def notes(self, kind: str) -> list[list[Any]]:
        lines = self.journal.read_text().split("\n")
        # A kill can cut a line short, so each note starts a line of its own and marks its end.
        notes = [json.loads(line[:-1]) for line in lines if line.endswith(";")]
        return [note[1:] for note in notes if note[0] == kind]

    def start(self, worker: int) -> int:
        last = max((note[1] for note in self.notes("decided") if note[0] == worker), default=0)
        if process := os.fork():
            return process
        try:
            file = os.open(self.journal, os.O_WRONLY | os.O_APPEND)
            bandit = open_bandit(self.store, self.options)
            play(
                bandit,
                worker,
                last,
                lambda *note: os.write(file, f"\n{json.dumps(note)};".encode()),
            )
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)

    def run(self, most_kills: int, chance: random.Random) -> Counter[str]:
        workers = {worker: self.start(worker) for worker in (0, 1)}
        while workers:
            worker = chance.choice(list(workers))
            if self.counts["kills"] < most_kills:
                self.wait_for_notes(chance.randrange(3000))
                # Mostly the one that is at work, rather than the one that waits for the lock.
                busy = [note[0] for note in self.notes("decided")[-1:] if note[0] in workers]
                worker = busy[0] if busy and chance.random() < 0.8 else worker
                time.sleep(chance.uniform(0, 0.01))
                os.kill(workers[worker], signal.SIGKILL)
            code = os.waitstatus_to_exitcode(os.waitpid(workers.pop(worker), 0)[1])
            self.counts["crashed"] += code > 0
            if code == -signal.SIGKILL:
                self.counts["kills"] += 1
                self.check_nothing_lost()
                workers[worker] = self.start(worker)
        self.check_nothing_lost()
        self.check_books()
        return self.counts

    def wait_for_notes(self, size: int) -> None:
        """Wait for the journal to grow, so that kills spread over a campaign at any speed."""
        size, give_up = size + self.journal.stat().st_size, time.monotonic() + 1
        while self.journal.stat().st_size < size and time.monotonic() < give_up:
            time.sleep(0.002)

    def check_nothing_lost(self) -> None:
        """Before a retry can mend it: other feedback for an acknowledged id must be refused."""
        acknowledged = dict(self.notes("acknowledged"))
        with open_bandit(self.store, self.options) as bandit, bandit.tracker:
            for id in acknowledged.keys() - self._checked:
                try:
                    answer(bandit, id, acknowledged[id], 0.0)
                    self.counts["lost"] += 1
                except qa.InvalidInput as refusal:
                    self.counts["lost"] += "different feedback" not in str(refusal)
        self._checked |= acknowledged.keys()

    def without_bookings(self, surplus: Decimal) -> Decimal:
        """Take off each booking that was acknowledged. One that a kill cut short may count too."""
        tried, done = (
            Counter(note[0] for note in self.notes(kind)) for kind in ("trying", "changed")
        )
        for change, amount in (("book_cost", LATE_COST), ("refund", -REFUND)):
            surplus -= amount * min(max(round(surplus / amount), done[change]), tried[change])
        return surplus

    def check_books(self) -> None:
        ids, seen = defaultdict(set), defaultdict(set)
        for worker, turn, *decision in self.notes("decided"):
            ids[worker, turn].add(repr(decision))
        for releases, learnt in self.notes("saw"):
            seen[releases].add(learnt)
        with open_bandit(self.store, self.options) as bandit:
            books = bandit.operator_view()
            if "dim" in self.options:
                surplus = bandit.tracker.engine.learner.seen - len(self._checked)
            else:
                surplus = Decimal(str(books.spent)) - 2 * sum(map(cost_of, self._checked))
                surplus = self.without_bookings(surplus)
            self.counts["overspent"] += (books.spent or 0) > (books.budget or 0)
            if "returning" in self.options:
                self.counts["lost"] += (books.budget, bandit.progress().horizon) != (19_999, 5000)
        choices = {id: choice for _, _, id, choice in self.notes("decided")}.values()
        for arm, cap in self.options.get("arm_caps", {}).items():
            self.counts["overspent"] += sum(arm in choice for choice in choices) > cap
        if daily := self.options.get("daily_budget"):
            self.counts["overspent"] += books.spent > daily
        decisions = sum(map(len, ids.values()))
        self.counts["lost"] += surplus < 0
        self.counts["doubled"] += surplus > 0 or not len(ids) == decisions == books.decisions
        self.counts["released twice"] += sum(len(each) > 1 for each in seen.values())
        self.counts.update(campaigns=1, answers=len(self._checked), releases=len(seen))


def kill_campaigns(new_store: Callable[[], Any], kills: int, *, each: int = 10) -> Counter[str]:
    """Run campaigns of each kind in turn until there have been `kills` kills."""
    for options in CAMPAIGNS:  # the workers inherit loaded kernels, so they start in milliseconds
        play(open_bandit(None, options), 0, 0, lambda *note: None)
    open_bandit(new_store(), {}).close()
    counts, chance = Counter[str](), random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        for options in itertools.cycle(CAMPAIGNS):
            if (left := kills - counts["kills"]) <= 0 or counts["crashed"]:
                return counts
            campaign = Campaign(new_store(), options, Path(folder, "journal"))
            counts.update(campaign.run(min(left, each), chance))
    raise AssertionError("unreachable")


def main() -> None:
    kills = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    columns = ("kills", "campaigns", "answers", "releases", *FAULTS, "crashed")
    with databases() as makers:
        results = ((name, kill_campaigns(new_store, kills)) for name, new_store in makers.items())
        print_table(
            ("Store", *columns),
            ((name, *(counts[column] for column in columns)) for name, counts in results),
        )


if __name__ == "__main__":
    main()
