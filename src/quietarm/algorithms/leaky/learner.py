"""The published protocols: LinUCB, FedUCB, and Zhou and Chowdhury's.

On a graph they learn within each clique of a cover. FedUCB there keeps γ estimators and uses them
in turn, so that a message has γ rounds to arrive before its estimator is next needed.
"""

import math

import numpy as np

from quietarm.algorithms.contextual.base import ContextualLearner
from quietarm.algorithms.contextual.schedule import next_count
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.leaky import feducb, zhou_chowdhury
from quietarm.algorithms.leaky.local_ucb import Constants, LocalUcb
from quietarm.algorithms.leaky.tree import tree_depth, tree_noise
from quietarm.algorithms.linear.sums import UNIT, entry_units, unpack
from quietarm.federation.traffic import WORD
from quietarm.privacy.calibration import checked_scale
from quietarm.privacy.guarantee import NO_PRIVACY, Guarantee
from quietarm.privacy.noise import Noise
from quietarm.releases.linear import LinearReleases

_CHANGING = ("seen", "inverse", "weights", "log_volume", "growth", "rounds", "threshold", "unsent")


class PublishedLearner(ContextualLearner):
    """Each clique has, for each turn, exact totals and the summed noise of its members' trees."""

    def __init__(self, setup: Setup, noise: Noise, seed: int) -> None:
        super().__init__(setup, noise, seed)
        topology, (models, dim), size = setup.topology, setup.shape, setup.shape.size
        self._pooled = setup.policy == "linucb"
        turns = topology.hops if setup.policy == "feducb" else 1
        self._cliques, self._clique_of = topology.cliques, np.empty(topology.sites, np.int64)
        for number, clique in enumerate(self._cliques):
            self._clique_of[clique] = number
        self._sends = [topology.sends(clique) for clique in self._cliques]
        self._counts = self._fixed_counts()
        self.next_sync = next_count(self._counts, 0)
        self._constants = [self._constants_for(len(clique), turns) for clique in self._cliques]
        checked_scale(topology.sites * UNIT * max(each.sigma for each in self._constants))
        depth = tree_depth(max(1, *(constants.syncs for constants in self._constants)))
        self._batches = np.zeros((len(self._cliques), turns), np.int64)
        self._totals = np.zeros((len(self._cliques), turns, size), np.int64)
        self._nodes = np.zeros((len(self._cliques), turns, depth, size), np.int64)
        count = len(self._cliques) if self._pooled else topology.sites * turns
        self.arrays = LocalUcb(
            first=self._clique_of if self._pooled else np.arange(topology.sites) * turns,
            turns=turns,
            exploration=float(setup.option("exploration", 1.0)),
            seen=np.zeros(topology.sites, np.int64),
            inverse=np.zeros((count, models, dim, dim)),
            weights=np.zeros((count, models, dim)),
            log_volume=np.zeros(count),
            growth=np.zeros(count),
            rounds=np.zeros(count),
            bias=np.zeros(count),
            threshold=np.zeros(count),
            unsent=np.zeros((count, size), np.int64),
            gain=np.zeros(dim),
        )
        for clique, turn in np.ndindex(self._batches.shape):
            # Set once, so that a store keeps the threshold that its campaign began with.
            own = self.arrays.first[self._cliques[clique]] + turn
            self.arrays.threshold[own] = self._constants[clique].threshold
            self._restart(clique, turn)
        self._told = np.zeros(topology.sites, np.int64)
        self._fanout = np.array(
            [
                topology.sends(self._cliques[clique], site).counts.sum() if self._pooled else 0
                for site, clique in enumerate(self._clique_of)
            ]
        )
        self.guarantee = NO_PRIVACY
        if privacy := setup.privacy:
            self.guarantee = Guarantee(
                epsilon=privacy.epsilon,
                delta=privacy.delta,
                unit=privacy.unit,
                visits=privacy.visits,
                leaks=feducb.LEAKS if setup.policy == "feducb" else zhou_chowdhury.LEAKS,
            )

    def _fixed_counts(self) -> tuple[int, ...]:
        if self.setup.policy != "zhou-chowdhury":
            return ()
        sites, decisions = self.setup.topology.sites, self.setup.decisions or 1
        step = sites * zhou_chowdhury.batch_length(sites, decisions / sites)
        if syncs := self.setup.option("syncs"):
            step = math.ceil(decisions / syncs)
        return (*range(step, decisions, step), decisions)

    def _constants_for(self, members: int, turns: int) -> Constants:
        setup, dim = self.setup, self.shape.models * self.shape.dim
        shift = setup.option("shift", 1.0)
        if setup.policy == "feducb":
            rounds = (setup.decisions or 1) / setup.topology.sites / turns
            limits = {name: setup.option(name) for name in ("threshold", "syncs")}
            return feducb.constants(setup.privacy, members, rounds, dim, shift=shift, **limits)
        if self._pooled:
            return Constants()
        return zhou_chowdhury.constants(setup.privacy, members, len(self._counts), dim, shift=shift)

    def advance(self, records: int, asker: int = -1) -> None:
        """Count records just learnt, and sync if it is time or if the site `asker` asked."""
        self.seen += records
        if self._pooled and len(self._cliques) < len(self._told):
            # Pooling sends every raw record to every member.
            messages = int((self.arrays.seen - self._told) @ self._fanout)
            self.traffic.count(messages, WORD * (self.shape.dim + 2))
            self._told[:] = self.arrays.seen
        if asker >= 0:
            clique = self._clique_of[asker]
            request = self.setup.topology.sends(self._cliques[clique], asker)
            self.traffic.record(self.seen, request, WORD)
            self._sync(clique, (self.arrays.seen[asker] - 1) % self.arrays.turns)
        if self.seen >= self.next_sync:
            for clique in range(len(self._cliques)):
                self._sync(clique, 0)
            self.next_sync = next_count(self._counts, self.seen)

    def _sync(self, clique: int, turn: int) -> None:
        members, constants = self._cliques[clique], self._constants[clique]
        own, batch = self.arrays.first[members] + turn, int(self._batches[clique, turn]) + 1
        if constants.sigma:
            scales = constants.sigma * entry_units(self.shape, constants.diagonal)
            tree_noise(self._nodes[clique, turn], batch, scales, len(members), self.noise)
        self._batches[clique, turn] = batch
        self._totals[clique, turn] += self.arrays.unsent[own].sum(axis=0)
        self.arrays.unsent[own] = 0
        self._restart(clique, turn)
        self.traffic.syncs += 1
        self.traffic.record(self.seen, self._sends[clique], WORD * self.shape.size)

    def _restart(self, clique: int, turn: int) -> None:
        """Set every member's estimator to the synced sums."""
        constants, state = self._constants[clique], self.arrays
        own = state.first[self._cliques[clique]] + turn
        sums = self._totals[clique, turn] + self._nodes[clique, turn].sum(axis=0)
        gram, moment, _ = unpack(sums, self.shape, 0.0)
        values, vectors = np.linalg.eigh(gram)
        # The printed regularisers all but never reach this floor; tuned ones do.
        values = np.maximum(values + constants.regulariser, constants.regulariser / 2)
        inverse = (vectors / values[:, None, :]) @ vectors.transpose(0, 2, 1)
        state.inverse[own], state.weights[own] = inverse, (inverse @ moment[:, :, None])[:, :, 0]
        state.log_volume[own] = np.log(values / constants.floor).sum()
        state.growth[own] = state.rounds[own] = 0
        state.bias[own] = constants.bias
        if self._batches[clique, turn] >= constants.syncs:
            state.threshold[own] = np.inf

    def releases(self, site: int) -> LinearReleases:
        """The sums that the site has received, over all of its estimators."""
        clique = self._clique_of[site]
        if self._pooled:
            return unpack(self.arrays.unsent[clique], self.shape, 0.0)
        sums = self._totals[clique].sum(axis=0) + self._nodes[clique].sum(axis=(0, 1))
        nodes = len(self._cliques[clique]) * int(np.bitwise_count(self._batches[clique]).sum())
        return unpack(sums, self.shape, self._constants[clique].sigma * UNIT * math.sqrt(nodes))

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes."""
        return {name: getattr(self.arrays, name) for name in _CHANGING} | {
            "counters": np.array([self.seed, self.seen, self.traffic.syncs]),
            "batches": self._batches,
            "totals": self._totals,
            "nodes": self._nodes,
        }

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave."""
        self.seed, self.seen, self.traffic.syncs = state["counters"].tolist()
        self._batches, self._totals, self._nodes = (
            state[name] for name in ("batches", "totals", "nodes")
        )
        self.arrays = self.arrays._replace(**{name: state[name] for name in _CHANGING})
        self.next_sync = next_count(self._counts, self.seen)
