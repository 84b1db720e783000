"""32 clients race two replicas for the end of a budget."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import quietarm as qa
from benchmarks.common import print_table
from benchmarks.servers import CALLER, OPERATOR, Served, databases
from quietarm.service.client import Client

CLIENTS = 32
SPEC = """
job = "budgeted"
budget = {budget}
stop = "{stop}"
reward_range = [0, 1]
cost_range = [0, 1]
constraint = {{ arms = ["a", "b", "c"], size = 2 }}
privacy = {{ epsilon = 50 }}
"""


def race(urls: list[str]) -> tuple[list[int], int, Any]:
    """The ids given out, the cents that the clients paid by their own count, and the books."""

    def spend(number: int) -> list[tuple[int, int]]:
        # Each client asks one replica and answers the other.
        asked, told, paid = clients[number % 2], clients[1 - number % 2], []
        while True:
            try:
                id, arms = asked.decide()
            except qa.BudgetReserved:
                time.sleep(0.05)
                continue
            except qa.BudgetExhausted:
                return paid
            cents = 100 - id % 7  # close to the most that an arm can cost
            costs = dict.fromkeys(arms, cents / 100)
            told.feedback(id, rewards=dict.fromkeys(arms, 1), costs=costs)
            paid.append((id, cents * len(arms)))

    clients = [Client(url, token=CALLER, retries=0) for url in urls]
    with clients[0], clients[1], ThreadPoolExecutor(CLIENTS) as pool:
        paid = [each for client in pool.map(spend, range(CLIENTS)) for each in client]
    with Client(urls[0], token=OPERATOR) as operator:
        return sorted(id for id, _ in paid), sum(c for _, c in paid), operator.operator_view()


def run(name: str, store: str, stop: str, budget: int = 2000) -> tuple[Any, ...]:
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "race.toml")
        spec.write_text(SPEC.format(budget=budget, stop=stop))
        with Served(spec, "--store", store) as one, Served(spec, "--store", store) as other:
            ids, cents, books = race([one.url, other.url])
    agree = books.spent == cents / 100 and ids == list(range(1, books.decisions + 1))
    return name, stop, len(ids), f"{cents / 100:.2f} (at most {budget})", "yes" if agree else "NO"


def main() -> None:
    with databases() as makers:
        print_table(
            ("Store", "Stop", "Decisions", "Paid (target)", "Books agree to the cent"),
            (
                run(name, new(), stop)
                for name, new in makers.items()
                for stop in ("private", "exact")
            ),
        )


if __name__ == "__main__":
    main()
