"""Differentially private bandits: under a budget, over matroids and across sites."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from quietarm.errors import (
    BudgetExhausted,
    BudgetReserved,
    HorizonReached,
    InvalidInput,
    QuietarmError,
)

if TYPE_CHECKING:
    from quietarm.constraints import AnyOf, Graphic, Matroid, Partition, Transversal, Uniform
    from quietarm.live.budgeted.bandit import BudgetedBandit
    from quietarm.live.contextual import ContextualBandit
    from quietarm.live.contextual.model import Model
    from quietarm.live.federation import Federation
    from quietarm.live.pooling import pool
    from quietarm.network.site import Site
    from quietarm.privacy.settings import LocalPrivacy, Privacy
    from quietarm.service.client import Client
    from quietarm.study import Study

__version__ = "0.3.0"

__all__ = [
    "AnyOf",
    "BudgetExhausted",
    "BudgetReserved",
    "BudgetedBandit",
    "Client",
    "ContextualBandit",
    "Federation",
    "Graphic",
    "HorizonReached",
    "InvalidInput",
    "LocalPrivacy",
    "Matroid",
    "Model",
    "Partition",
    "Privacy",
    "QuietarmError",
    "Site",
    "Study",
    "Transversal",
    "Uniform",
    "pool",
]

# Loaded on first use, so that `quietarm --help` does not wait for Numba.
_HOMES = {
    "AnyOf": "constraints",
    "BudgetedBandit": "live.budgeted.bandit",
    "Client": "service.client",
    "ContextualBandit": "live.contextual",
    "Federation": "live.federation",
    "Graphic": "constraints",
    "LocalPrivacy": "privacy.settings",
    "Matroid": "constraints",
    "Model": "live.contextual.model",
    "Partition": "constraints",
    "Privacy": "privacy.settings",
    "Site": "network.site",
    "Study": "study",
    "Transversal": "constraints",
    "Uniform": "constraints",
    "pool": "live.pooling",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'quietarm' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"quietarm.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
