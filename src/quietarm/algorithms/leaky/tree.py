"""Binary-tree noise for a running sum, as the published federated algorithms use it."""

import math

import numpy as np

from quietarm.privacy.noise import Noise


def tree_depth(batches: int) -> int:
    """The number of nodes that hold any one batch (m)."""
    return 1 + math.ceil(math.log2(batches))


def tree_noise(
    nodes: np.ndarray, batch: int, scales: np.ndarray, sites: int, noise: Noise
) -> np.ndarray:
    """The noise in the sum of `sites` trees' running sums, after batch 1, 2, ...

    `nodes` holds each level's latest noise, summed over the sites. Batch j completes the node at
    the level of j's lowest set bit, and the running sum reads one node for each set bit.
    """
    level = (batch & -batch).bit_length() - 1
    nodes[:level] = 0
    for scale in np.unique(scales):
        entries = scales == scale
        draws = noise.gaussian(scale, sites * int(entries.sum()))
        nodes[level, entries] = draws.reshape(sites, -1).sum(axis=0)
    return nodes.sum(axis=0)
