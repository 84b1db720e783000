"""How a setting is declared, and the settings that both kinds of bandit have.

A new option is one field here or in a subclass, and one keyword of the constructor. Stores,
`reopen`, specs and the service read the fields. A store made before the field existed takes its
default, so that default must mean "as before".
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, asdict, dataclass, field, fields
from typing import Any, ClassVar, Self

from quietarm._checks import flag, number, scalar, seconds, whole
from quietarm._values import mapping
from quietarm.privacy.settings import LocalPrivacy, Privacy, any_privacy

MAX_OPEN = 1_000_000


def setting(
    check: Callable[[Any, str], Any] | None = None, default: Any = MISSING, *, stored: bool = True
) -> Any:
    """Declare a setting. `check(value, name)` gives its plain form, and is not shown a None that
    is the default. Without a check, the class checks it along with the others."""
    return field(default=default, metadata={"check": check, "stored": stored})


def _options(given: Any, place: str) -> dict[str, Any]:
    return mapping(given, place, '{"exploration": 0.5}')


@dataclass(frozen=True, kw_only=True, eq=False)
class Settings:
    """A bandit's arguments, checked and in their plain form. `store` and `clock` are not among
    them, since they say where a campaign runs and not what it is."""

    kind: ClassVar[str]

    privacy: Privacy | LocalPrivacy | None = setting(lambda given, _: any_privacy(given))
    horizon: int | None = setting(whole, None)
    policy: str = setting(default="auto")
    options: dict[str, Any] | None = setting(_options, None)
    deadline: float | None = setting(seconds, None)
    default_reward: float | None = setting(number, None)
    max_open: int | None = setting(whole, None)
    log: bool = setting(flag, False)
    allow_leaks: bool = setting(lambda given, _: scalar(given) is True, False, stored=False)

    def __post_init__(self) -> None:
        for each in fields(self):
            value, check = getattr(self, each.name), each.metadata["check"]
            if check and not (value is None and each.default is None):
                self._set(**{each.name: check(value, each.name)})
        self._set(options=self.options or {}, max_open=self.max_open or MAX_OPEN)

    def _set(self, **values: Any) -> None:
        vars(self).update(values)

    @classmethod
    def declared(cls) -> dict[str, Field[Any]]:
        """Each setting by name, with its `type`, its `default` and `metadata["check"]`."""
        return {each.name: each for each in fields(cls)}

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """The settings among a constructor's arguments."""
        return cls(**{name: arguments[name] for name in cls.declared() if name in arguments})

    def arguments(self) -> dict[str, Any]:
        """The keywords that give these settings."""
        return {name: getattr(self, name) for name in self.declared()}

    def stored(self) -> dict[str, Any]:
        """The settings as a store keeps them, in JSON values."""
        kept = (name for name, each in self.declared().items() if each.metadata["stored"])
        privacy = self.privacy and asdict(self.privacy)
        return {name: getattr(self, name) for name in kept} | {"privacy": privacy}

    @classmethod
    def upgraded(cls, kept: Mapping[str, Any]) -> dict[str, Any]:
        """What any release stored, as this one would store it."""
        if kept["kind"] != cls.kind:
            return dict(kept)
        defaults = {
            name: each.default
            for name, each in cls.declared().items()
            if each.metadata["stored"] and each.default is not MISSING
        }
        return defaults | {"options": {}} | dict(kept)

    @classmethod
    def arguments_from(
        cls, kept: Mapping[str, Any], overrides: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The keywords that made a store, except where they are overridden."""
        kept, declared = cls.upgraded(kept), cls.declared()
        privacy = kept["privacy"] and (LocalPrivacy if kept.get("local_privacy") else Privacy)(
            **kept["privacy"]
        )
        arguments = {name: value for name, value in kept.items() if name in declared}
        return arguments | {"privacy": privacy, "allow_leaks": True} | dict(overrides)
