"""Playing one campaign day by day, with a record of all that truly happened."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import quietarm as qa
from benchmarks.figures.worlds import DAY, DAYS, PRICES, START, Setting
from quietarm._random import new_stream
from quietarm.live.results import Readout
from quietarm.live.status import Status, status_of
from quietarm.live.tickets import HELD_OUT_UNCOVERED, UNCOVERED, is_held_out
from quietarm.money.funds import UNLEARNT
from quietarm.privacy.seeded import SeededNoise


@dataclass(frozen=True)
class Truth:
    """A row for each decision at one site, in order."""

    ids: np.ndarray
    given: np.ndarray  # (decisions, arms): flags
    expected: np.ndarray  # (decisions, arms): the reward to expect under each
    expected_costs: np.ndarray  # (decisions, arms)
    costs: np.ndarray  # what it did cost
    held: np.ndarray
    counted: np.ndarray  # whether the readout counts this visit
    chosen: np.ndarray  # whether the policy chose for it
    learnt: np.ndarray  # and whether it learns from it
    clipped: np.ndarray  # how many of its rewards were above the range
    people: np.ndarray
    rewards: np.ndarray  # (decisions, 2): what it did earn, and would have under the control


@dataclass(frozen=True)
class Sight:
    """What a site showed at one moment, and the truth then."""

    setting: Setting
    readout: Readout
    status: Status
    books: Any
    truth: Truth
    bookings: list[tuple[int, float]]  # late costs less refunds, with the decisions closed by then
    exact: Readout | None = None  # the operator's, where there are metrics
    sites: tuple["Sight", ...] = ()  # and then, at the end, those of all sites


class Site:
    """One bandit, and the people who come to it."""

    def __init__(self, bandit: Any, setting: Setting, number: int) -> None:
        self.bandit, self.setting, self.number = bandit, setting, number
        self.days: list[Truth] = []
        self.silent: list[tuple[Any, ...]] = []
        self.bookings: list[tuple[int, float]] = []
        self.prices = np.array([PRICES[arm] for arm in setting.arms], float)
        self._regulars = setting.people(2 * setting.daily)
        self._visits = np.zeros(2 * setting.daily)
        self._loyalty = setting.random.normal(0, 1.2, 2 * setting.daily)

    def warm_start(self) -> None:
        """Give it a trial from a time when rates were higher, and the last arm was the best."""
        setting, count = self.setting, 3000
        (features, scores), random = setting.people(count), setting.random
        arms = random.integers(len(setting.arms), size=count)
        offsets = 0.5 + 0.5 * setting.sign * (arms == len(setting.arms) - 1)
        bought = random.random(count) < setting.chances(scores, offsets)[np.arange(count), arms]
        rows = {"arms": np.array(setting.arms)[arms].tolist(), "rewards": 1.0 * bought}
        if "cost_range" in setting.options:
            rows["costs"] = self.prices[arms] * (bought | setting.paid_when_made)
        self.bandit.warm_start(
            **rows | ({} if setting.kind == "budgeted" else {"contexts": features})
        )

    def decide(self, day: int) -> tuple[Any, ...]:
        """Decide for a day's people, and give their ids, their rewards and their costs."""
        setting, bandit, count = self.setting, self.bandit, self.setting.daily
        random, offsets, named = setting.random, setting.base[self.number, day], {}
        (features, scores), who = setting.people(count), np.zeros(count, int)
        if setting.world.returning:
            who = random.choice(2 * count, count, replace=False)
            features = {name: column[who] for name, column in self._regulars[0].items()}
            scores, offsets = self._regulars[1][who], offsets + self._loyalty[who]
            offsets, named = offsets - setting.fatigue * self._visits[who], {"people": who.tolist()}
            self._visits[who] += 1
        if setting.options.get("predictions"):  # which know nothing of the day or the site
            named["predicted"] = setting.chances(scores, 0.0)
        if setting.kind == "budgeted":
            made = bandit.decide_many(count, **named)
        else:
            made = bandit.decide_many(contexts=features, **named)
        with bandit.tracker.reading as tracker:  # only a ticket says why someone got the control
            tickets, written = bandit._chooser.tickets, tracker.tickets(made.ids)
            roles, places = tickets.roles(tickets.table(written)), tickets.places_of_many(written)
        chances, rows = setting.chances(scores, offsets), np.arange(count)[:, None]
        luck, filled = random.random(places.shape), places >= 0  # A person's cap may leave a gap.
        bought, anyway = (
            filled & (luck < chances[rows, places]),
            luck < chances[:, self.prices == 0],
        )
        amounts = random.lognormal(3.3, 1.0, (count, 1)) if setting.world.amounts else 1.0
        always = setting.paid_when_made
        costs = self.prices[places] * (bought | always) * filled
        given = (places[..., None] == np.arange(len(self.prices))).any(axis=1)
        expected = chances * np.minimum(amounts, setting.top)
        counted = (roles != UNCOVERED) & (roles != HELD_OUT_UNCOVERED)
        flags = (
            is_held_out(roles),
            counted,
            roles >= 0,
            (roles >= 0) & (roles.astype(int) & UNLEARNT == 0),
        )
        clipped = (bought * amounts > setting.top).sum(axis=1)
        earned = np.column_stack([bought.sum(axis=1), anyway.sum(axis=1)])
        paid = self.prices * np.maximum(chances, always), costs.sum(axis=1)
        self.days.append(Truth(made.ids, given, expected, *paid, *flags, clipped, who, earned))
        return made.ids, *np.where(filled, [bought * amounts, costs], np.nan)

    def answer(self, ids: np.ndarray, rewards: np.ndarray, costs: np.ndarray) -> None:
        """Report on some decisions."""
        columns = slice(None) if self.setting.sets else 0
        paid = costs[:, columns] if "cost_range" in self.setting.options else None
        again = {"again": rewards.clip(max=self.setting.top).sum(axis=1)}
        metrics = again if self.setting.world.metrics else None
        self.bandit.feedback_many(ids, rewards[:, columns], paid, metrics=metrics)

    def answer_in_turn(self, outcomes: tuple[Any, ...]) -> None:
        """Report a day, or where buyers answer first, its buyers. The rest are left `silent`."""
        first = (outcomes[1] > 0).any(axis=1) | (not self.setting.world.buyers_first)
        self.answer(*(column[first] for column in outcomes))
        self.silent.append(tuple(column[~first] for column in outcomes))

    def report_silence(self, lag: int) -> None:
        """Report those who have been silent for this many days."""
        while len(self.silent) > lag:
            if len((rest := self.silent.pop(0))[0]):
                self.answer(*rest)

    def book(self) -> None:
        """Enter a late cost, or a refund."""
        progress, spent = self.bandit.progress(), self.bandit.operator_view().spent
        amount = round(spent * self.setting.pick(0.15, 0.05, -0.05))
        if amount:
            (self.bandit.book_cost if amount > 0 else self.bandit.refund)(abs(amount))
            self.bookings.append((progress.decisions - progress.open, amount))

    def sight(self) -> Sight:
        """All that it shows now."""
        bandit, columns = self.bandit, zip(*(vars(day).values() for day in self.days), strict=True)
        shown = bandit.readout(), status_of(bandit), bandit.operator_view()
        exact = bandit.operator_readout() if self.setting.world.metrics else None
        return Sight(
            self.setting, *shown, Truth(*map(np.concatenate, columns)), [*self.bookings], exact
        )


