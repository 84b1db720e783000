"""The default protocol: weighted moments, noise that is carried over, and a pooled logistic fit."""

from typing import Any

import numpy as np

from quietarm.algorithms.contextual.base import PastRecords, SpendReport
from quietarm.algorithms.contextual.kernels import learn_records
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.contextual.synced import SyncedLearner
from quietarm.algorithms.logistic.effects import arm_effects, without_past
from quietarm.algorithms.logistic.kernels import LogisticArrays
from quietarm.algorithms.logistic.noise import CarriedNoise, calibrate
from quietarm.algorithms.logistic.own_evidence import OwnBatches
from quietarm.algorithms.logistic.pacing import Pricer
from quietarm.algorithms.logistic.policy import least_squares as linear
from quietarm.algorithms.logistic.policy.drift import AFTER_CHANGE, changed_batches
from quietarm.algorithms.logistic.policy.fitting import LogisticFit, fit
from quietarm.algorithms.logistic.policy.frames import (
    PILOT_LENGTH,
    Spread,
    better_frame,
    first_frame,
)
from quietarm.algorithms.logistic.policy.pricing import PricedPeople
from quietarm.algorithms.logistic.policy.tuning import tuning_of
from quietarm.algorithms.logistic.releases import (
    CLOSED,
    FRAME,
    UNIT,
    Batches,
    EarlierEvidence,
    MomentReleases,
)
from quietarm.algorithms.logistic.schedule import GrowingSchedule
from quietarm.algorithms.logistic.sums import sensitivity
from quietarm.privacy.noise import Noise
from quietarm.privacy.settings import Privacy
from quietarm.releases.outcomes import ArmEffects

_MOST_FRAMES = 8
# Of a long warm start, the rows at every so many places are released first, to find a frame.
_PROBES, _LEAST_PROBE = (20, 7), 500


