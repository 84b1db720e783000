"""The README's campaign in memory, against Vowpal Wabbit on the same people.

Vowpal Wabbit's text is ready-made, so formatting it is not counted. quietarm's time covers a whole
campaign of 100,000 people, with every release and OpenDP's noise.
"""

import numpy as np
import vowpalwabbit

import quietarm as qa
from benchmarks.common import best_times, print_table

ARMS, PEOPLE, BATCH = ["none", "five", "ten"], 100_000, 1000
_RANDOM = np.random.default_rng(0)
DAYS, DEVICES = _RANDOM.integers(0, 181, BATCH), _RANDOM.choice(["phone", "desktop"], BATCH)
CONTEXTS = [
    {"days_since_order": days, "device": device}
    for days, device in zip(DAYS.tolist(), DEVICES.tolist(), strict=True)
]
# A coupon works on those who have lapsed.
SALES = _RANDOM.random((BATCH, 1)) < 0.04 + np.outer(DAYS / 180, [0, 0.05, 0.08])
BY_ARM = [dict(zip(ARMS, row, strict=True)) for row in SALES.astype(int).tolist()]


def campaign(**more: object) -> qa.ContextualBandit:
    """The README's own."""
    return qa.ContextualBandit(
        features={"days_since_order": (0, 180), "device": ["phone", "desktop"]},
        arms=ARMS,
        cost_per_reward={"five": 5, "ten": 10},
        budget=20_000,
        horizon=PEOPLE,
        control="none",
        holdout=0.1,
        privacy=qa.Privacy(epsilon=1.0),
        **more,
    )


def wabbit(pairs: int) -> None:
    model = vowpalwabbit.Workspace("--cb_explore_adf -q ua", quiet=True)
    actions = [f"|a {arm}" for arm in ARMS]
    shared = [f"shared |u days:{x['days_since_order'] / 180:.3f} {x['device']}" for x in CONTEXTS]
    for step in range(pairs):
        lines = [shared[step % BATCH], *actions]
        chances = model.predict(lines)
        arm = chances.index(max(chances))
        lines[1 + arm] = f"0:{-BY_ARM[step % BATCH][ARMS[arm]]}:{chances[arm]} {actions[arm]}"
        model.learn(lines)
    model.finish()


def single(pairs: int) -> None:
    bandit = campaign()
    for step in range(pairs):
        decision = bandit.decide(context=CONTEXTS[step % BATCH])
        bandit.feedback(decision.id, reward=BY_ARM[step % BATCH][decision.arm])


def named(pairs: int) -> None:
    bandit = campaign()
    for step in range(pairs):
        context = CONTEXTS[step % BATCH]
        decision = bandit.decide(context=context, key=f"order-{step}", person=f"customer-{step}")
        bandit.feedback(decision.id, reward=BY_ARM[step % BATCH][decision.arm])


def batched(pairs: int) -> None:
    bandit, contexts = campaign(), {"days_since_order": DAYS, "device": DEVICES}
    for _ in range(pairs // BATCH):
        made = bandit.decide_many(contexts=contexts)
        bought = np.where(made.arms == "ten", SALES[:, 2], SALES[:, 1])
        bandit.feedback_many(made.ids, np.where(made.arms == "none", SALES[:, 0], bought))


JOBS = {
    "Vowpal Wabbit `--cb_explore_adf -q ua`": (wabbit, 20_000),
    "quietarm, one at a time": (single, PEOPLE),
    "quietarm, with `key=` and `person=`": (named, PEOPLE),
    "quietarm, batches of 1,000": (batched, PEOPLE),
}


def main() -> None:
    jobs = {name: lambda job=job, pairs=pairs: job(pairs) for name, (job, pairs) in JOBS.items()}
    each = {name: taken / JOBS[name][1] for name, taken in best_times(jobs).items()}
    base = next(iter(each.values()))
    print_table(
        ["A decision and its feedback", "µs", "Times Vowpal Wabbit's speed"],
        ([name, f"{taken * 1e6:,.1f}", f"{base / taken:.2f}"] for name, taken in each.items()),
    )


if __name__ == "__main__":
    main()
