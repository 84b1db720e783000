"""The link audit: each member's likeliest partners, and how well each attack finds known links."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from quietarm._checks import positive, whole
from quietarm.audit.links.correlate import Ranking, TrafficFeatures, rank
from quietarm.audit.links.log import MessageLog
from quietarm.audit.links.wavelets import (
    entropy_depth,
    signals_by_size,
    signals_of,
    slots_of,
    weighted_levels,
)

COLD, BY_SIZE = "COLD", "COLD by size"
PLAIN, PLAIN_BEST = "plain correlation", "plain correlation, best bins"
# Matching by size wins when most sizes survive the relay, and loses when few do.
_ENOUGH_ECHOES = 0.25


@dataclass(frozen=True)
class Findings:
    """`rankings` holds each attack that was run; `attack` is the one chosen without the truth."""

    log: MessageLog
    top: int
    depth: int
    resolution: float
    echoes: float
    attack: str
    rankings: dict[str, Ranking]
    pairs: np.ndarray
    best_bins: float | None = None

    def candidates(self) -> dict[str, list[str]]:
        """Each member's likeliest partners, likeliest first."""
        names = np.array(self.log.members, object)
        return dict(zip(names, names[self.rankings[self.attack].candidates].tolist(), strict=True))

    def chance(self, top: int) -> float:
        """The hit rate of a list of this length drawn at random."""
        return min(top / (len(self.log.members) - 1), 1.0)

    def hit_rates(self, top: int | None = None) -> dict[str, float]:
        """For each attack, the share of true partners within the first `top` candidates."""
        if not len(self.pairs):
            return {}
        top = top or self.top
        rates = {name: ranking.hit_rate(top) for name, ranking in self.rankings.items()}
        return rates | {"chance": self.chance(top)}

    def volumes(self) -> np.ndarray:
        """Each member's total bytes."""
        return np.bincount(self.log.who, self.log.sizes, len(self.log.members))

    def partner_counts(self) -> np.ndarray:
        """Each member's true number of partners."""
        return np.bincount(self.pairs[:, 0], minlength=len(self.log.members))

    def volume_leak(self) -> float | None:
        """The correlation of total bytes with the number of partners, if that number varies."""
        if not np.ptp(counts := self.partner_counts()):
            return None
        volumes = self.volumes() / (self.log.sizes.max() or 1.0)
        return float(np.corrcoef(counts, volumes)[0, 1]) if np.ptp(volumes) > 1e-9 else 0.0


def audit_links(
    log: MessageLog,
    *,
    top: int = 10,
    links: Iterable[tuple[object, object]] | None = None,
    resolution: float = 0.001,
    delay: float = 1.0,
) -> Findings:
    """Rank each member's possible partners. Given the true `links`, also score the baselines.

    Args:
        log: The messages.
        top: How many likely partners to list for each member.
        links: The pairs of members that really talk.
        resolution: The length of a time slot, in seconds.
        delay: The seconds that a message may take. Half of the coarsest wavelet spans at least
            this.

    >>> log = MessageLog.of(list("abcd"), seconds=[1.0, 1.1, 30.0, 30.2], sizes=[90, 90, 70, 70])
    >>> audit_links(log, top=1).candidates()
    {'a': ['b'], 'b': ['a'], 'c': ['d'], 'd': ['c']}
    """
    top = min(whole(top, "top"), len(log.members) - 1)
    pairs = np.empty((0, 2), np.int64) if links is None else log.pairs(links)
    signals = signals_of(log, resolution)
    least = math.ceil(math.log2(positive(delay, "delay")) - math.log2(resolution)) + 1
    depth = min(max(entropy_depth(signals), least), signals.length.bit_length())
    echoes = _echoes(log, slots_of(log, resolution) >> depth)
    attack = BY_SIZE if echoes >= _ENOUGH_ECHOES else COLD
    rankings, best_bins = {}, None
    if attack == BY_SIZE:
        by_size = signals_by_size(log, resolution, depth)
        rankings[BY_SIZE] = rank(TrafficFeatures(weighted_levels(by_size, depth)), top, pairs)
    if attack == COLD or len(pairs):
        rankings[COLD] = rank(TrafficFeatures(weighted_levels(signals, depth)), top, pairs)
    if len(pairs):
        # The baseline may look at the truth to pick its bins, which flatters it.
        widths = resolution * 2.0 ** np.arange(0, signals.length.bit_length(), 2)
        plain = {float(width): _plain(log, width, top, pairs) for width in widths}
        best_bins = max(plain, key=lambda width: plain[width].hit_rate(top))
        rankings |= {PLAIN_BEST: plain[best_bins], PLAIN: plain[resolution]}
    return Findings(log, top, depth, resolution, echoes, attack, rankings, pairs, best_bins)


def _plain(log: MessageLog, width: float, top: int, pairs: np.ndarray) -> Ranking:
    signals = signals_of(log, width)
    return rank(TrafficFeatures([(signals.values, 1.0, signals.length)]), top, pairs)


def _echoes(log: MessageLog, windows: np.ndarray) -> float:
    """Equal sizes at two members in one window, beyond what shuffled sizes give, per message."""

    def matches(*columns: np.ndarray) -> float:
        counts = np.unique(np.column_stack(columns), axis=0, return_counts=True)[1]
        return float(counts @ counts)

    def across_members(sizes: np.ndarray) -> float:
        return matches(windows, sizes) - matches(windows, sizes, log.who)

    shuffled = np.random.default_rng(0).permutation(log.sizes)
    return max(across_members(log.sizes) - across_members(shuffled), 0.0) / len(shuffled)
