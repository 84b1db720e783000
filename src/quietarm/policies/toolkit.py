"""All that the writer of a policy needs. The manual has an example for each job."""

from quietarm._checks import number, one_of, positive, whole
from quietarm._jit import kernel, lean
from quietarm._random import below, normal, uniform
from quietarm.policies.budgeted.common import best_scaled_ratio, noisy_mean, try_unseen
from quietarm.policies.budgeted.interface import choose
from quietarm.policies.contextual.interface import chances
from quietarm.policies.contextual.ridge import fit
from quietarm.policies.interface import Policy
from quietarm.releases.arms import COST, REWARD, ArmReleases, Campaign
from quietarm.releases.linear import LinearReleases

__all__ = [
    "COST",
    "REWARD",
    "ArmReleases",
    "Campaign",
    "LinearReleases",
    "Policy",
    "below",
    "best_scaled_ratio",
    "chances",
    "choose",
    "fit",
    "kernel",
    "lean",
    "noisy_mean",
    "normal",
    "number",
    "one_of",
    "positive",
    "try_unseen",
    "uniform",
    "whole",
]
