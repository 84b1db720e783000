import csv
import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

SHARED = """
control = "none"
holdout = 0.2
seed = 1
budget = 100_000
reward_range = [0, 500]
cost_range = { five = [5, 5], ten = [10, 10] }
deadline = 1_382_400
window = 1_209_600
"""
ARMS = '["none", "five", "ten"]'
SPECS = {
    "budgeted": f'job = "budgeted"{SHARED}constraint = {{ arms = {ARMS} }}\n',
    "contextual": f'job = "contextual"{SHARED}arms = {ARMS}\n'
    'features = { spend = [0, 5000], city = ["Köln", "Oslo"] }\n',
}
LIST = "customer,spend,city\n" + "".join(
    f"{row:04},{row * 61.25 + 0.5},{'Köln' if row % 3 else 'Oslo'}\n" for row in range(1, 41)
)


def tomorrow(hours=0):
    return datetime.now(UTC).replace(microsecond=0) + timedelta(days=1, hours=hours)


@pytest.fixture
def shop(tmp_path, command, monkeypatch):
    """A folder with a spec and a list, and the two commands. Each gives its JSON, or its error."""

    def run(*arguments):
        code, said, aside = command(*arguments, "--json")
        assert code in (0, 2), aside
        return aside if code else json.loads(said)

    def start(kind="contextual", more=""):
        (tmp_path / "shop.toml").write_text(more + SPECS[kind], "utf-8")

    def decide(*more, text=None, source="shop.toml", file="list.csv"):
        if text is not None:
            (tmp_path / file).write_text(text, "utf-8")
        return run("decide", source, file, "--person", "customer", "--out", "offers.csv", *more)

    def feedback(*more, text=None, source="shop.toml", file="orders.csv"):
        if text is not None:
            (tmp_path / file).write_text(text, "utf-8")
        columns = "--person", "customer", "--at", "time", "--event", "order", "--reward", "amount"
        return run("feedback", source, file, *columns, *more)

    def read(name="offers.csv"):
        with open(tmp_path / name, encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def books(source="shop.toml"):
        return run("status", source, "--operator")["operator"]

    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.csv").write_text(LIST, "utf-8")
    start()
    return SimpleNamespace(start=start, decide=decide, feedback=feedback, read=read, books=books)
