import gzip
import sqlite3
from contextlib import closing

import pytest

from tests.released.interface import RECORDED, RELEASES


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def unpack(request, tmp_path):
    """Gives a recorded file or database as an upgrade finds it: at the place where it was made."""

    def unpacked(name):
        content = gzip.decompress((RECORDED / f"{name}.gz").read_bytes())
        if name.endswith(".sql"):
            import psycopg

            url = request.getfixturevalue("postgres").new_database()
            with psycopg.connect(url) as database:
                database.execute(content)
                database.execute(
                    "UPDATE quietarm_head SET home = (SELECT datname || ':' || oid "
                    "FROM pg_database WHERE datname = current_database())"
                )
            return url
        (path := tmp_path / name.rpartition("/")[2]).write_bytes(content)
        if name.endswith(".db") and path.name != "ledger.db":
            with closing(sqlite3.connect(path)) as database, database:
                home = f"{path.name!a}:{path.stat().st_ino}"
                database.execute("UPDATE quietarm_head SET home = ?", [home])
        return path

    return unpacked
