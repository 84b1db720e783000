"""A budgeted bandit's arguments as a store keeps them, and back."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from quietarm.constraints import constraint_from
from quietarm.design.budgeted import Design
from quietarm.errors import StoreError
from quietarm.live.tracker import Store, stored_settings
from quietarm.privacy.settings import LocalPrivacy, Privacy

_RANGES = ("reward_range", "cost_range")


def settings_of(design: Design, policy: str, defaults: tuple[float, float]) -> dict[str, Any]:
    """The arguments as JSON values. A range is one pair, or a list of pairs in the arms' order."""
    ranges = {}
    for name, low, high in zip(_RANGES, design.low.tolist(), design.high.tolist(), strict=True):
        pairs = [list(pair) for pair in zip(low, high, strict=True)]
        ranges[name] = pairs[0] if pairs.count(pairs[0]) == len(pairs) else pairs
    return {
        "constraint": design.constraint.describe(),
        "budget": design.budget,
        "privacy": design.privacy and asdict(design.privacy),
        "local_privacy": isinstance(design.privacy, LocalPrivacy),
        **ranges,
        "horizon": design.horizon,
        "stop": design.stop,
        "policy": policy,
        "policy_in_use": design.policy.name,
        "default_reward": defaults[0],
        "default_cost": defaults[1],
    }


def policy_in_use(store: Store | None, policy: str) -> str:
    """The policy's name, where "auto" keeps the meaning that it had when the store was made."""
    settings = (stored_settings(store) or {}) if policy == "auto" else {}
    return settings.get("policy_in_use", policy) if settings.get("policy") == "auto" else policy


def arguments_from(store: Store, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that made a store."""
    settings = dict(stored_settings(store) or {})
    if settings.pop("kind", None) != "budgeted":
        raise StoreError("This store holds no budgeted bandit. Check its path or address.")
    del settings["policy_in_use"]
    kind = LocalPrivacy if settings.pop("local_privacy") else Privacy
    settings["privacy"] = settings["privacy"] and kind(**settings["privacy"])
    settings["constraint"] = overrides.get("constraint") or constraint_from(settings["constraint"])
    for name in _RANGES:
        if isinstance(settings[name][0], list):
            settings[name] = dict(zip(settings["constraint"].arms, settings[name], strict=False))
    return settings | {"allow_leaks": True, **overrides}
