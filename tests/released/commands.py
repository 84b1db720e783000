"""A small run of each command that takes --json, in a folder that `write_inputs` fills."""

import numpy as np

import quietarm as qa

_FILES = {
    "budgeted.toml": """
job = "budgeted"
budget = 20_000
runs = 3
privacy = { epsilon = 1.0 }
data = { path = "calls.csv" }
[problem]
kind = "table"
arm = "channel"
reward = "bought"
cost = "minutes"
reward_range = [0, 1]
cost_range = [0, 4]
""",
    "contextual.toml": """
job = "contextual"
runs = 3
privacy = { epsilon = 1.0 }
problem = { kind = "sphere", sites = 3, horizon = 300, dim = 2, actions = 3 }
federation = { aggregation = "secure" }
""",
    "offers.toml": """
job = "contextual"
runs = 2
privacy = { epsilon = 1.0 }
budget = 2000
horizon = 1500
cost_per_reward = { call = 5 }
control = "mail"
holdout = 0.2
data = { path = "calls.csv" }
[problem]
kind = "table"
arm = "channel"
reward = "bought"
features = { minutes = [0, 4] }
""",
    "plan.toml": """
name = "Trial"
privacy = { epsilon = 1.0 }
model = { arms = ["call", "letter"], features = { age = [18, 90] } }
schedule = { start = 2030-01-01T00:00:00Z, end = 2030-04-01T00:00:00Z }
coordinator = { keys = "hub.pub", address = "127.0.0.1:8443" }
members = [{ keys = "oslo.pub" }, { keys = "bonn.pub" }]
""",
}
_FILES["capped.toml"] = "arm_caps = { call = 2000 }" + _FILES["budgeted.toml"]
_LOG = "evaluate calls.csv --action channel --reward bought --propensity 0.5"
# Each is a list of commands, of which the last prints the JSON.
QUICK = {
    "simulate budgeted": ["simulate budgeted.toml --workers 1"],
    "simulate contextual": ["simulate contextual.toml --workers 1"],
    "plan budgeted": ["plan budgeted.toml --workers 1 --keep 0.8"],
    "plan contextual": ["plan contextual.toml --workers 1 --keep 0.5"],
    "simulate capped": ["simulate capped.toml --workers 1"],
    "simulate offers": ["simulate offers.toml --workers 1"],
    "readout budgeted": ["readout budgeted.db --finish"],
    "readout contextual": ["readout contextual.db --finish"],
    "erase": ["erase contextual.db ann"],
    "init": ["init calls.csv"],
    "evaluate": [_LOG],
    "evaluate privately": [f"{_LOG} --epsilon 1 --actions 2 --reward-range 0 1 --max-weight 2"],
    "status budgeted": ["status budgeted.db --operator"],
    "status contextual": ["status contextual.db --operator"],
    "sensing": ["sensing calls.csv --column minutes --epsilon 1 --repeats 20"],
    "audit links": [
        "audit sample-log sample",
        "audit links sample/messages.csv --links sample/links.csv",
    ],
    "federation manifest": [
        *(f"federation keys {name}" for name in ("oslo", "bonn", "hub")),
        "federation manifest plan.toml",
    ],
}
# Too slow to run twice. The test of each command calls `lost_keys`.
SLOW = {
    "audit privacy": ["audit privacy --quick"],
    "demo": ["demo"],
    "federation demo": ["federation demo --syncs 2"],
    "reproduce": ["reproduce --quick --runs 2 --workers 1"],
}


def write_inputs(folder):
    for name, text in _FILES.items():
        (folder / name).write_text(text)
    random = np.random.default_rng(0)
    rows = [
        f"{('mail', 'call')[i % 2]},{int(random.random() < 0.2 + 0.4 * (i % 2))},"
        f"{random.uniform(1, 4):.2f}"
        for i in range(400)
    ]
    (folder / "calls.csv").write_text("\n".join(["channel,bought,minutes", *rows]) + "\n")
    ranges = {"reward_range": (0, 1), "cost_range": (0, 1)}
    arms, privacy = ["a", "b"], qa.Privacy(1.0)
    qa.BudgetedBandit(
        qa.Uniform(arms), budget=1e5, privacy=privacy, store=folder / "budgeted.db", **ranges
    ).close()
    qa.ContextualBandit(dim=1, arms=arms, privacy=privacy, store=folder / "contextual.db").close()
