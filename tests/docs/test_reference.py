"""The API reference has every public name, and describes every argument."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import quietarm

PAGES = Path(__file__).parents[2] / "docs/reference/api"
LISTED = [
    name
    for page in sorted(PAGES.glob("*.md"))
    for name in re.findall(r"::: (\S+)", page.read_text("utf-8"))
]


def documented(name):
    """The functions, classes and methods that the reference shows under this name."""
    value = pkgutil.resolve_name(name)
    if inspect.ismodule(value):
        for member in getattr(value, "__all__", ()):
            yield from documented(f"{name}.{member}")
        return
    yield name, value
    for member, method in inspect.getmembers(value, inspect.isroutine):
        if not member.startswith("_") and str(getattr(method, "__module__", "")).startswith(
            "quietarm"
        ):
            yield f"{name}.{member}", method


def test_every_public_name_is_listed():
    shown = {*LISTED, *(f"quietarm.{name}" for name in dir(quietarm.errors))}
    assert {f"quietarm.{name}" for name in quietarm.__all__} <= shown


@pytest.mark.parametrize("listed", LISTED)
def test_every_argument_is_described(listed):
    lacking = {}
    for name, value in documented(listed):
        text = inspect.getdoc(value) or ""
        if inspect.isclass(value) and inspect.isfunction(value.__init__):
            text += "\n" + inspect.cleandoc(value.__init__.__doc__ or "")
        described = {"self", *re.findall(r"(?m)^    \**(\w+): \S", text)}
        arguments = [each for each in inspect.signature(value).parameters if each[0] != "_"]
        if absent := [each for each in arguments if each not in described] or not text.strip():
            lacking[name] = absent
    assert not lacking
