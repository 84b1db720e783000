"""How much a reproduction computes."""

from dataclasses import dataclass, replace

from quietarm._checks import whole

TABLE_SIZES = ((100, 30), (200, 100), (300, 150), (500, 200), (800, 300), (1000, 400))


@dataclass(frozen=True, kw_only=True)
class Effort:
    """The defaults are the full reproduction.

    Single pulls get fewer runs than the chapter's 100, because one very cheap arm can make a run
    last tens of millions of rounds.
    """

    runs: int = 100
    budget: float = 1e5
    single_runs: int = 20
    single_budget: float = 1e5
    federated_runs: int = 20
    horizon: int = 10_000
    timed_sizes: tuple[tuple[int, int], ...] = TABLE_SIZES
    timed_rounds: int = 30

    def with_runs(self, runs: int) -> "Effort":
        """The same with this many runs, and a fifth as many for single pulls and for FedUCB."""
        runs = whole(runs, "--runs", least=2)
        fewer = max(runs // 5, min(runs, 3))
        return replace(self, runs=runs, single_runs=fewer, federated_runs=fewer)


FULL = Effort()
QUICK = Effort(
    runs=5, single_runs=5, single_budget=1e4, federated_runs=3, horizon=2500, timed_rounds=8
)
