"""Running campaigns, and counting how often each figure holds."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from benchmarks.figures.campaign import Sight, sights
from benchmarks.figures.checks import FACTS, INTERVALS, winners
from benchmarks.figures.worlds import WORLDS, Setting
from quietarm.errors import QuietarmWarning
from quietarm.live.results import Interval

STAGES = "on the way", "final"


@dataclass
class Score:
    """One figure at one stage. A width is that of an interval, over the figure's own scale."""

    withheld: int = 0
    missed: list[int] = field(default_factory=list)  # the seeds
    widths: list[float] = field(default_factory=list)

    def add(self, shown: Interval | None, truth: float, scale: float, seed: int) -> None:
        """Count one showing of it."""
        if shown is None or shown.value is None:
            self.withheld += 1
            return
        slack = 1e-6 * scale  # sums are kept on a grid
        self.missed += [seed] * (not shown.low - slack <= truth <= shown.high + slack)
        self.widths.append((shown.high - shown.low) / scale)

    @property
    def holds(self) -> float:
        """The share of the intervals shown that hold the truth."""
        return 1 - len(self.missed) / max(len(self.widths), 1)


@dataclass
class Tally:
    """`named` counts runs by whether the arms were equal, and by what was ever called a winner."""

    scores: dict[tuple[str, str], Score] = field(default_factory=lambda: defaultdict(Score))
    named: Counter[tuple[bool, str]] = field(default_factory=Counter)
    broken: list[tuple[str, int]] = field(default_factory=list)

    def add(self, seen: list[Sight], seed: int) -> None:
        """Count one campaign."""
        for sight, stage in zip(seen, STAGES, strict=True):
            for name, check in INTERVALS.items():
                for shown, truth in check(sight):
                    self.scores[name, stage].add(shown, truth, _scale(name, sight, truth), seed)
            self.broken += [(name, seed) for name, check in FACTS.items() if not check(sight)]
        verdicts, equal = [winners(sight) for sight in seen], seen[0].setting.equal
        said = [name for name in verdicts[0] if any(each[name] for each in verdicts)]
        self.named.update((equal, name) for name in ["runs", *said])

    def share(self, name: str, *, equal: bool) -> float:
        """Of the runs with equal arms, or of the rest, those that named this winner."""
        return self.named[equal, name] / max(self.named[equal, "runs"], 1)


def _scale(name: str, sight: Sight, truth: float) -> float:
    """The truth itself, but for a gain, which may be 0: there, what the control brings in."""
    base = sight.truth.expected[:, 0].mean() * (1 + sight.setting.sets)
    if name in ("Lift", "A metric's change", "The operator's exact lift", "The lift of all sites"):
        return base
    if name in ("Extra reward", "Profit") and (covered := sight.readout.covered):
        worth = sight.setting.options["value_per_reward"] if name == "Profit" else 1
        return base * worth * (covered.decisions - covered.held_out)
    if name == "Return on spend" or truth is None:
        return 1.0
    return max(abs(truth), 1e-3) if np.isfinite(truth) else 1.0


def setting_of(world: str, seed: int) -> Setting:
    """The campaign that a seed gives in a kind of world."""
    return Setting(WORLDS[world], np.random.default_rng([seed, list(WORLDS).index(world)]))


def tally_of(world: str, seeds: Iterable[int]) -> Tally:
    """The scores of some campaigns in one kind of world."""
    tally = Tally()
    with warnings.catch_warnings(action="ignore", category=QuietarmWarning):
        for seed in seeds:
            own = 100 * seed + list(WORLDS).index(world)
            try:
                tally.add(list(sights(setting_of(world, seed), own)), seed)
            except Exception as error:  # which must not cost a long run its other results
                tally.broken.append((repr(error), seed))
    return tally
