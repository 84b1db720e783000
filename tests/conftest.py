import os
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from hypothesis import HealthCheck, settings

from benchmarks.servers import CALLER, OPERATOR, Postgres, postgres_binaries
from quietarm.cli import main
from quietarm.service.app import create_app
from quietarm.service.client import Client
from quietarm.service.server import Server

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


@pytest.fixture(scope="session")
def missing():
    """Skip a test for want of a program, or fail it if QUIETARM_REQUIRE_ALL is set."""

    def give_up(program):
        end = pytest.fail if os.environ.get("QUIETARM_REQUIRE_ALL") else pytest.skip
        end(f"{program} is not installed")

    return give_up


@pytest.fixture(scope="session")
def postgres(missing):
    if not postgres_binaries():
        missing("PostgreSQL")
    with Postgres(fsync=False) as server:
        yield server


def _new_store(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return tmp_path / "campaign.db" if request.param == "sqlite" else None


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """A new store in each database."""
    return _new_store(request, tmp_path)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def anywhere(request, tmp_path):
    """The same, or no store."""
    return _new_store(request, tmp_path)


@pytest.fixture
def serving():
    """Serve a bandit in a thread. Gives its address, a client for each role, and plain HTTP."""

    def serve(bandit, *, certfile=None, **options):
        stack.enter_context(bandit)
        usual = {"caller_token": CALLER, "operator_token": OPERATOR, "timeout": 300}
        app = create_app(bandit, **usual | options)
        server = stack.enter_context(Server(app, port=0, certfile=certfile))
        return SimpleNamespace(
            server=server,
            url=server.url,
            caller=stack.enter_context(Client(server.url, token=CALLER)),
            operator=stack.enter_context(Client(server.url, token=OPERATOR)),
            http=stack.enter_context(
                httpx.Client(base_url=server.url, trust_env=False, timeout=120)
            ),
        )

    with ExitStack() as stack:
        yield serve
