"""The record of a policy, and the registry that finds policies by name. Both jobs use them."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

from quietarm._checks import not_negative, one_of, shown, suggestion, whole
from quietarm._values import mapping
from quietarm.errors import InvalidInput

Check = Callable[[Any, str], Any]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A way of choosing. It is handed releases, never raw sums, so it inherits their guarantee.

    Attributes:
        name: What `policy=` calls it.
        label: What reports call it.
        releases: The releases that it reads, which decide its learner. A budgeted policy reads
            "clipped" (batches that its `plan` shapes), "batched" (each observation is noised once,
            in batches that grow), "doubling" (batches of 1, 2, 4, ... with Laplace noise), "hybrid"
            (a counter that releases after every observation), "interval" (DP-UCB-INT's repeated
            releases, whose ε is nominal) or "exact" (no noise, so it needs `privacy=None`). A
            contextual one reads "linear" (noisy sums for a linear model) or "moments" (a logistic
            fit to weighted sums, from which it draws voters), or is "local" (a published algorithm
            that its learner runs).
        start: Makes the NamedTuple for which the policy's kernel is registered. Its keyword-only
            arguments are the policy's options.
        plan: For a budgeted policy that has no kernel, plans the rounds until the next release.
        checks: A check for each option that is not simply a number of at least zero.
        paces: Whether it spreads the budget over a horizon.
        leaks: The ways in which a published algorithm breaks the guarantee.
        automatic: Whether `policy="auto"` may mean it, or once did. A store keeps such a policy.
        by_arm: Whether its options are the arms' shares, which the settings check.
    """

    name: str
    label: str
    releases: str
    start: Callable[..., Any] = tuple
    plan: Callable[..., Any] | None = None
    checks: Mapping[str, Check] = field(default_factory=dict, hash=False)
    paces: bool = False
    leaks: tuple[str, ...] = ()
    automatic: bool = False
    by_arm: bool = False

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The options that `start` takes, with their defaults."""
        parameters = inspect.signature(self.start).parameters.values()
        return {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}

    def checked(self, options: Any, **learners: Check) -> dict[str, Any]:
        """The options that a user gave, which may include those of the policy's learner."""
        if self.by_arm:
            return dict(options or {})
        checks = {name: _check_like(default) for name, default in self.defaults.items()}
        checks |= {**learners, **self.checks}
        given = {} if options is None else mapping(options, "options", '{"exploration": 0.5}')
        for name in given.keys() - checks.keys():
            hint = suggestion(name, checks) if checks else "It takes none."
            raise InvalidInput(f"{self.name} has no option {shown(name)}. {hint}")
        return {name: checks[name](value, f"The option {name}") for name, value in given.items()}


def at_most(most: float, check: Check = not_negative) -> Check:
    """A check that also refuses numbers above `most`."""

    def checked(value: Any, place: str) -> Any:
        if (result := check(value, place)) > most:
            raise InvalidInput(f"{place} is {value}. It must be from 0 to {most:g}.")
        return result

    return checked


def _check_like(default: Any) -> Check:
    if isinstance(default, str):
        return lambda value, _: value  # `start` knows the words that it takes
    return whole if type(default) is int else at_most(1e12)


class Registry(dict[str, Policy]):
    """The policies of the `built_in` modules, and of any files that a user puts in `package`.

    A module adds one policy as `POLICY`, or several as `POLICIES`.
    """

    def __init__(self, built_in: list[ModuleType], package: str, default: str) -> None:
        self.default = default
        files = pkgutil.iter_modules(import_module(package).__path__)
        for module in built_in + [import_module(f"{package}.{file.name}") for file in files]:
            names = vars(module)
            own = [names["POLICY"]] if "POLICY" in names else names.get("POLICIES", ())
            self.update({policy.name: policy for policy in own})

    def named(self, name: str) -> Policy:
        """The policy of this name, where "auto" is the default."""
        return self[self.default if one_of(name, ["auto", *self], "policy") == "auto" else name]
