"""The record of a federation's messages, as someone who watches the wires would see it."""

from typing import NamedTuple

import numpy as np

from quietarm.federation.topology import Sends

# Payloads only: a sum is eight bytes, and so is a request to sync. A public key is 32.
WORD, KEY = 8, 32


class Messages(NamedTuple):
    """One entry a message. Time is the number of closed decisions at all sites together."""

    times: np.ndarray
    senders: np.ndarray  # a site, or -1 for the coordinator
    sizes: np.ndarray  # bytes


class Traffic:
    """Totals of `syncs`, `messages` and `bytes`, and the log behind them."""

    def __init__(self) -> None:
        self.syncs = self.messages = self.bytes = 0
        self._exchanges: list[tuple[int, Sends, int]] = []

    def count(self, messages: int, size: int) -> None:
        """Add to the totals only."""
        self.messages += messages
        self.bytes += messages * size

    def record(self, time: int, sends: Sends, size: int) -> None:
        """Add an exchange to the totals and the log."""
        if len(sends.senders):
            self.count(int(sends.counts.sum()), size)
            self._exchanges.append((time, sends, size))

    def log(self) -> Messages:
        """Every recorded message, in order."""
        parts = [np.zeros((3, 0), np.int64)]
        for time, sends, size in self._exchanges:
            parts.append(np.array(np.broadcast_arrays(time, np.repeat(*sends), size)))
        return Messages(*np.concatenate(parts, axis=1))

    def __repr__(self) -> str:
        return f"Traffic(syncs={self.syncs}, messages={self.messages}, bytes={self.bytes})"
