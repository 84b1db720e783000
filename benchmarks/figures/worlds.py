"""The kinds of world, and a campaign's people and options drawn at random within one.

A new option of the bandits joins in `draw_options`, and a new kind of world in `WORLDS`.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import networkx as nx
import numpy as np
from scipy.special import expit, logit

import quietarm as qa

START, DAY, DAYS = 1.8e9, 86_400, 8
OFFERS, CHANNELS = ["none", "small", "large", "gift"], ["silent", "letter"]
PRICES = {"none": 0, "small": 1, "large": 2, "gift": 3, "silent": 0, "letter": 1}


@dataclass(frozen=True)
class World:
    """What is awkward about a kind of world."""

    drifts: bool = False
    late_sites: bool = False
    buyers_first: bool = False
    returning: bool = False
    amounts: bool = False
    past_rows: bool = False
    late_costs: bool = False
    metrics: bool = False  # in one of the other worlds


WORLDS = {
    "Steady": World(),
    "The base rate drifts": World(drifts=True),
    "Sites start late": World(late_sites=True),
    "Buyers answer first": World(buyers_first=True),
    "People come back": World(returning=True),
    "Skewed amounts": World(amounts=True),
    "Stale past rows": World(past_rows=True),
    "Late costs and refunds": World(late_costs=True),
    "Metrics, in any of these": World(metrics=True),
}


class Setting:
    """One campaign's world and options. In half of them all arms are the same."""

    def __init__(self, world: World, random: np.random.Generator) -> None:
        self.random = random
        if world.metrics:
            world = replace(self.pick(*(x for x in WORLDS.values() if not x.metrics)), metrics=True)
        self.world = world
        kinds = ["budgeted"] * 4 + ["contextual"] * 3 + ["federation"]
        self.kind = "federation" if world.late_sites else self.pick(*kinds)
        self.sites = 3 if self.kind == "federation" else 1
        self.daily = self.pick(500, 800, 1200) if self.sites == 1 else self.pick(400, 600)
        self.sets = self.chance(0.15)
        self.arms = OFFERS[: self.pick(2, 3, 3, 4)] + CHANNELS * self.sets
        self.equal, self.minimize = self.chance(0.5), self.chance(0.15)
        self.sign, self.top = -1 if self.minimize else 1, 200.0 if world.amounts else 1.0
        self.rate = self.pick(0.04, 0.1, 0.3)
        free = np.array([not PRICES[arm] for arm in self.arms])
        self.effects = self.sign * random.uniform(0.1, 0.9, len(free)) * ~free * (not self.equal)
        personal = self.kind != "budgeted" and not self.equal and self.chance(0.4)
        self.slopes = self.pick(0.0, 0.4, 0.8) + personal * random.normal(0, 0.6, len(free))
        self.feature = self.pick("even", "skewed", "category")
        self.base = np.zeros((self.sites, DAYS))
        if world.drifts:
            days, size = np.arange(DAYS) / (DAYS - 1), self.pick(-1.0, 0.6, 1.2)
            self.base += size * self.pick(days, days > random.uniform(0.2, 0.8), np.sin(5 * days))
        self.first_days = [0] * self.sites
        if world.late_sites:
            self.base += random.permutation([0.0, 0.9, 1.2])[:, None]
            self.first_days = random.permutation([0, 2, 3]).tolist()
        self.lag = self.pick(0, 1, 2)  # the days until silence is reported, or the deadline
        self.fatigue = self.pick(0.0, 0.1) if world.returning else 0.0  # in log odds, each visit
        self.paid_when_made = False
        self.options = draw_options(self)

    def pick(self, *choices: Any) -> Any:
        """One of these."""
        return choices[self.random.integers(len(choices))]

    def chance(self, share: float) -> bool:
        """True in this share of campaigns."""
        return bool(self.random.random() < share)

    def people(self, count: int) -> tuple[dict[str, Any], np.ndarray]:
        """Some people's features, and the standard score by which the first of them matters."""
        random, noise = self.random, {"z": self.random.random(count)}
        if self.feature == "category":
            places = random.choice(3, count, p=[0.5, 0.3, 0.2])
            return {"x": np.array(["a", "b", "c"])[places]}, np.array([-0.8, 0.2, 1.7])[places]
        if self.feature == "even":
            x = random.random(count)
            return {"x": x} | noise, (x - 0.5) * 12**0.5
        x = random.beta(1, 4, count)
        return {"x": x} | noise, (x - 0.2) / 0.163

    def chances(self, scores: np.ndarray, offsets: np.ndarray | float) -> np.ndarray:
        """Each person's chance of buying under each arm."""
        own = logit(self.rate) + np.reshape(offsets, (-1, 1))
        return expit(own + self.effects + scores[:, None] * self.slopes)


