"""An engine's arrays in a store, of which a commit writes only what changed.

The writable arrays are laid end to end in one *image*: four bytes of length, a JSON list of each
array's [name, dtype, shape, stamp], then their bytes. The image is cut into pages. A read-only
array has a row of its own, and its stamp is the commit that wrote it and its checksum.
"""

import json
import zlib
from itertools import compress, count
from operator import is_not
from typing import Any

import numpy as np

from quietarm.errors import StoreError
from quietarm.store import statements
from quietarm.store.database import Database
from quietarm.store.schema import arrays, pages

# Two fit in a page of SQLite, and PostgreSQL keeps one inside its row.
PAGE = 1920


class StoredState:
    """What one process knows the store to hold. After a failure, start a new one."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._image = b""
        # For each array that was last saved: its name, itself, its entry in the header, its bytes.
        self._names: list[str] | None = None
        self._arrays: list[Any] = []
        self._layout: list[tuple[Any, ...]] = []
        self._parts: list[Any] = []
        self._header = b""
        self._fixed: dict[str, tuple[np.ndarray, list[int]]] = {}
        self.commits = 0
        self.checksum = 0

    def load(self, commits: int, checksum: int) -> dict[str, np.ndarray] | None:
        """The arrays at a later commit, read as far as they differ, or None if none does."""
        image = bytearray(self._image)
        for number, data in sorted(
            self._database.run(statements.NEWER_PAGES, {"since": self.commits})
        ):
            image[number * PAGE : (number + 1) * PAGE] = data
        self._verify(image, checksum)
        if image == self._image:
            self.commits = commits
            return None
        offset = 4 + int.from_bytes(image[:4], "little")
        state, fixed = {}, {}
        for name, dtype, shape, stamp in json.loads(image[4:offset]):
            if stamp:
                state[name] = self._load_fixed(name, dtype, shape, stamp)
                fixed[name] = state[name], stamp
            else:
                state[name] = np.ndarray(shape, dtype, image, offset).copy()
                offset += state[name].nbytes
        self._image, self._fixed = bytes(image), fixed
        self._arrays = [None] * len(self._arrays)  # a read-only one may have been written over
        self.commits, self.checksum = commits, checksum
        return state

    def save(self, state: dict[str, np.ndarray]) -> bool:
        """Write what differs as the next commit, and say whether anything did."""
        names, arrays = list(state), list(state.values())
        if reshaped := names != self._names:
            self._names = names
            self._arrays, self._parts = [None] * len(names), [b""] * len(names)
            self._layout = [()] * len(names)
        for place in compress(count(), map(is_not, arrays, self._arrays)):
            reshaped |= self._take(place, names[place], arrays[place])
        if reshaped:
            self._lay_out()
        image = b"".join([self._header, *self._parts])
        # The image never shrinks, so no page has to be deleted.
        image = image.ljust(max(-(-len(image) // PAGE) * PAGE, len(self._image)), b"\0")
        if image == self._image:
            return False
        self._save_pages(image)
        self._image, self.checksum = image, zlib.crc32(image)
        return True

    def _take(self, place: int, name: str, array: np.ndarray) -> bool:
        """Take in an array that is not the object last saved. True if the header must change."""
        flags, stamp, self._arrays[place] = array.flags, None, array
        # A NumPy scalar is read-only too, but is new every time.
        if not flags.writeable and array.ndim:
            stamp, self._parts[place] = self._save_fixed(name, array), b""
        elif flags.writeable and flags.c_contiguous:
            self._parts[place] = array.data  # a view, which will show later changes too
        else:
            self._parts[place], self._arrays[place] = array.tobytes(), None
        before, self._layout[place] = self._layout[place], (name, array.dtype, array.shape, stamp)
        return before != self._layout[place]

    def _lay_out(self) -> None:
        layout = self._layout
        if any(dtype.kind in "OV" for _, dtype, _, _ in layout):
            raise TypeError("An engine's state must be arrays of plain numbers or text.")
        text = json.dumps([(name, kind.str, *rest) for name, kind, *rest in layout]).encode()
        self._header = len(text).to_bytes(4, "little") + text
        for name in self._fixed.keys() - {name for name, _, _, stamp in layout if stamp}:
            self._database.run(statements.DELETE_ARRAY, {"name": name})
            del self._fixed[name]

    def _save_pages(self, image: bytes) -> None:
        before, numbers, data = self._image, [], []
        for start in range(0, len(image), PAGE):
            if not before.startswith(page := image[start : start + PAGE], start):
                numbers.append(start // PAGE)
                data.append(page)
        self._database.write(
            "UPSERT", pages, {"number": numbers, "data": data}, written=self.commits + 1
        )

    def _save_fixed(self, name: str, array: np.ndarray) -> list[int]:
        known, stamp = self._fixed.get(name, (None, []))
        if known is array:
            return stamp
        data = array.tobytes()
        if known is None or known.tobytes() != data:
            self._database.write("UPSERT", arrays, {"name": [name]}, data=data)
            stamp = [self.commits + 1, zlib.crc32(data)]
        self._fixed[name] = array, stamp
        return stamp

    def _load_fixed(self, name: str, dtype: str, shape: list[int], stamp: list[int]) -> np.ndarray:
        known, known_stamp = self._fixed.get(name, (None, []))
        if known is not None and known_stamp == stamp:
            same = known.shape == tuple(shape) and known.dtype == dtype
            return known if same else np.ndarray(shape, dtype, known.tobytes())
        rows = self._database.run(statements.ARRAY, {"name": name})
        data = rows[0].data if rows else b""
        self._verify(data, stamp[1])
        return np.ndarray(shape, dtype, data)

    def _verify(self, data: bytes | bytearray, checksum: int) -> None:
        if zlib.crc32(data) != checksum:
            raise StoreError(
                f"The store {self._database.name} is damaged: its state does not match its "
                "checksum. It was left as it was. Use a backup."
            )