def start(setting: Setting, seed: int, clock: Any) -> list[Any]:
    """The campaign's bandits, with seeded noise."""
    given = setting.options | {"seed": seed, "clock": clock}
    given["_noise"] = SeededNoise(new_stream(seed, 2))
    if setting.kind == "federation":
        return list(qa.Federation(setting.sites, **given).sites)
    return [(qa.BudgetedBandit if setting.kind == "budgeted" else qa.ContextualBandit)(**given)]


def sights(setting: Setting, seed: int) -> Iterator[Sight]:
    """One site's figures at a random moment on the way, and when the campaign is over."""
    now = [START]
    bandits = start(setting, seed, lambda: now[0])
    sites = [Site(bandit, setting, number) for number, bandit in enumerate(bandits)]
    watched = setting.pick(*sites)
    moment = setting.random.integers(setting.first_days[watched.number] + 2, DAYS + 1)
    step = setting.pick("decided", "answered", "closed")
    for site in sites if setting.world.past_rows else ():
        site.warm_start()
    for day in range(DAYS):
        for site in sites:
            if day < setting.first_days[site.number]:
                continue
            looking, outcomes = site is watched and day == moment, site.decide(day)
            yield from [site.sight()] if looking and step == "decided" else ()
            site.answer_in_turn(outcomes)
            yield from [site.sight()] if looking and step == "answered" else ()
            site.report_silence(setting.lag)
            if setting.world.late_costs:
                site.book()
            yield from [site.sight()] if looking and step == "closed" else ()
        now[0] += DAY
    for site in sites:
        site.bandit.finish()
    yield from [watched.sight()] if moment == DAYS else ()
    now[0] += 3 * DAY
    for site in sites:
        site.report_silence(0)
        site.bandit.progress()  # which lets the deadlines pass
    every = tuple(site.sight() for site in sites if setting.world.metrics and len(sites) > 1)
    yield replace(watched.sight(), sites=every)
