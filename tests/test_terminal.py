"""The command at a terminal: any encoding, hostile names and Ctrl-C."""

import os
import signal
import subprocess
import sys

import pytest

NAME = "red\x1b[31m\x9b2J\x07"
# A run that never ends, as a kernel's does not when it is interrupted.
ENDLESS = """
import sys, threading, time
from quietarm.cli import main
from quietarm.simulate.runner import Runner

def job(shared, task):
    time.sleep(0.5)
    print("running", flush=True)
    threading.Event().wait()

usual = Runner.map
Runner.map = lambda self, _, shared, tasks: usual(Runner(workers=1), job, None, [0])
main(sys.argv[1:])
"""


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_help_survives_an_output_without_greek(encoding):
    script = (
        "import contextlib; from quietarm.cli import main\n"
        "for words in [], ['plan'], ['evaluate'], ['audit', 'privacy']:\n"
        "    with contextlib.suppress(SystemExit): main([*words, '--help'])"
    )
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.count(b"Usage") == 4
    assert b"smallest epsilon" in done.stdout


def test_control_characters_in_names_never_reach_the_terminal(command, tmp_path):
    rows = "".join(f"{arm},{i % 3 // 2},1,0.5\n" for i, arm in enumerate([NAME, "b"] * 60))
    (path := tmp_path / f"{NAME}.csv").write_text(f"arm,reward,cost,propensity\n{rows}", "utf-8")
    for arguments, expected in [
        (["init", path, "--out", tmp_path], 0),
        (["evaluate", path, "--target", f"always:{NAME}"], 0),
        (["evaluate", path, "--reward", "absent"], 2),
    ]:
        code, out, error = command(*arguments)
        assert code == expected
        assert "red" in out + error
        assert (out + error).replace("\n", "").isprintable()


def test_ctrl_c_does_not_wait_for_a_run(tmp_path):
    spec = tmp_path / "a.toml"
    spec.write_text('job = "budgeted"\nbudget = 1e4\n[problem]\nkind = "chapter"\narms = 3\n')
    command = [sys.executable, "-c", ENDLESS, "simulate", spec]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == b"running\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 130
        finally:
            process.kill()


@pytest.mark.parametrize("words", ["simulate", "status", "federation summary a.csv", "audit links"])
def test_a_missing_argument_is_named(command, words):
    code, _, error = command(*words.split())
    assert code == 2 and "Missing" in error