def draw_options(setting: Setting) -> dict[str, Any]:
    """The keywords of a bandit or a federation."""
    pick, chance, world, arms = setting.pick, setting.chance, setting.world, setting.arms
    people, visits = setting.daily * DAYS, pick(1, 1, 3) if world.returning else 1
    options: dict[str, Any] = {
        "privacy": pick(None, *(qa.Privacy(each, visits=visits) for each in (1, 1, 1, 2, 4))),
        "reward_range": (0, setting.top),
        "minimize": setting.minimize,
        "control": ["none", "silent"] if setting.sets else "none",
        "holdout": pick(0.1, 0.2, 0.3),
        "horizon": people if chance(0.75) else None,
        "half_life": people / 2 if chance(0.1) else None,
    }
    if setting.sets:
        options["constraint"] = qa.Partition({"offer": arms[:-2], "channel": arms[-2:]})
    else:
        options["arms"] = arms
    if not world.buyers_first and chance(0.4):
        options["deadline"] = (setting.lag + 0.5) * DAY
    if setting.kind != "budgeted":
        declared = {"x": (0, 1), "z": (0, 1)}
        options["features"] = {"x": ["a", "b", "c"]} if setting.feature == "category" else declared
    if setting.kind == "federation" and options["privacy"] and chance(0.3):
        options["aggregation"] = "secure"
    if setting.kind == "budgeted" or world.late_costs or chance(0.5):
        options |= _money(setting, people, late="deadline" in options)
        if chance(0.4):
            options["value_per_reward"] = pick(3, 12, 40) / (40 if world.amounts else 1)
        if "value_per_reward" in options and "reserve" not in options and chance(0.4):
            del options["stop"]
            options["budget"] = None
    if world.returning and chance(0.5):
        cost = {"cost": pick(8, 24)} if "budget" in options else {}
        options["per_person"] = cost | {"reward": pick(2, 4, 8)}
        if options.get("budget"):  # which must leave room for the stop's margin
            options["budget"] = max(options["budget"], 400 * cost["cost"])
    if world.metrics:  # The metric repeats the reward, so its truth is known. No rise is too much.
        most = setting.top * (1 + setting.sets)
        options["metrics"] = {"again": (0, most)}
        options["guardrails"] = pick(None, {"again": 0.9 * most})
        if caps := options.get("per_person"):
            caps["again"] = caps["reward"]
    return options | _rarer(setting, options, people)


def _rarer(setting: Setting, options: dict[str, Any], people: int) -> dict[str, Any]:
    """Options that about one campaign in seven has, where it can."""
    budget, features = options.get("budget"), setting.kind != "budgeted"
    possible = {
        "ends": budget and datetime.fromtimestamp(START + (DAYS + 1) * DAY, UTC),
        "daily_budget": budget and budget / 3,
        "arm_caps": {"small": people // 2},
        "hold": budget and features and "flat",
        "predictions": features and not (setting.world.past_rows or setting.world.amounts),
        "graph": setting.sites > 1 and "aggregation" not in options and nx.path_graph(3),
    }
    return {name: value for name, value in possible.items() if setting.chance(0.15) and value}


def _money(setting: Setting, people: int, *, late: bool) -> dict[str, Any]:
    """Offers are paid for when they are made, or when they are taken up."""
    prices, how = (
        {arm: PRICES[arm] for arm in setting.arms},
        setting.pick("made", "taken", "priced"),
    )
    typical = 1.0 if how == "made" else min(1.5 * setting.rate, 1.0)
    budget = max(people * typical * setting.pick(0.7, 1.5, 5), 1500)
    money: dict[str, Any] = {"budget": budget, "stop": setting.pick("private", "exact")}
    setting.paid_when_made = how == "made"
    if how == "priced" and not (setting.minimize or setting.world.amounts):
        money["cost_per_reward"] = prices
    else:
        money["cost_range"] = {arm: (x * (how == "made"), x) for arm, x in prices.items()}
    if late and how != "made" and setting.chance(0.5):
        guesses = {arm: price * min(3 * setting.rate, 1) for arm, price in prices.items()}
        money |= {"reserve": "expected", "expected_cost": guesses}
    return money
