"""A throw-away PostgreSQL server on loopback, from the installed binaries."""

import os
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def postgres_binaries():
    """The folder that holds initdb and pg_ctl, or None."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Postgres:
    """Use with `with`. The server refuses to run as root, so root runs it as nobody."""

    def __init__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="quietarm-postgres-"))
        self._user = {}
        if os.getuid() == 0:
            shutil.chown(self._folder, "nobody")
            self._user = {"user": "nobody", "group": 65534, "extra_groups": []}
        self._names = count(1)
        self.port = free_port()

    def __enter__(self):
        self._run(
            "initdb",
            "--no-sync",
            "--auth=trust",
            "--username=quietarm",
            "--encoding=UTF8",
            "--locale=C",
        )
        self.start()
        return self

    def __exit__(self, *error):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--log=server.log", "-o", options)

    def crash(self):
        """Stop with no checkpoint, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        """The URL of an empty database."""
        import psycopg

        name, server = (
            f"campaign{next(self._names)}",
            f"postgresql://quietarm@127.0.0.1:{self.port}",
        )
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [postgres_binaries() / program, "-D", self._folder / "data", *arguments]
        subprocess.run(
            command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **self._user
        )
