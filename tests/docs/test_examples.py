"""The manual's examples run. A block after the line <!-- not run: why --> is left out."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer

import quietarm as qa
from quietarm.cli import load_commands
from quietarm.spec.jobs import spec_from

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), ROOT / "examples/README.md"]
BLOCK = re.compile(r"(?ms)(<!-- not run[^\n]*\n\s*)?^```(\w*)[^\n]*\n(.*?)^```")
STEP = re.compile(r'(?ms)^```(\w+)(?: title="(.*?)")?\n(.*?)^```')


def blocks(page, *languages):
    """Each block's language and text, after empty lines that keep the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        (found[2], "\n" * text.count("\n", 0, found.start(3)) + found[3])
        for found in BLOCK.finditer(text)
        if found[2] in languages and not found[1]
    ]


def pages_with(*languages):
    found = [page for page in PAGES if blocks(page, *languages) and page.name != "tutorial.md"]
    return pytest.mark.parametrize("page", found, ids=lambda page: str(page.relative_to(ROOT)))


def commands_in(text):
    lines = re.findall(r"(?m)^(?:\$ )?quietarm (.*)", text.replace("\\\n", " "))
    return [shlex.split(re.split(r" [&|>]", line)[0], comments=True) for line in lines]


def run_python(code, folder):
    """In a process of its own, since an example may register a policy."""
    (script := folder / "example.py").write_text(code, encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pages_with("python")
def test_python_examples_run_in_order(page, tmp_path, request, monkeypatch):
    code = ""
    for _, block in blocks(page, "python"):
        code += block[code.count("\n") :]
    if "QUIETARM_DATA" in code:
        monkeypatch.setenv("QUIETARM_DATA", str(request.getfixturevalue("data_dir")))
    run_python(code, tmp_path)


@pages_with("toml")
def test_specs_are_valid(page, tmp_path, monkeypatch):
    for _, block in blocks(page, "toml"):
        for name in re.findall(r"\$\{?(\w+)", block):
            monkeypatch.setenv(name, "x")
        if "job" in (settings := tomllib.loads(block)):
            spec_from(settings, source=page.name, folder=tmp_path)


@pages_with("sh", "console")
def test_commands_and_their_flags_exist(page):
    for words in commands_in("".join(block for _, block in blocks(page, "sh", "console"))):
        command = typer.main.get_command(load_commands())
        while hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {flag for each in command.params for flag in each.opts + each.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}


def test_links_outside_the_manual_lead_somewhere():
    for page in (PAGES[0], PAGES[-1]):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
            assert (page.parent / path).exists(), path
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", (page.parent / path).read_text("utf-8"))
                assert anchor in ["-".join(re.findall(r"[\w-]+", h.lower())) for h in headings]


# The tutorial's commands, where `sleep` moves quietarm's clock on.
SHELL = """
set -e
export SLEPT=0
sleep() { SLEPT=$((SLEPT + $1)); }
python() { "$PYTHON" "$@"; }
quietarm() {
    python -c "
import runpy, time
time.time = lambda now=time.time: now() + $SLEPT
runpy.run_module('quietarm', run_name='__main__')" "$@"
}
"""


@pytest.mark.slow
def test_the_tutorial_from_the_export_to_the_profit(tmp_path):
    said, environment = [], os.environ | {"PYTHON": sys.executable}
    for language, name, text in STEP.findall((ROOT / "docs/tutorial.md").read_text("utf-8")):
        if name:
            (tmp_path / name).write_text(text, encoding="utf-8")
            continue
        assert language == "sh"
        done = subprocess.run(
            ["bash", "-c", SHELL + text], cwd=tmp_path, env=environment, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        said.append(done.stdout.decode())
    _, draft, verdict, nights, _ = said
    drafted, edited = map(tomllib.loads, (draft, (tmp_path / "coupons.toml").read_text("utf-8")))
    for key in ("control", "holdout", "value_per_reward", "unknown_categories", "warm_start"):
        assert drafted[key] == edited[key]
    assert drafted["problem"]["features"].keys() == edited["problem"]["features"].keys()
    assert "\nWorthwhile" in verdict and len(re.findall(r"Took ([\d,]+) of \1 events", nights)) == 5
    study, result = (
        json.loads((tmp_path / folder / "summary.json").read_text("utf-8"))
        for folder in ("report", "readout")
    )
    assert result["final"] and result["profit"]["value"] == pytest.approx(study["profit"], rel=0.75)
    assert qa.Model.from_json((tmp_path / "readout/model.json").read_bytes()).arms == (
        "none",
        "five",
        "ten",
    )
