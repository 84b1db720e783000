"""What a command printed with --json when it was released, it still prints."""

import json

import pytest

from tests.released import commands, interface


@pytest.mark.parametrize("name", commands.QUICK)
def test_json_keys_are_kept(name, command, tmp_path, monkeypatch):
    commands.write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    *first, last = commands.QUICK[name]
    for line in [*first, f"{last} --json"]:
        code, printed, error = command(*line.split())
        assert code == 0, error
    assert not interface.lost_keys(name, json.loads(printed))
