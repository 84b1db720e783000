"""Between a batch's arrays and the byte strings that a tracker keeps."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def to_rows(table: np.ndarray) -> list[bytes]:
    """The bytes of each `table[i]`.

    >>> from_rows(to_rows(np.arange(4.0).reshape(2, 2)), np.float64).tolist()
    [[0.0, 1.0], [2.0, 3.0]]
    """
    if not table.size:
        return [b""] * len(table)
    flat = np.ascontiguousarray(table).reshape(len(table), -1)
    return flat.view(f"V{flat.shape[1] * flat.itemsize}").ravel().tolist()


def from_rows(rows: Sequence[bytes], dtype: Any) -> np.ndarray:
    """A writable table with a row for each of one or more byte strings of equal length."""
    return np.frombuffer(bytearray().join(rows), dtype).reshape(len(rows), -1)
