"""Recorded campaigns with the options that came in 0.2.0, made through the released interface only.

Each is left with decisions closed, open, and answered but held until their deadline.
"""

import json
from dataclasses import asdict
from datetime import UTC, datetime

import polars as pl

import quietarm as qa
from tests.released.campaigns import status_of

START = datetime(2030, 1, 7, 10, tzinfo=UTC).timestamp()
DEADLINE, DAY = 3600, 86_400
NOW = START + DAY
ARMS = ["none", "five", 10]
GROUPS = {"banner": ["none", "five"], "basket": ["plain", 10]}
FEATURES = {"age": (18, 90), "device": ["phone", "desktop"]}

_USUAL = {"privacy": qa.Privacy(5.0, visits=2), "deadline": DEADLINE, "log": True}
_MONEY = {"budget": 100_000, "control": "none"}
_PRICED = _MONEY | {"cost_per_reward": {"five": 5, 10: 10}}
_RANGED = _MONEY | {"cost_range": {"none": (0, 0), "five": (0, 5), 10: (0, 10)}}
_HOLDOUT = {"holdout": 0.25, "horizon": 3000}
_SETS = {"control": ["none", "plain"]}
_CALENDAR = {
    "ends": "2030-02-01",
    "timezone": "Europe/Oslo",
    "daily_budget": 20_000,
    "reserve": "expected",
    "expected_cost": {"five": 3, 10: 6},
}
_CAPPED = {"arm_caps": {"five": 2000, 10: 150}, "returning": "same"}
_FOR_BOTH = {
    "priced": _PRICED | _HOLDOUT,
    "ranged": _RANGED | _HOLDOUT | {"half_life": 500},
    "sets": _PRICED | _SETS | _HOLDOUT,
    "calendar": _PRICED | _CALENDAR | _CAPPED | {"holdout": 0.25},
    "daily": _PRICED | {"daily_budget": 1500, "horizon": 3000},
    "restarted": _PRICED | {"budget": 3000, "horizon": 3000},
    "warm": _RANGED | _HOLDOUT,
    "exact": _RANGED | _HOLDOUT | _CAPPED | {"privacy": None},
    "exact-sets": _PRICED | _SETS | _HOLDOUT | {"privacy": None},
}
CAMPAIGNS = {
    f"{kind}-{name}": _USUAL | options
    for kind in ("budgeted", "contextual")
    for name, options in _FOR_BOTH.items()
} | {
    "contextual-predictions": _USUAL | _PRICED | {"predictions": True},
    "contextual-free": _USUAL | _HOLDOUT | _CAPPED | {"control": "none"},
    "contextual-free-sets": _USUAL,
    "contextual-overlap": _USUAL | _HOLDOUT | {"control": "none"},
}
ON_POSTGRES = ["budgeted-calendar", "budgeted-sets", "contextual-calendar", "contextual-ranged"]


