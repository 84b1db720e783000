"""Small seeded studies of every kind of spec and problem, and the figures that they gave.

`python -m tests.study.recorded [NAME ...]` records them again, after a change that is meant to move
them. It lists what moved, and refuses to lose a key or a table's column.
"""

import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import quietarm as qa
from tests.released.interface import keys_of
from tests.study.helpers import export

FILE = Path(__file__).with_suffix(".json")
_PROSE = ("answer", "warnings", "notes", "guarantee")
_SETTING = ("policy", "epsilon", "budget", "way", "sites", "on_graph", "federated")
FEATURES = {"x": (-1, 1), "noise": (-1, 1)}


def people():
    """A trial that also has every arm's reward, a label, sites, dates, costs and predictions."""
    table = export(lambda x: (0.3, 0.4 + 0.3 * x, 0.4 - 0.3 * x), rows=1200)
    x, row = pl.col("x"), pl.int_range(pl.len())
    return table.with_columns(
        a=pl.lit(0.3),
        b=0.4 + 0.3 * x,
        c=0.4 - 0.3 * x,
        best=pl.when(x > 0.3)
        .then(pl.lit("b"))
        .when(x < -0.3)
        .then(pl.lit("c"))
        .otherwise(pl.lit("a")),
        shop=(row % 5 // 2).cast(pl.String),
        day=pl.date(2025, 6, 1) + pl.duration(days=row // 60),
        minutes=(row % 4 + 1) * (pl.col("offer") != "a"),
        wage=np.exp(1 + pl.col("noise")),
    )


_TRIAL = {"kind": "table", "arm": "offer", "reward": "sold"}
_RATES = {"a": 0.1, "b": 0.5, "c": 0.3}
_BUDGETED = {"job": "budgeted", "budget": 3000, "horizon": 3000}
_CONTEXTUAL = {"job": "contextual", "features": FEATURES, "horizon": 500}
# A spec for each kind of problem. Those that have arms of the user's naming call them a, b and c.
KINDS = {
    "budgeted table": _BUDGETED | {"problem": _TRIAL | {"cost": {"a": 0, "b": 1, "c": 2}}},
    "dated table": _BUDGETED | {"problem": _TRIAL | {"cost": "minutes", "date": "day"}},
    "rates": _BUDGETED
    | {"problem": {"kind": "rates", "rates": _RATES, "cost": {"a": 0, "b": 2, "c": 1}}},
    "prices": _BUDGETED | {"problem": {"kind": "prices", "wage": "wage", "prices": [0, 2, 4]}},
    "network": _BUDGETED | {"problem": {"kind": "network"}},
    "chapter": _BUDGETED | {"problem": {"kind": "chapter", "arms": 4}},
    "trial": _CONTEXTUAL | {"problem": _TRIAL},
    "labels": _CONTEXTUAL | {"problem": {"kind": "table", "label": "best", "sites": 2}},
    "rewards": _CONTEXTUAL | {"problem": {"kind": "table", "rewards": list("abc"), "site": "shop"}},
    "chances": _CONTEXTUAL
    | {"problem": {"kind": "table", "rewards": list("abc"), "chances": True}},
    "sphere": {"job": "contextual", "horizon": 300}
    | {"problem": {"kind": "sphere", "sites": 3, "dim": 3, "actions": 4}},
    "declared": {"job": "contextual", "features": FEATURES, "arms": list("abc")}
    | {
        "problem": {
            "kind": "declared",
            "sites": {n: {"people": p, "rates": _RATES} for n, p in (("oslo", 600), ("bonn", 300))},
        }
    },
}
_CALENDAR = {"deadline": 3 * 86_400, "calendar": {"arrivals": 300, "delay": [0, 4]}}
_COUPONS = {"control": "a", "cost_per_reward": {"b": 2, "c": 1}, "budget": 250}
_SLOTS = {"kind": "partition", "groups": {"top": ["a", "b"], "side": ["c"]}}
# Each is a kind, more keys for the top of its spec, and more for its [problem].
STUDIES = {kind: (kind, {}, {}) for kind in KINDS} | {
    "no horizon": ("budgeted table", {"horizon": None}, {"cost": 1}),
    "a control": ("budgeted table", {"control": "a", "budget": 1000}, {}),
    "a grid": (
        "chapter",
        {"policy": ["auto", "opbm"], "budget": [3000, 6000], "horizon": None, "sweep": None}
        | {"constraint": {"size": 2}},
        {},
    ),
    "a cap": ("budgeted table", {"arm_caps": {"b": 100_000}}, {}),
    "a calendar": ("rates", _CALENDAR | {"control": "a"}, {}),
    "drift": ("rates", {"calendar": {"drift": [{"at": 0.5, "swap": ["b", "c"]}]}}, {}),
    "propensities": ("budgeted table", {}, {"propensity": "p"}),
    "coupons": ("trial", _COUPONS | {"holdout": 0.1, "sweep": None}, {}),
    "predictions": ("trial", {"predictions": True}, {"predicted": {arm: arm for arm in "abc"}}),
    "sets": ("trial", {"constraint": _SLOTS}, {}),
    "a trial at sites": ("trial", {"horizon": 200}, {"site": "shop"}),
    "one site": ("labels", {}, {"sites": 1}),
    "labels with a holdout": ("labels", {"control": "a", "holdout": 0.1}, {}),
    "secure": ("sphere", {"federation": {"aggregation": "secure"}, "sweep": None}, {}),
    "a graph": (
        "sphere",
        {"federation": {"graph": "line", "hops": 1}, "policy": ["auto", "feducb", "random"]},
        {},
    ),
}
PLANS = ("rates", "sphere", "trial")


def study_of(kind, keys=(), problem=(), *, folder):
    """A study of a kind of problem. Any file that it needs is written to `folder`."""
    spec = (
        {"runs": 2, "sweep": {"epsilons": [], "sites": [], "syncs": []}} | KINDS[kind] | dict(keys)
    )
    spec["problem"] = own = spec["problem"] | dict(problem)
    data = people() if own["kind"] in ("table", "prices") else None
    if own["kind"] == "network":
        (data := folder / "links.csv").write_text("source,target\np,q\nq,r\nr,p\nr,s\n")
    return qa.Study(spec, data=data)


def figures(name, folder):
    """A study's summary without its prose, and its tables' columns."""
    if name in STUDIES:
        result = study_of(*STUDIES[name], folder=folder).simulate(workers=1)
    else:
        keys = {"runs": 3, "plan": {"largest": 2}}
        result = study_of(name.removeprefix("plan: "), keys, folder=folder).plan(0.9, workers=1)
    summary = {key: None if key in _PROSE else value for key, value in result.summary.items()}
    tables = {name: dict.fromkeys(table.columns) for name, table in result.tables.items()}
    text = json.dumps(summary | {"tables": tables})
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.8g}"))


NAMES = [*STUDIES, *(f"plan: {kind}" for kind in PLANS)]


def changes(then, now, place=""):
    """Each recorded value that is now another. A summary may gain keys and settings."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from changes(value, now.get(key, "absent"), f"{place}.{key}")
    elif place == ".settings":
        for row in then:
            named = {key: row[key] for key in _SETTING if key in row}
            alike = [own for own in now if named.items() <= own.items()] or ["absent"]
            at = f"{place}{list(named.values())}"
            yield from min((list(changes(row, own, at)) for own in alike), key=len)
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from changes(*pair, f"{place}[{index}]")
    elif isinstance(then, float) and isinstance(now, int | float):
        if not math.isclose(then, now, rel_tol=1e-6, abs_tol=1e-9):
            yield f"{place}: {then} is now {now}"
    elif then != now:
        yield f"{place}: {then} is now {now}"


def record(names):
    before = json.loads(FILE.read_text()) if FILE.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        after = {name: figures(name, Path(folder)) for name in names}
    for name in after.keys() & before.keys():
        for change in changes(before[name], after[name]):
            print(f"{name}: {change[:200]}")
    after = before | after
    if lost := sorted(keys_of(before) - keys_of(after)):
        sys.exit(f"Nothing was recorded, since these keys are gone: {lost}")
    lines = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in after.items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(sys.argv[1:] or NAMES)
