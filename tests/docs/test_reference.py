"""The API reference has every public name, and describes every argument."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest
import yaml

import quietarm

PAGES = Path(__file__).parents[2] / "docs/reference/api"
ENTRIES = [
    entry
    for page in sorted(PAGES.glob("*.md"))
    for entry in re.findall(r"::: (\S+)((?:\n    .*)*)", page.read_text("utf-8"))
]
LISTED = {name: yaml.safe_load(text or "options: {}")["options"] for name, text in ENTRIES}
MADE_BY_THE_LIBRARY = ("Model", "Result", "Table", "Perturber")


def documented(name):
    """The functions, classes and methods that the reference shows under this name."""
    value = pkgutil.resolve_name(name)
    if inspect.ismodule(value):
        for member in getattr(value, "__all__", ()):
            yield from documented(f"{name}.{member}")
        return
    if value.__name__ not in MADE_BY_THE_LIBRARY:
        yield name, value
    for member, method in inspect.getmembers(value, inspect.isroutine):
        is_ours = str(getattr(method, "__module__", "")).startswith("quietarm")
        if is_ours and member[0] != "_" and member in LISTED.get(name, {}).get("members", [member]):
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
