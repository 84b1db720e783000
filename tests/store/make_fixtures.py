"""Writes the stores that every later release must open: python -m tests.store.make_fixtures

Run it once for each new schema version, or new layout of an engine's arrays, with a new NAME as its
argument. Never write over the stores of a released version.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import quietarm as qa
from quietarm.live.status import status_of
from tests.store.toy import Clock, budgeted, contextual

FOLDER = Path(__file__).with_name("fixtures")
CONTEXT = {"age": 30, "device": "phone"}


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


def make(kind, store):
    """A campaign that was changed on its way, with decisions closed, held and waiting."""
    clock = Clock()
    with {"budgeted": budgeted, "contextual": contextual}[kind](
        store=store, deadline=60, log=True, clock=clock
    ) as bandit:
        with bandit.tracker:
            for _ in range(400):
                answer(bandit, ask(bandit))
        clock.now += 60
        if kind == "budgeted":
            bandit.top_up(500)
            wider = qa.Uniform(["a", "b", 7, "new"], size=2)
            bandit.add_arms(wider, reward_range=(0, 1), cost_range=(0, 1))
        else:
            bandit.add_arms(["new"])
        bandit.pause(7)
        answer(bandit, ask(bandit, key="held", person="ann"))
        waiting = ask(bandit, key="waiting")
        status = status_of(bandit, operator=True).as_dict()
    return {"kind": kind, "time": clock.now, "waiting": waiting, "status": status}


def main(name="v1"):
    for kind in ("budgeted", "contextual"):
        with tempfile.TemporaryDirectory() as folder:
            facts = make(kind, store := Path(folder, "store.db"))
            (FOLDER / f"{name}-{kind}.db.gz").write_bytes(
                gzip.compress(store.read_bytes(), mtime=0)
            )
        (FOLDER / f"{name}-{kind}.json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
