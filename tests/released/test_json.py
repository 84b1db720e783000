"""What a command printed with --json when it was released, it still prints."""

import json

import pytest

from tests.released import commands, interface

CASES = [
    pytest.param(name, marks=[pytest.mark.slow] * name.startswith(("simulate", "plan")))
    for name in commands.QUICK
]


@pytest.mark.parametrize("name", CASES)
def test_json_keys_are_kept(name, command, tmp_path, monkeypatch):
    commands.write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    *first, last = commands.QUICK[name]
    for line in [*first, f"{last} --json"]:
        code, printed, error = command(*line.split())
        assert code == 0, error
    assert not interface.lost_keys(name, json.loads(printed))
