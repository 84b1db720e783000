"""Two handles on one store, which can be put back to an earlier moment for each run."""

import sqlite3
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from quietarm.audit.privacy.checks import AuditNoise
from quietarm.errors import QuietarmWarning

DEADLINE = 60.0
FAST_BY = 2.0  # seconds


class Replicas:
    """`web` decides. `hook` takes the feedback, and its clock is a little fast.

    `reloads` counts how often `web` has read its engine from the store. No output shows that, but
    anything that `web` caches could.
    """

    def __init__(self, make: Callable[..., Any], store: Path, noise: AuditNoise) -> None:
        self.now, self.reloads, self._store, self._noise = 1e9, 0, store, noise
        shared = {"store": store, "deadline": DEADLINE, "_noise": noise}
        self.web = make(clock=lambda: self.now, **shared)
        self.hook = make(clock=lambda: self.now + FAST_BY, **shared)
        for bandit in (self.web, self.hook):
            bandit.tracker._records._database.run("PRAGMA synchronous = OFF")
            self._watch(bandit.tracker.engine)

    def _watch(self, engine: Any) -> None:
        def seed_choices() -> None:
            """Both inputs need the same past. A contextual bandit's `seed` sees to that itself."""
            if engine.settings.kind == "budgeted":
                engine.chooser.set_stream(self._noise.stream)

        def watched(state: dict[str, np.ndarray]) -> None:
            restore(state)
            seed_choices()
            self.reloads += engine is self.web.tracker.engine

        restore, engine.restore = engine.restore, watched
        seed_choices()

    def runs(self, count: int, observe: Callable[[], list[float]]) -> np.ndarray:
        """A row from each of `count` calls of `observe`, which all start from the present."""
        rows, start = [], self.now
        with closing(sqlite3.connect(self._store)) as live, closing(sqlite3.connect("")) as saved:
            live.execute("PRAGMA synchronous = OFF")
            live.backup(saved)
            for _ in range(count):
                saved.backup(live)
                self.now, self.reloads = start, 0
                for records in (self.web.tracker._records, self.hook.tracker._records):
                    records.rollback()
                    records._commits_seen = 0  # or it would refuse a store that was set back
                rows.append(observe())
        return np.array(rows)


@contextmanager
def replicas(make: Callable[..., Any], noise: AuditNoise) -> Iterator[Replicas]:
    """Two bandits from `make`, on a store that lasts for the block."""
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore", category=QuietarmWarning),
    ):
        pair = Replicas(make, Path(folder) / "audit.db", noise)
        with pair.web, pair.hook:
            yield pair