class Campaign:
    """The same calls for every kind of bandit, with people and outcomes that are fixed."""

    def __init__(self, name, store, now):
        self.name, self.now, self.options = name, now, CAMPAIGNS[name]
        self.contextual, sets = name.startswith("contextual"), name.endswith("sets")
        self.single = self.contextual and not sets
        given = self.options | {"store": store, "clock": lambda: self.now}
        constraint = qa.Partition(GROUPS) if sets else qa.Uniform(ARMS, size=1)
        if self.contextual:
            arms = {"constraint": constraint} if sets else {"arms": ARMS}
            self.bandit = qa.ContextualBandit(features=FEATURES, **arms, **given)
        else:
            self.bandit = qa.BudgetedBandit(constraint, reward_range=(0, 1), **given)

    def people(self, count):
        """The arguments that describe `count` people to a contextual bandit."""
        contexts = [
            {"age": 20 + 7 * (i % 10), "device": FEATURES["device"][i % 2]} for i in range(count)
        ]
        guided = {"predicted": [[0.3, 0.5, 0.6]] * count} if "predictions" in self.options else {}
        return {"contexts": contexts, **guided}

    def ask(self, **more):
        """One decision, as [id, arms, whether it is held out]."""
        if self.contextual:
            more |= {name.rstrip("s"): rows[0] for name, rows in self.people(1).items()}
        made = self.bandit.decide(**more)
        return [made.id, [made.arm] if self.single else list(made.arms), made.holdout]

    def ask_many(self, count, **more):
        if not self.contextual:
            made = self.bandit.decide_many(count, **more)
            return [[each.id, list(each.arms), each.holdout] for each in made]
        made = self.bandit.decide_many(**self.people(count), **more)
        arms = [[each] if self.single else list(each) for each in made.arms.tolist()]
        return list(map(list, zip(made.ids.tolist(), arms, made.holdout.tolist(), strict=True)))

    def outcome(self, decision):
        """Rewards and costs by arm. An offer doubles the rate, and costs its price on a sale."""
        id, arms, _ = decision
        prices = {arm: {"five": 5, 10: 10}.get(arm, 0) for arm in arms}
        rewards = {arm: float(id % 10 < (6 if prices[arm] else 3)) for arm in arms}
        return rewards, {arm: prices[arm] * rewards[arm] for arm in arms}

    def _reported(self, decision):
        values = self.outcome(decision)[: 1 + ("cost_range" in self.options)]
        return [sum(each.values()) for each in values] if self.single else values

    def answer(self, decision):
        names = ("reward", "cost") if self.single else ("rewards", "costs")
        self.bandit.feedback(
            decision[0], **dict(zip(names, self._reported(decision), strict=False))
        )

    def answer_many(self, decisions):
        columns = map(list, zip(*map(self._reported, decisions), strict=True))
        named = dict(zip(("rewards", "costs"), columns, strict=False))
        self.bandit.feedback_many([each[0] for each in decisions], **named)

    def play(self, batches):
        """Decide and answer for 40 people a deadline. Gives the decisions."""
        made = []
        for _ in range(batches):
            self.answer_many(batch := self.ask_many(40))
            self.now += DEADLINE
            made += batch
        return made

    def keyed(self):
        """The calls that are made under keys, which give the same when they are made again."""
        return {
            "answered": [self.ask(key="answered", person="ann")],
            "open": [self.ask(key="open", person="bob", allowed=["five", *self._beside("plain")])],
            "batch": self.ask_many(
                24, key="batch", people=[None, 7, *map("p{}".format, range(22))]
            ),
        }

    def _beside(self, arm):
        return [arm] if self.name.endswith("sets") else []

    def facts(self):
        bandit = self.bandit
        facts = {"status": status_of(bandit, operator=True).as_dict(), "policy": bandit.policy}
        if self.contextual:
            facts["chances"] = bandit.probabilities(**self.people(3)).tolist()
            facts["held"] = {
                name: asdict(bandit.held_about(name)) for name in ("ann", "bob", "eve")
            }
        if "holdout" in self.options:
            readout = bandit.readout()
            facts["holdout"] = {"people": readout.held_out, "lift": readout.lift.value}
        return json.loads(json.dumps(facts))

    def close_all(self, decisions):
        """Answer half of what is open, and let the rest expire. Gives what noise cannot change."""
        self.answer_many(decisions["open"] + decisions["batch"][:18])
        self.now += DEADLINE
        self.bandit.top_up(1) if "budget" in self.options else self.bandit.resume("five")
        facts, latest = self.facts(), pl.col("id") >= decisions["answered"][0][0] - 3
        closed = {
            "books": {name: facts["status"]["operator"][name] for name in ("settled", "spent")},
            "log": self.bandit.operator_log().filter(latest).sort("id").fill_nan(None).to_dicts(),
        }
        if not self.options["privacy"]:
            closed["estimates"] = facts["status"]["estimates"]
        return json.loads(json.dumps(closed, default=str))


def run_campaign(name, store):
    """Leave a store in mid-campaign. Gives its keyed decisions, and what is true of it."""
    campaign = Campaign(name, store, START)
    with campaign.bandit as bandit:
        if name.endswith(("warm", "overlap")):
            past = campaign.people(30) if campaign.contextual else {}
            past |= {"overlap": True} if name.endswith("overlap") else {"costs": [5.0] * 30}
            bandit.warm_start(arms=["five"] * 30, rewards=[1.0] * 30, **past)
        campaign.answer(campaign.ask(person="eve"))
        campaign.play(10)
        if name.endswith("restarted"):
            bandit.book_cost(3000)
            campaign.play(1)
            assert bandit.progress().stopped
            bandit.top_up(50_000)
            campaign.play(1)
        if name.endswith(("calendar", "ranged")):
            bandit.book_cost(35)
            bandit.refund(10)
            bandit.lower_budget(to=90_000)
            bandit.reschedule(
                **{"ends": "2030-02-10"} if "ends" in campaign.options else {"horizon": 4000}
            )
        campaign.now = NOW
        if campaign.contextual:
            campaign.ask(person="eve")
            bandit.erase("eve")
        decisions = campaign.keyed()
        campaign.answer_many(decisions["answered"] + decisions["batch"][:12])
        return {"decisions": decisions, "facts": campaign.facts()}


def close_campaign(name, store, decisions):
    """What the release itself makes of the decisions that `run_campaign` left open."""
    campaign = Campaign(name, store, NOW)
    with campaign.bandit:
        return campaign.close_all(decisions)
