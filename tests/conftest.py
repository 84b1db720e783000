import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from quietarm.cli import main

# The first call of a kernel compiles it, so examples have no deadline.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, from QUIETARM_DATA. Tests that need it skip without it."""
    folder = os.environ.get("QUIETARM_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("QUIETARM_DATA does not name a folder of data sets")
    return Path(folder).resolve()


@pytest.fixture
def command(capsys):
    """Run the command in this process; gives (exit code, standard output, standard error)."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return (ended.value.code or 0, *capsys.readouterr())

    return run
