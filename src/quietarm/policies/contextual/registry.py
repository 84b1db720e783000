"""Every contextual policy by name."""

from quietarm.policies.interface import Registry

DEFAULT, LINEAR = "logistic-thompson", "toeplitz-thompson"
POLICIES = Registry("quietarm.policies.contextual", DEFAULT)
LABELS = {name: POLICIES[name].label for name in sorted(POLICIES, key=lambda name: name != DEFAULT)}
