"""A fast random stream for kernels: exploration, simulated worlds and simulated noise.

It is SplitMix64 (Steele, Lea and Flood, 2014), whose whole state is one word in an array. It is
predictable, so live privacy noise never comes from here.
"""

import math
import secrets

import numpy as np

from quietarm._jit import kernel


def new_stream(*seed: int) -> np.ndarray:
    """A stream fixed by the given non-negative integers, or a fresh one if there are none."""
    return np.random.SeedSequence(seed or secrets.randbits(128)).generate_state(1, np.uint64)


@kernel
def scramble(word: np.uint64) -> np.uint64:
    """A one-to-one mix of 64 bits, for making a stream's state from a counter."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def bits(stream: np.ndarray) -> np.uint64:
    """The next 64 random bits."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    return scramble(stream[0])


@kernel
def uniform(stream: np.ndarray) -> float:
    """A draw from the open interval (0, 1)."""
    return (float(bits(stream) >> np.uint64(12)) + 0.5) / 2.0**52


@kernel
def below(stream: np.ndarray, limit: int) -> int:
    """A whole number from 0 to `limit` - 1."""
    return int(uniform(stream) * limit)


@kernel
def normal(stream: np.ndarray) -> float:
    """A standard normal draw."""
    radius = math.sqrt(-2.0 * math.log(uniform(stream)))
    return radius * math.cos(2.0 * math.pi * uniform(stream))
