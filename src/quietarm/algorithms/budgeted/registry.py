"""Every budgeted policy by name."""

from quietarm.algorithms import fixed
from quietarm.algorithms.planned_index.policy import index
from quietarm.algorithms.published import (
    at_random,
    beta_thompson,
    dp_imed,
    dp_ucb_int,
    mrcb,
    omega_ucb,
    opbm,
    ucb1,
)
from quietarm.algorithms.thompson import policy as thompson
from quietarm.policies.interface import Registry

DEFAULT = index.POLICY.name
POLICIES = Registry(
    [at_random, beta_thompson, dp_imed, dp_ucb_int, mrcb, omega_ucb, opbm, index, thompson, ucb1],
    "quietarm.policies.budgeted",
    DEFAULT,
)
POLICIES[fixed.FIXED] = fixed.POLICY
policy_named = POLICIES.named
