"""Every budgeted policy by name. A file in this folder adds one by defining `POLICY`."""

import pkgutil
from importlib import import_module
from pathlib import Path

from quietarm._checks import one_of
from quietarm.policies.budgeted.interface import Policy

DEFAULT = "batched-thompson"

_MODULES = [
    import_module(f"{__package__}.{found.name}")
    for found in pkgutil.iter_modules([str(Path(__file__).parent)])
    if found.name != "registry"
]
POLICIES: dict[str, Policy] = {
    module.POLICY.name: module.POLICY for module in _MODULES if hasattr(module, "POLICY")
}


def policy_named(name: str) -> Policy:
    """The policy of this name, where "auto" is the default."""
    one_of(name, ["auto", *POLICIES], "policy")
    return POLICIES[DEFAULT if name == "auto" else name]
