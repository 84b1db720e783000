"""The manual's examples run. A block after the line <!-- not run: why --> is left out."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer

from quietarm.cli import load_commands
from quietarm.spec.jobs import spec_from

QUIETARM = [sys.executable, "-m", "quietarm"]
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
def test_python_examples_run_in_order(page, tmp_path):
    code = ""
    for _, block in blocks(page, "python"):
        code += block[code.count("\n") :]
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


@pytest.mark.slow
def test_the_tutorial_from_the_export_to_the_readout(tmp_path):
    said, address = {}, "http://127.0.0.1:8000"
    with ExitStack() as running:
        for language, name, text in STEP.findall((ROOT / "docs/tutorial.md").read_text("utf-8")):
            if name:
                (tmp_path / name).write_text(text, encoding="utf-8")
            elif language == "python":
                run_python(text.replace("http://127.0.0.1:8000", address), tmp_path)
                running.close()
            elif "serve" in text:
                (words,) = commands_in(text.replace("--port 8000", "--port 0"))
                process = subprocess.Popen(
                    [*QUIETARM, *words], cwd=tmp_path, stdout=subprocess.PIPE
                )
                running.enter_context(process)
                running.callback(process.terminate)
                address = re.search(r"http://\S+", process.stdout.readline().decode())[0]
            else:
                (words,) = commands_in(text)
                done = subprocess.run([*QUIETARM, *words], cwd=tmp_path, capture_output=True)
                assert done.returncode == 0, done.stderr
                said[words[0]] = done.stdout.decode()
    drafted = tomllib.loads(said["init"])
    assert (drafted["control"], drafted["cost_per_reward"]["ten"]) == ("none", 10)
    assert "\nWorthwhile" in said["simulate"]
    lift = json.loads((tmp_path / "readout/summary.json").read_text("utf-8"))["lift"]
    assert 0 < lift["value"] < 0.05
