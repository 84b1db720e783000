import os

import pytest

from tests.store.postgres import Postgres, postgres_binaries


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
    with Postgres() as server:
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
