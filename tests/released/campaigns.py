"""The campaigns whose stores are recorded. Only the released interface is used to make them."""

import json

import quietarm as qa
from quietarm.live.status import status_of

CONTEXT = {"age": 30, "device": "phone"}
_RANGES = {"reward_range": (0, 1), "cost_range": (0, 1)}
_BUDGETED = {"budget": 100_000, "privacy": qa.Privacy(5.0), **_RANGES}
_CONTEXTUAL = {
    "features": {"age": (18, 90), "device": ["phone", "desktop"]},
    "arms": ["x", 7],
    "privacy": qa.Privacy(5.0),
}
_HELD = {"deadline": 60, "log": True}
_PUBLISHED = {"horizon": 2000, "allow_leaks": True}

# Those that end in "changed" get a warm start, added arms, a pause and, with a budget, a top-up.
CAMPAIGNS = {
    "budgeted": _BUDGETED,
    "budgeted-changed": _BUDGETED | _HELD,
    "budgeted-paced": _BUDGETED | {"horizon": 2000, "budget": 1000, "stop": "exact"},
    "budgeted-local": _BUDGETED | {"privacy": qa.LocalPrivacy(2.0)},
    "budgeted-opbm": _BUDGETED | {"policy": "opbm"},
    "budgeted-exact": _BUDGETED | {"privacy": None},
    "contextual": _CONTEXTUAL,
    "contextual-changed": _CONTEXTUAL | _HELD,
    "contextual-horizon": _CONTEXTUAL | {"horizon": 2000, "options": {"uniform": 0.1}},
    "contextual-exact": _CONTEXTUAL | {"privacy": None},
    "contextual-feducb": _CONTEXTUAL | _PUBLISHED | {"policy": "feducb"},
    "contextual-zhou-chowdhury": _CONTEXTUAL | _PUBLISHED | {"policy": "zhou-chowdhury"},
    "contextual-linucb": _CONTEXTUAL | {"policy": "linucb", "privacy": None},
}
ON_POSTGRES = ["budgeted", "budgeted-changed", "contextual", "contextual-changed"]
NOW = 1060.0


def open_campaign(name, store, clock):
    """The same call makes a store and opens it again."""
    if name.startswith("contextual"):
        return qa.ContextualBandit(**CAMPAIGNS[name], store=store, clock=clock)
    constraint = qa.Uniform(["a", "b", 7], size=2)
    return qa.BudgetedBandit(constraint, **CAMPAIGNS[name], store=store, clock=clock)


def ask(bandit, **more):
    if isinstance(bandit, qa.ContextualBandit):
        return bandit.decide(context=CONTEXT, **more)
    return bandit.decide(**more)


def answer(bandit, decision):
    if isinstance(bandit, qa.ContextualBandit):
        bandit.feedback(decision.id, reward=decision.id % 2)
    else:
        values = dict.fromkeys(decision.arms, 0.1)
        bandit.feedback(decision.id, rewards=values, costs=values)


def play(bandit, count):
    """Decide and answer for `count` people, in batches of 20."""
    for _ in range(count // 20):
        if isinstance(bandit, qa.ContextualBandit):
            ids = bandit.decide_many(contexts=[CONTEXT] * 20).ids
            bandit.feedback_many(ids, ids % 2)
        else:
            made = bandit.decide_many(20)
            values = [dict.fromkeys(each.arms, 0.1) for each in made]
            bandit.feedback_many([each.id for each in made], rewards=values, costs=values)


def chances(bandit):
    """A contextual policy's probabilities, which its releases and its stored seed fix."""
    people = [{"age": age, "device": "desktop"} for age in (20, 50, 80)]
    return bandit.probabilities(contexts=people).tolist()


def facts_of(bandit):
    facts = {"status": status_of(bandit, operator=True).as_dict()}
    if isinstance(bandit, qa.ContextualBandit):
        facts |= {"policy": bandit.policy, "chances": chances(bandit)}
    return json.loads(json.dumps(facts))


def run_campaign(name, store):
    """Leave a store with decisions closed, answered and waiting. Gives what is true of it."""
    now = [NOW - 60]
    with open_campaign(name, store, lambda: now[0]) as bandit:
        changed, contextual = name.endswith("changed"), name.startswith("contextual")
        if changed:
            past = {"contexts": [CONTEXT] * 30} if contextual else {"costs": [0.5] * 30}
            bandit.warm_start(arms=[7] * 30, rewards=[1.0] * 30, **past)
        play(bandit, 400)
        now[0] = NOW
        if changed:
            if contextual:
                bandit.add_arms(["new"])
            else:
                bandit.top_up(500)
                bandit.add_arms(qa.Uniform(["a", "b", 7, "new"], size=2), **_RANGES)
            bandit.pause(7)
        answer(bandit, ask(bandit, key="held", person="ann"))
        waiting = ask(bandit, key="waiting")
        return {"waiting": waiting, **facts_of(bandit)}
