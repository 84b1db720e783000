"""Every contextual policy by name."""

from quietarm.algorithms import fixed
from quietarm.algorithms.leaky import policy as leaky
from quietarm.algorithms.linear import policy as linear
from quietarm.algorithms.logistic.policy import voters as logistic
from quietarm.policies.interface import Registry

DEFAULT, LINEAR = logistic.POLICIES[0].name, linear.POLICY.name
LOGISTIC = tuple(policy.name for policy in logistic.POLICIES)
POLICIES = Registry([logistic, leaky, linear], "quietarm.policies.contextual", DEFAULT)
POLICIES[fixed.FIXED] = fixed.WITH_FEATURES
LABELS = {name: policy.label for name, policy in POLICIES.items()}
