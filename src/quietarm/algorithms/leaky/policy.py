"""The records of the published algorithms. They act on raw data, so their learner runs them."""

from quietarm._checks import positive
from quietarm.policies.interface import Policy, at_most

_WIDTH = {"exploration": at_most(1e12)}
_SHIFT = _WIDTH | {"shift": at_most(1e12, positive)}

POLICIES = (
    Policy(name="linucb", label="LinUCB", releases="local", checks=_WIDTH),
    Policy(
        name="feducb",
        label="FedUCB",
        releases="local",
        checks=_SHIFT | {"threshold": at_most(1e12, positive)},
    ),
    Policy(name="zhou-chowdhury", label="Zhou and Chowdhury", releases="local", checks=_SHIFT),
)