class LogisticLearner(SyncedLearner):
    """Each circle keeps its released batches, and fits its model afresh from them at every sync.

    Where all sites receive the same at once, releases also choose the frame of the features.
    `changes` has the count of closed decisions from which each change of the rewards was seen.
    """

    paces = True

    def __init__(self, setup: Setup, noise: Noise, seed: int) -> None:
        super().__init__(setup, noise, seed)
        topology, self.layout, self.blocks = setup.topology, setup.layout_or_plain, setup.blocks
        self.frames = first_frame(self.layout)[None]
        self.batches = [Batches.empty(self.blocks.size)] * len(topology.circles)
        self.owed = np.zeros((topology.sites, self.blocks.size), np.int64)
        self.carried = self.carried_before = self.released_at = 0
        self.changes: list[int] = []
        self.pricer = setup.costs and Pricer(
            setup.costs, topology.sites, setup.constraint, setup.least_price
        )
        self._adapts = len(topology.circles) == 1 and not setup.remote and self.blocks.dim > 0
        if self._adapts and (earlier := setup.earlier):
            frame = better_frame(self.frames[0], Spread(earlier.mean, earlier.covariance, 0.0))
            self.frames = self.frames if frame is None else frame[None]
        scale = self.stream.mechanism.scale / UNIT if self.stream else 0.0
        adding = min(len(topology.circles[0]), setup.sharing.sites)
        scale *= np.sqrt(adding / setup.sharing.shares) / self.blocks.play
        self._tuning = tuning = tuning_of(setup.policy, costs=bool(setup.costs))
        self._schedule = GrowingSchedule(setup, tuning, scale * self.blocks.models)
        # A pilot batch compares arms of which nothing is known, with all of its people's allowance.
        unknown = self.layout.per_arm and not (setup.earlier or self.layout.predictions)
        self._pilot_frame = None
        if tuning.pilot and unknown and scale and self._adapts and not self._schedule.is_given:
            self._pilot_frame = first_frame(self.layout, PILOT_LENGTH)
            self.frames = self._pilot_frame[None]
        self._begin(OwnBatches)

    @property
    def _in_pilot(self) -> bool:
        return self._pilot_frame is not None and np.array_equal(self.frames[-1], self._pilot_frame)

    def _calibrated(self, privacy: Privacy, *, past: bool = False) -> CarriedNoise:
        setup = self.setup
        bounds = sensitivity(setup.blocks, setup.plays, setup.norm)
        return calibrate(
            privacy, *bounds, norm=setup.norm, shares=1 if past else setup.sharing.shares
        )

    def _restart_noise(self) -> None:
        self.owed, self.carried = np.zeros_like(self.owed), 0
        if self.own:
            self.own.restart_noise()

    def _next_sync(self) -> int:
        if self._in_pilot and not self.released_at:
            return self._schedule.pilot
        return self._schedule.after(self.released_at, self.changes[-1] if self.changes else 0)

    def _steps(self, sync: int) -> int:
        """How much the batch that ends at this sync carries over."""
        if not self.stream or self._in_pilot:
            return 0
        since, rate = self.changes[-1] if self.changes else 0, self.fits[0].evidence[0].rate
        wanted = self._schedule.carry(sync, self._next_sync(), since, rate)
        return self.stream.steps(wanted, self.closed + 1)

    def _coming(self, records: int) -> tuple[float, int]:
        if not self.stream or self.stream.mechanism.noise != "gaussian":
            return 0.0, 0
        scale = self.stream.scale(self._steps(max(self.closed, self.received) + 1))
        return scale, int(self.seen + records >= self.next_sync)

    def _batch_noise(self, sync: int, last: bool) -> Any:
        self.carried_before, self.carried = self.carried, 0 if last else self._steps(sync)
        self.released_at = self.seen
        if not self.stream:
            return 0
        noise, self.owed = self.stream.draw(self.owed, self.carried, self.noise)
        return noise

    def receive(self, sync: int, sums: np.ndarray, contributors: np.ndarray | int) -> None:
        """Add each circle's sum of vectors to its releases, and draw the policy again."""
        noises = np.outer(np.broadcast_to(contributors, len(self.batches)), self._noise_at(sync))
        self.batches = [
            self._with(circle, sync, row, tuple(noises[circle]))
            for circle, row in enumerate(np.atleast_2d(sums))
        ]
        self.received = max(self.received, sync)
        self._refit(self.arrays.unsent)

    def _sync(self, vectors: np.ndarray) -> None:
        super()._sync(vectors)
        if (frame := self._next_frame()) is None:
            return
        if self.carried and self._tuning.ends_frames and not self._schedule.is_given:
            # An empty batch spends what the old frame's people have left, which halves their noise.
            super()._sync(self.close(last=True))
        self._reframe(frame)

    def _noise_at(self, sync: int) -> tuple[float, float]:
        """The variance of one site's noise at a sync, and its covariance with the sync before."""
        if not self.stream:
            return 0.0, 0.0
        steps = self.carried, self.carried_before
        if self.setup.remote:
            wanted = [self._schedule.carry(at, 0, 0, 0.5) for at in (sync, sync - 1)]
            steps = self.stream.steps(wanted[0], sync), self.stream.steps(wanted[1], sync - 1)
        return self.stream.moments(*steps)

    def _with(self, circle: int, sync: int, sums: np.ndarray, noise: Any) -> Batches:
        """A circle's batches with one more, and with less belief in those that are out of date."""
        batches = self.batches[circle]
        if self.setup.half_life and len(batches):
            age = (self.seen - batches.facts[-1, CLOSED]) / self.setup.half_life
            batches = batches.discounted(0.5 ** min(age, 50))
        batches = batches.add(sums, sync, self.seen, len(self.frames) - 1, noise)
        if sync <= self.received:
            return batches
        if self._tuning.ends_frames and self._adapts and batches.ends_empty:
            return batches.joined(len(batches) - 2)
        targeted = self._tuning.sees_through_noise and self.fits[circle].posteriors[0].targeted
        if not (new := changed_batches(self._reading(batches), targeted=targeted)):
            return batches
        if (since := int(batches.facts[-new - 1, CLOSED])) > max(self.changes, default=-1):
            self.changes = [*self.changes, since]
        old = np.arange(len(batches)) < len(batches) - new
        return batches.discounted(np.where(old, AFTER_CHANGE, 1))

    def _next_frame(self) -> np.ndarray | None:
        """A better frame, if there is one and no record waits in the old one."""
        if not self._adapts or self.seen > self.released_at:
            return None
        if not self._in_pilot:
            return better_frame(self.frames[-1], self.fits[0].spread)
        better = better_frame(usual := first_frame(self.layout), self.fits[0].spread)
        return usual if better is None else better

    def _reframe(self, frame: np.ndarray) -> None:
        self.frames = np.concatenate([self.frames, frame[None]])
        # Noise from another frame would cancel nothing. Leaving it out only spends less privacy.
        self._restart_noise()
        if len(self.frames) > _MOST_FRAMES:
            kept = self.batches[0].rows(self.batches[0].facts[:, FRAME] > 0)
            kept.facts[:, FRAME] -= 1
            self.frames, self.batches = self.frames[1:], [kept]
            self._refit(self.arrays.unsent)
        self.arrays = self.arrays._replace(frame=self._row_frame())

    def skip_pilot(self) -> None:
        """Go on to the usual frame. A pilot that has begun is released as it is."""
        if self._in_pilot and self.seen:
            self._sync(self.close())
        elif self._in_pilot:
            self.frames = first_frame(self.layout)[None]
            self.arrays = self.arrays._replace(frame=self._row_frame())
            self.next_sync = self._next_sync()

    def _release_past(self, records: PastRecords) -> None:
        left, privacy = np.ones(len(records.models), bool), self.setup.privacy
        stream = privacy and self._calibrated(privacy, past=True)
        probes = [step for step in _PROBES if self._adapts and len(left) >= step * _LEAST_PROBE]
        for sync, step in enumerate([*probes, 1], -len(probes)):
            part = left & (np.arange(len(left)) % step == 0)
            left &= ~part
            sums, variance = np.zeros((1, self.size), np.int64), 0.0
            learn_records(self.arrays._replace(unsent=sums), *(each[part] for each in records))
            if stream:
                sums += stream.draw(np.zeros_like(sums), 0, self.noise)[0]
                variance = stream.moments(0, 0)[0]
            frame = len(self.frames) - 1
            self.batches = [self.batches[0].add(sums[0], sync, 0, frame, (variance, 0.0))]
            self._refit(self.arrays.unsent)
            if (better := self._next_frame()) is not None:
                self._reframe(better)

    def add_models(self, count: int) -> None:
        """Make room for more arms. Their sums begin at the next batch."""
        added = self.blocks._replace(models=count).size
        self.shape = self.shape._replace(models=self.shape.models + count)
        self.blocks = self.blocks._replace(models=self.shape.models)
        self.batches = [batches.widened(added) for batches in self.batches]
        self.owed, unsent = (
            np.pad(x, ((0, 0), (0, added))) for x in (self.owed, self.arrays.unsent)
        )
        if self.own:
            self.own.widen(added)
        self._refit(unsent)

    def pace(
        self, site: int, target: float, spend: SpendReport, active: np.ndarray
    ) -> tuple[PricedPeople, float]:
        """Set a site's price of money, so that it spends `target` a person on its `active` arms."""
        self.pricer.aim(site, target, spend, active)
        return self._reprice(site)

    def _reprice(self, site: int) -> tuple[PricedPeople, float]:
        view = self.arrays.circle_of[site]
        return self.pricer.reprice(
            site, view, self.fit_of(site), self.arrays.voters[view], self.seed
        )

    def shared_releases(self, circle: int) -> MomentReleases:
        """The batches that the sites of one circle have received."""
        return self._reading(self.batches[circle])

    def _reading(self, batches: Batches) -> MomentReleases:
        known = self.layout, self.setup.costs, self.setup.earlier, self._tuning
        to_come = self._schedule.to_come(batches.facts[:, CLOSED].max(initial=0))
        return MomentReleases(batches, self.blocks, self.frames, *known, to_come)

    def linear_weights(self, site: int) -> tuple[np.ndarray, np.ndarray]:
        """Each model's linear weights of a scaled row, and their standard errors."""
        return linear.row_weights(self.releases(site))

    def arm_effects(self, site: int, *, in_order: bool) -> ArmEffects | None:
        """What releases say of each arm among the campaign's own people, at this site if it can."""
        fitted = self.fits[self.setup.topology.circle_of[site]]
        releases = self.own.releases(site) if self.own and self.closed else fitted.releases
        past = None
        if self.warmed(site) and (self.membership or self.received > len(releases.batches)):
            past = self.membership.past_syncs[site] if self.membership else 0
        if not len(batches := without_past(releases.batches, past)):
            return None
        releases, change = releases._replace(batches=batches), max(self.changes, default=0)
        return arm_effects(releases, fitted.basis, change, in_order=in_order)

    def scorer(self, site: int) -> tuple[str, np.ndarray]:
        """The link, and each model's likeliest weights of a scaled row and its offset."""
        weights = np.zeros((self.blocks.models, self.layout.width + 1))
        weights[:, [-1, *self.layout.columns]] = self.fit_of(site).weights[0]
        return "logistic", weights

    def for_later(self, site: int) -> EarlierEvidence:
        """The evidence that a site's model rests on: its own, if it is unlike the rest."""
        return (fit(self.releases(site)) if self.unlike(site) else self.fit_of(site)).for_later()

    def fit_of(self, site: int) -> LogisticFit:
        """What a site believes: the shared fit, with its own rewards if it departs from that."""
        fitted = self.fits[self.setup.topology.circle_of[site]]
        if not self.own or not (own := self.own.departures.get(site)):
            return fitted
        reward, *others = fitted.posteriors
        reward = reward._replace(mean=own.mean, shared=own.joint, own=own.own)
        return fitted._replace(posteriors=(reward, *others))

    def _row_frame(self) -> np.ndarray:
        frame = np.zeros((self.blocks.dim, self.layout.width + 1))
        frame[:, [-1, *self.layout.columns]] = self.frames[-1, 1 : 1 + self.blocks.dim]
        return frame

    def _refit(self, unsent: np.ndarray) -> None:
        setup, layout, blocks = self.setup, self.layout, self.blocks
        self.fits: list[LogisticFit] = [fit(self._reading(batches)) for batches in self.batches]
        voters = [self.start_policy(each, circle).weights for circle, each in enumerate(self.fits)]
        voters += self.own.weigh() if self.own else []
        self.arrays = LogisticArrays(
            circle_of=self.own.places() if self.own else setup.topology.circle_of,
            voters=np.array(voters),
            costs=np.column_stack(setup.costs) if setup.costs else np.zeros((0, 3)),
            prices=self.pricer.prices if self.pricer else np.zeros((setup.topology.sites, 0)),
            unsent=unsent,
            frame=self._row_frame(),
            strides=np.zeros(0) if blocks.dim or layout.strides is None else layout.strides,
            weights=np.array(blocks.outcomes),
            scratch=np.zeros(2 + blocks.dim),
            rewards=layout.rewards,
            play=blocks.play,
            cells=blocks.cells,
            block_size=blocks.block_size,
        )
        for site in range(setup.topology.sites if self.pricer else 0):
            self._reprice(site)

    def _released(self) -> list[np.ndarray]:
        return [
            self.frames,
            *(x for batches in self.batches for x in (batches.sums, batches.facts)),
        ]

    def _fixed(self) -> dict[str, np.ndarray]:
        fixed = {"owed": self.owed, "frames": self.frames}
        for circle, batches in enumerate(self.batches):
            fixed |= {f"batches/{circle}": batches.sums, f"facts/{circle}": batches.facts}
        return fixed

    def state(self) -> dict[str, np.ndarray]:
        """Everything that changes. What the noise still owes is as secret as the raw sums."""
        counters = [self.seed, self.received, self.past, self.shape.models, self.seen, self.closed]
        counters += [self.carried, self.carried_before, self.released_at]
        changing = {"counters": np.array(counters), "changes": np.array(self.changes, np.int64)}
        return super().state() | changing | (self.pricer.state() if self.pricer else {})

    def _take(self, state: dict[str, np.ndarray]) -> None:
        counters, self.changes = state["counters"].tolist(), state["changes"].tolist()
        self.seed, self.received, self.past, models, self.seen, self.closed = counters[:6]
        self.carried, self.carried_before, self.released_at = counters[6:]
        self.shape = self.shape._replace(models=models)
        self.blocks = self.blocks._replace(models=models)
        self.owed, self.frames, *rest = (state[name] for name in self._fixed())
        self.batches = list(map(Batches, rest[::2], rest[1::2]))

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Take on what `state` gave. The stored prices replace any that a new fit has set."""
        super().restore(state)
        if self.pricer:
            self.pricer.restore(state)
