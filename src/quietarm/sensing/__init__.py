"""Local privacy: people add noise to their own readings, and keep count of what they spend."""

from quietarm.privacy.local import noise_rewards
from quietarm.sensing.ledger import Ledger, Offer, Perturber
from quietarm.sensing.predict import (
    average_error,
    distance_ratio,
    epsilon_for_average,
    epsilon_for_classes,
    epsilon_for_histogram,
    histogram_error,
    reconstruction_error,
)
from quietarm.sensing.tasks import Sensor, Task

__all__ = [
    "Ledger",
    "Offer",
    "Perturber",
    "Sensor",
    "Task",
    "average_error",
    "distance_ratio",
    "epsilon_for_average",
    "epsilon_for_classes",
    "epsilon_for_histogram",
    "histogram_error",
    "noise_rewards",
    "reconstruction_error",
]
