"""A model that could not fit in memory is refused before any room is made for it."""

import json
import subprocess
import sys

import pytest

CALLS = [
    "ContextualBandit(dim=10**9, privacy=None)",
    "ContextualBandit(dim=10**9, arms=['a', 'b'], privacy=Privacy(1))",
    "ContextualBandit(dim=3000, arms=range(1000), privacy=None)",
    "ContextualBandit(dim=3000, arms=range(1000), privacy=None, policy='linucb')",
    "ContextualBandit(dim=2, arms=range(10**9), privacy=None)",
    "ContextualBandit(dim=2, arms=itertools.count(), privacy=None)",
    "ContextualBandit(dim=2, arms=['a'], privacy=None).add_arms(range(10**30))",
    "ContextualBandit(dim=500, arms=['a'], privacy=None).add_arms(range(10**4))",
    "ContextualBandit(features={'x': range(10**9)}, privacy=None)",
    "ContextualBandit(features={'x': {'categories': range(10**9)}}, privacy=None)",
    "ContextualBandit(features={'x': {'vector': 10**9}}, privacy=None)",
    "ContextualBandit(features={str(i): {'vector': 3000} for i in range(10**5)}, privacy=None)",
    "Federation(sites=10**9, dim=2, privacy=None)",
    "Federation(sites=10**4, dim=1000, privacy=None)",
    "Federation(sites=2, dim=10**9, privacy=None)",
    "Uniform(range(10**9))",
    "Partition({'x': range(10**9)})",
    "Transversal({'x': range(10**9)})",
]
PROGRAM = """
import itertools, json, resource, sys
from quietarm import *

ContextualBandit(dim=2, arms=["a"], privacy=None)
with open("/proc/self/statm") as sizes:
    most = int(sizes.read().split()[0]) * resource.getpagesize() + 2**29
resource.setrlimit(resource.RLIMIT_AS, (most, most))
for call in sys.argv[1:]:
    try:
        print(json.dumps(repr(eval(call))))
    except InvalidInput as error:
        print(json.dumps(str(error)))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory as Linux does")
def test_huge_sizes_are_refused_under_a_cap_on_memory():
    done = subprocess.run([sys.executable, "-c", PROGRAM, *CALLS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for call, message in zip(CALLS, map(json.loads, done.stdout.splitlines()), strict=True):
        assert "he most" in message, call
