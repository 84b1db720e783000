"""The cache of compiled kernels is never stale, and never a reason to fail."""

import shutil
from typing import NamedTuple

import numpy as np
import pytest

from quietarm._jit import generic, kernel

SOURCE = """
STEP = {step}

@kernel
def inner(x, by=1):
    return x {sign} STEP * by

@kernel
def outer(x):
    {comment}
    return 2 * inner(x, by=1) + inner(0)
"""


def load(step=1, sign="+", comment="", module="quietarm.made_up"):
    """A kernel as a new process would find it."""
    names = {"__name__": module, "kernel": kernel}
    exec(SOURCE.format(step=step, sign=sign, comment=comment), names)
    return names["outer"]


def run(outer):
    """The result, and whether it came from the cache."""
    return outer(10), bool(outer.stats.cache_hits)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("QUIETARM_CACHE", str(tmp_path / "kernels"))
    assert run(load()) == (23, False)
    return tmp_path / "kernels"


def test_only_a_change_to_the_code_compiles_again(folder):
    assert run(load(comment="# a remark")) == (23, True)
    assert run(load(step=2)) == (26, False)
    assert run(load(sign="-")) == (17, False)
    assert run(load()) == (23, True)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:500], lambda b: b[:900] + bytes(99) + b[999:]]
)
def test_a_damaged_file_is_replaced(folder, damage):
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert run(load()) == (23, False)
    assert run(load()) == (23, True)


def test_a_moved_folder_works_where_nothing_can_be_written(folder, tmp_path, monkeypatch):
    def full(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    moved = shutil.copytree(folder, tmp_path / "image")
    monkeypatch.setenv("QUIETARM_CACHE", str(moved))
    monkeypatch.setattr("pathlib.Path.write_bytes", full)
    assert run(load()) == (23, True)
    assert run(load(step=2)) == (26, False)
    assert len(list(moved.iterdir())) == 1


def test_a_folder_that_cannot_be_made_is_done_without(folder, monkeypatch):
    monkeypatch.setenv("QUIETARM_CACHE", str(next(folder.iterdir()) / "kernels"))
    assert run(load()) == (23, False)


def test_kernels_from_outside_the_package_are_not_kept(folder):
    assert run(load(module="mine")) == (23, False)
    assert len(list(folder.iterdir())) == 1


def test_a_generic_picks_by_type_inside_a_kernel_too():
    class Double(NamedTuple):
        value: np.ndarray

    class Half(NamedTuple):
        value: np.ndarray

    apply = generic(lambda state: None)
    apply.register(Double)(kernel(lambda state: state.value[0] * 2))
    apply.register(Half)(kernel(lambda state: state.value[0] / 2))
    both = kernel(lambda first, second: apply(first) + apply(second))
    assert apply(Half(np.ones(1))) == 0.5
    assert both(Double(np.ones(1)), Half(np.ones(1))) == 2.5
