"""One run's people. They come from half of the rows, and the other half judges the policy.

A randomised trial shows one arm's outcome for each row. A simulated person who gets an arm answers
as a row that really got it, and for which a regression predicts much the same reward. That only
shapes what the policy learns. It is judged by doubly robust scores on the other half, which are
unbiased whatever the regression says.
"""

from typing import NamedTuple

import numpy as np

from quietarm.simulate.baselines import halves
from quietarm.simulate.campaign.records import Records

_RIDGE = 10.0
_MOST_BINS, _ROWS_A_BIN = 20, 100


class Stratum(NamedTuple):
    """The rows of one period and site. `scores` estimate what each arm earns from a judged row."""

    people: np.ndarray
    judged: np.ndarray
    scores: np.ndarray
    donors: np.ndarray | None = None  # rows that answer for others, a pool after a pool
    edges: np.ndarray | None = None  # their weights, added up
    pools: np.ndarray | None = None  # (people, arms): the pool that answers
    ends: np.ndarray | None = None  # where each pool starts and ends among the edges


class Respondents:
    """Who comes to each site at each point of the campaign, and how they answer."""

    def __init__(self, records: Records, seed: int) -> None:
        self.records, self._rows = records, np.arange(len(records))
        self._origin = 0 * self._rows if records.origin is None else records.origin
        self._period = records.period_of(self._rows)
        strata = (self._period * records.origins + self._origin) * len(records.arms)
        self._learns = halves(strata + (0 if records.given is None else records.given), seed)
        self._strata: dict[tuple[int, int], Stratum] = {}

    def stratum(self, progress: float, site: int) -> Stratum:
        """The rows of a site, at a share of the campaign."""
        key = int(progress * self.records.periods + 1e-9), site % self.records.origins
        if key not in self._strata:
            at_site = self._origin == key[1]
            now = at_site & (self._period == key[0])
            people, judged = (
                next(
                    np.flatnonzero(rows)
                    for rows in (now & half, at_site & half, at_site)
                    if rows.any()
                )
                for half in (self._learns, ~self._learns)
            )
            self._strata[key] = self._matched(people, judged)
        return self._strata[key]

    def _matched(self, people: np.ndarray, judged: np.ndarray) -> Stratum:
        records = self.records
        if records.given is None:
            return Stratum(people, judged, records.rewards[judged])
        learnt_from, shape = np.flatnonzero(self._learns), (len(records.arms),)
        scores, pools = np.empty(judged.shape + shape), np.empty(people.shape + shape, np.int32)
        known, shared = self._known(people), self._fit(people, records.rewards[people])
        donors, sizes, judged_known = [], [0], self._known(judged)
        for arm in range(len(records.arms)):
            own = records.with_arm(arm, people, learnt_from)
            theirs = self._known(own)
            model = shared + self._fit(own, records.rewards[own] - theirs @ shared)
            predicted, bins = theirs @ model, min(len(own) // _ROWS_A_BIN, _MOST_BINS)
            cuts = np.unique(np.quantile(predicted, np.arange(bins) / max(bins, 1), method="lower"))
            placed = cuts[1:].searchsorted(predicted, side="right")
            pools[:, arm] = len(sizes) - 1 + cuts[1:].searchsorted(known @ model, side="right")
            donors.append(own[np.argsort(placed, kind="stable")])
            sizes += np.bincount(placed).tolist()
            scores[:, arm] = judged_known @ model
            if (got := records.given[judged] == arm).any():
                weights, error = records.weight_of(judged[got]), records.rewards[judged[got]]
                error = error - scores[got, arm]
                scores[got, arm] += error * weights * len(judged) / weights.sum()
        rows = np.concatenate(donors)
        edges = np.append(0, records.weight_of(rows).cumsum())
        return Stratum(people, judged, scores, rows, edges, pools, edges[np.cumsum(sizes)])

    def _known(self, rows: np.ndarray) -> np.ndarray:
        """What is known of these rows before a choice, after a constant."""
        parts = self.records.encoded, self.records.predicted
        return np.column_stack([np.ones(len(rows)), *(p[rows] for p in parts if p is not None)])

    def _fit(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        known, weights = self._known(rows), self.records.weight_of(rows)
        weighted = known.T * (weights / weights.mean())
        ridge = np.diag([1e-9, *(_RIDGE * known[:, 1:].var(axis=0) + 1e-6)])
        return np.linalg.solve(weighted @ known + ridge, weighted @ values)

    def answers(
        self, stratum: Stratum, people: np.ndarray, arms: np.ndarray, luck: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rewards and costs of some of a stratum's people, by their places in it."""
        records = self.records
        cells: tuple[np.ndarray, ...] = (stratum.people[people], arms)
        _, _, _, donors, edges, pools, ends = stratum
        if pools is not None:
            assert donors is not None and edges is not None and ends is not None
            low, high = ends[pools[people, arms]], ends[pools[people, arms] + 1]
            cells = (donors[edges[:-1].searchsorted(low + luck * (high - low), side="right") - 1],)
        rewards = records.rewards[cells]
        costs = 0 * rewards if records.costs is None else records.costs[cells]
        return (luck < rewards).astype(float) if records.chances else rewards, costs
