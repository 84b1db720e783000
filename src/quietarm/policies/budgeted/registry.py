"""Every budgeted policy by name."""

from quietarm.policies.interface import Registry

DEFAULT = "planned-index"
POLICIES = Registry("quietarm.policies.budgeted", DEFAULT)
policy_named = POLICIES.named
