"""From the spec that was studied to the arguments of the bandit that is served."""

import json
import warnings
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from quietarm.errors import InvalidInput, QuietarmWarning
from quietarm.settings.budgeted import BudgetedSettings
from quietarm.settings.contextual import ContextualSettings
from quietarm.spec.campaign import CampaignSpec
from quietarm.spec.contextual import is_inline
from quietarm.spec.jobs import spec_from
from quietarm.spec.load import read_toml
from quietarm.spec.service import ServiceSection
from quietarm.store.opening import CHANGEABLE
from quietarm.store.tracker import stored_settings

# How drafts marked their ranges before they had from_data.
_OLD_DRAFT = b"# Read from the data: replace with declared"
# The policy, its options and the ladders that prices imply are resolved when a campaign starts.
_MAY_DIFFER = {"policy", "policy_in_use", "options", "ladders", *CHANGEABLE}


@dataclass(frozen=True)
class Served:
    """A campaign to serve. `federation` places a site, and is empty for a lone bandit."""

    spec: CampaignSpec
    path: Path
    job: str
    title: str | None
    store: str
    service: ServiceSection
    federation: Mapping[str, Any]

    def arguments(self) -> dict[str, Any]:
        """The bandit's arguments. Values that were read from private data are refused."""
        spec = self.spec
        if _OLD_DRAFT in self.path.read_bytes() and not spec.from_data:
            raise InvalidInput(
                f"{self.path}: a comment says that its ranges were read from the data, which is "
                "not private. Declare them without looking at any record, then delete that comment."
            )
        if guessed := spec.from_data:
            raise InvalidInput(
                f"{self.path}: the ranges in {', '.join(guessed)} were read from the data, which "
                "is not private. Declare them without looking at any record, then delete from_data."
            )
        if missing := spec.undeclared():
            study = "A study may read ranges from the data, but a live campaign must declare them. "
            raise InvalidInput(
                f"{self.path}: {missing[0]} is missing. {study * bool(spec.problem)}Add it."
            )
        return spec.arguments(**self._implied()) | {"store": self.store}

    def is_like(self, kept: Mapping[str, Any]) -> bool:
        """Whether a store's settings can be compared with these. A site's are in its manifest."""
        return kept["kind"] == self.job and not self.federation

    def edited_keys(self, kept: dict[str, Any]) -> list[str]:
        """The settings in which the spec differs from a store that it `is_like`."""
        kind: Any = BudgetedSettings if self.job == "budgeted" else ContextualSettings
        wanted = json.loads(json.dumps(kind.among(self._as_started(kept).arguments()).stored()))
        kept = kind.upgraded(kept)
        return sorted(key for key in wanted.keys() - _MAY_DIFFER if kept.get(key) != wanted[key])

    def _as_started(self, kept: Mapping[str, Any] | None) -> Self:
        """The spec with the store's own earlier model, whose file a readout may have replaced."""
        named, model = getattr(self.spec, "start_from", None), (kept or {}).get("start_from")
        if named is None or model is None or is_inline(named):
            return self
        return replace(self, spec=self.spec.model_copy(update={"start_from": model}))

    def edit_warning(self) -> str | None:
        """What to tell someone who has edited the spec since its campaign started."""
        keys = []
        with suppress(InvalidInput):  # A spec that could not start a campaign may still name one.
            if (kept := stored_settings(self.store)) and self.is_like(kept):
                keys = self.edited_keys(kept)
        if not keys:
            return None
        money = f" To change its money, run `quietarm budget {self.path}`." * ("budget" in keys)
        return (
            f"The campaign keeps the settings that it started with, and not {self.path.name}'s "
            f"{', '.join(keys)}. Undo that edit, or start another campaign from a copy of the spec "
            f"under a new name.{money}"
        )

    def open(self, kind: Any, store: str) -> Any:
        """The campaign's bandit of this class, after the warm start that the spec asks for.

        The table is read only until one process has released it. A lone bandit's is read before
        its store is made, so that a mistake in it leaves nothing behind. The file of an earlier
        model is read only until the store has it.
        """
        kept = stored_settings(store) if getattr(self.spec, "start_from", None) else None
        arguments = self._as_started(kept).arguments() | {"store": store}
        implied = "ladders" in arguments and "ladders" not in self.spec.declared()
        if implied and (kept := stored_settings(store)) and not kept.get("ladders"):
            del arguments["ladders"]  # the campaign began before its prices were a ladder
        if self.spec.warm_start is None:
            return kind(**arguments)
        from quietarm.simulate.past import read_past

        past = None
        if not self.federation and stored_settings(store) is None:
            past = read_past(self.spec, kind.settings_type.among(arguments).arguments())
        with ExitStack() as failing:
            bandit = failing.enter_context(kind(**arguments))
            with bandit.tracker.untimed:
                cold = not bandit._warmed
            if cold:
                for doubt in self.spec.doubts_about_the_start():
                    warnings.warn(f"{self.path}: {doubt}", QuietarmWarning, stacklevel=1)
                past = past or read_past(self.spec, bandit.settings.arguments())
                try:
                    with bandit.tracker:
                        if not bandit._warmed:  # another replica may have been quicker
                            past.warm(bandit, past.all)
                except InvalidInput as error:
                    raise InvalidInput(
                        f"{self.path}: [warm_start] cannot be used: {error} Or remove it."
                    ) from None
            failing.pop_all()
        return bandit

    def _implied(self) -> dict[str, Any]:
        """What the problem implies and the spec leaves unsaid, such as the arms."""
        spec = self.spec
        if self.federation or spec.problem is None:
            return {}
        if (implied := spec.implied()) is not None:
            return implied
        from quietarm.simulate.sources import source_of

        if spec.problem.kind == "table":
            warnings.warn(
                f"{self.path}: the arms' names were read from the table. List them in the spec, "
                "so that the service does not depend on it.",
                QuietarmWarning,
                stacklevel=1,
            )
        return source_of(spec).arguments


def load_service(path: Path, settings: dict[str, Any] | None = None) -> Served:
    """The campaign in a spec's file, or in `settings` that were read from it.

    Its store is NAME.db beside the file, unless it names another.
    """
    spec = spec_from(settings or read_toml(path), source=str(path), folder=path.parent)
    store = spec.store or str(path.with_suffix(".db"))
    return Served(spec, path, spec.job, spec.title, store, spec.service, spec.site())
