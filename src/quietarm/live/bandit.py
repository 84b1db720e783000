"""What both kinds of bandit share: opening a store, the guarantee, pausing, and their display."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from typing import Any, ClassVar, Self, TypeVar

from quietarm._checks import shown
from quietarm._display import Displayed, Summary
from quietarm._values import Arm, place_of
from quietarm.errors import InvalidInput, QuietarmError, QuietarmWarning, StoreError, UnsafeUse
from quietarm.live.budgeting import Budgeting, check_future
from quietarm.live.engine import Engine
from quietarm.live.readout import readout_of
from quietarm.live.results import Readout
from quietarm.policies.interface import Registry
from quietarm.privacy.guarantee import Guarantee
from quietarm.settings.base import Settings
from quietarm.store.tracker import DecisionTracker, Store, stored_settings

S = TypeVar("S", bound=Settings)
_RESTORED = "what the original of this store released after it was copied, which adds as much again"


class Bandit(Budgeting, Displayed):
    """A decision tracker in front of an engine. `settings` names the policy that is in use."""

    settings_type: ClassVar[type[Settings]]
    _policies: ClassVar[Registry]
    _engine: Engine

    def _resumed(self, settings: S, store: Store | None) -> S:
        """The settings, where "auto" keeps the meaning that it had when the store was made."""
        if settings.policy != "auto" or not (kept := stored_settings(store)):
            return settings
        policy = self._policies.get(settings.upgraded(kept).get("policy", ""))
        return replace(settings, policy=policy.name) if policy and policy.automatic else settings

    def _open(
        self,
        store: Store | None,
        clock: Callable[[], float],
        *,
        public_tickets: bool = False,
        more: Mapping[str, Any] | None = None,
    ) -> None:
        """Put the engine behind a tracker. A store keeps `more` along with the settings."""
        engine = self._engine
        guarantee, asked = engine.guarantee, engine.settings
        if guarantee.leaks and not asked.allow_leaks:
            raise UnsafeUse(
                f"policy {shown(engine.policy.name)} does not deliver the privacy that it claims: "
                f'{" ".join(guarantee.leaks)} Use policy="auto", or pass allow_leaks=True.'
            )
        self.policy = engine.policy.name
        self.settings = settings = replace(asked, policy=self.policy, options=engine.options)
        if settings.ends and stored_settings(store) is None:
            check_future(datetime.fromisoformat(str(settings.ends)), clock())
        self.tracker = DecisionTracker(
            engine,
            kind=settings.kind,
            settings={**settings.stored(), **(more or {})},
            upgrade=settings.upgraded,
            visits=None if settings.privacy is None else guarantee.visits,
            store=store,
            deadline=settings.deadline,
            max_open=settings.max_open,
            log=settings.log,
            public_tickets=public_tickets,
            clock=clock,
            timed=engine.limits.timed,
        )
        if engine.budget and (warning := engine.budget.terms.warning()):
            warnings.warn(warning, QuietarmWarning, stacklevel=3)

    @classmethod
    def reopen(cls, store: Store, **overrides: Any) -> Self:
        """Resume a store without repeating the arguments that made it.

        Args:
            store: The store's path or address.
            **overrides: Arguments that a store cannot keep: a `clock`, or a `constraint` that has
                an oracle.
        """
        kept, kind = stored_settings(store) or {}, cls.settings_type.kind
        if kept.get("kind") != kind:
            raise StoreError(f"This store holds no {kind} bandit. Check its path or address.")
        return cls(**cls._arguments_from(kept, {"store": store, **overrides}))

    @classmethod
    def _arguments_from(cls, kept: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
        return cls.settings_type.arguments_from(kept, overrides)

    @property
    def guarantee(self) -> Guarantee:
        """What is promised, and what is not. `str()` explains it."""
        with self.tracker.reading as tracker:
            record = self._engine.guarantee
            if tracker.restored and record.private:
                return replace(record, not_covered=(*record.not_covered, _RESTORED))
            return record

    def pause(self, arm: Arm) -> None:
        """Stop giving an arm. Its open decisions can still be answered.

        Args:
            arm: The arm's name. A full set then means as full as the other arms allow.
        """
        self._set_active(arm, False)

    def resume(self, arm: Arm) -> None:
        """Give a paused arm again.

        Args:
            arm: The arm's name.
        """
        self._set_active(arm, True)

    def _set_active(self, arm: Arm, active: bool) -> None:
        with self.tracker:
            if not self._engine.places:
                raise InvalidInput(
                    "This bandit has no arms=. Leave the row out of actions instead."
                )
            engine = self._engine
            place = place_of(arm, engine.places)
            if not active and place in [engine.places[each] for each in self.settings.controls]:
                raise InvalidInput(f"Arm {shown(arm)} is the control, so it cannot be paused.")
            engine.set_active(place, active)

    def finish(self) -> None:
        """Make no more decisions, and release the feedback that is still waiting for its batch.

        Open decisions still take feedback, and are released when the last of them has closed.
        Finishing again changes nothing.
        """
        with self.tracker as tracker:
            self._engine.finish(tracker.open_count)

    def readout(self) -> Readout:
        """What the campaign has earned: the lift over the holdout, and each arm's result.

        It comes from releases, so it is safe to share, and asking spends no privacy.
        """
        with self.tracker.reading as tracker:
            engine = self._engine
            arms = dict(zip(engine.places, engine.arm_means(), strict=True))
            return readout_of(
                engine.holdout,
                arms,
                controls=self.settings.controls,
                deadline=self.settings.deadline is not None,
                unfunded=engine.limits.unfunded[0],
                modelled=engine.models_arms,
                decisions=tracker.issued,
                still_open=tracker.open_count,
                finished=engine.finished,
                planned=engine.limits.horizon,
                spend=engine.spend(),
                visits=engine.guarantee.visits,
            )

    def _with_returning(
        self, people: list[Any], open_rows: Callable[[list[int]], object]
    ) -> list[int]:
        """Each person's open decision, once `open_rows` has made one for those who have none.

        The ids end where the money does.
        """
        tracker = self.tracker
        people = tracker.hashed_people(people)
        ids, new = tracker.offers(people)
        if new:
            first = tracker.issued + 1
            open_rows(new)
            tracker.keep_offers([people[row] for row in new], range(first, tracker.issued + 1))
        return list(takewhile(lambda id: id <= tracker.issued, ids))

    def _table(self) -> Sequence[Sequence[str]]:
        raise NotImplementedError

    def _summary(self) -> Summary:
        """Public facts and releases only, so that a bandit is safe to print."""
        title, horizon = f"{type(self).__name__}, policy {self.policy}", self._engine.limits.horizon
        try:
            with self.tracker.reading as tracker:
                engine = self._engine
                facts = [
                    f"{tracker.issued:,}{f' of {horizon:,}' if horizon else ''} decisions",
                    f"{tracker.open_count:,} open",
                    f"{engine.releases_made:,} releases",
                    *([f"budget {engine.budget.amount:,.10g}"] if engine.budget else []),
                    *(["finished"] if engine.finished else []),
                ]
                lines = [engine.guarantee.headline(), ", ".join(facts) + "."]
                return Summary(title, lines, self._table())
        except QuietarmError as error:
            return Summary(title, [str(error)])
