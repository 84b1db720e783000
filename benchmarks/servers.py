"""Throw-away servers on loopback, for benchmarks and tests: databases and `quietarm serve`."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

OPERATOR = "operator-token-for-tests"
CALLER = "caller-token-for-tests"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def postgres_binaries() -> Path | None:
    """The folder that holds initdb and pg_ctl, or None."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Postgres:
    """Use with `with`. The server refuses to run as root, so root runs it as nobody.

    Without `fsync` it survives any process's death but not a power cut, and recovers far sooner.
    """

    def __init__(self, *, fsync: bool = True) -> None:
        self._fsync = "on" if fsync else "off"
        self._folder = Path(tempfile.mkdtemp(prefix="quietarm-postgres-"))
        self._user = {}
        if os.getuid() == 0:
            shutil.chown(self._folder, "nobody")
            self._user = {"user": "nobody", "group": 65534, "extra_groups": []}
        self._names = count(1)
        self.port = free_port()

    def __enter__(self) -> Self:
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

    def __exit__(self, *error: object) -> None:
        self.crash()
        shutil.rmtree(self._folder)

    def start(self) -> None:
        options = (
            f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories='' -c fsync={self._fsync}"
        )
        self._run("pg_ctl", "start", "--wait", "--log=server.log", "-o", options)

    def crash(self) -> None:
        """Stop with no checkpoint, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self, template: str = "template1") -> str:
        """The URL of a new database, empty by default."""
        import psycopg

        name, server = (
            f"campaign{next(self._names)}",
            f"postgresql://quietarm@127.0.0.1:{self.port}",
        )
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return f"{server}/{name}"

    def client(self, program: str, *arguments: Any) -> None:
        """Run one of PostgreSQL's client programs, such as pg_dump."""
        subprocess.run([postgres_binaries() / program, *arguments], check=True)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Suspend every process of this server."""
        import psycopg

        with psycopg.connect(f"postgresql://quietarm@127.0.0.1:{self.port}/postgres") as connection:
            pids = [pid for (pid,) in connection.execute("SELECT pid FROM pg_stat_activity")]
        pids.insert(0, int((self._folder / "data/postmaster.pid").read_text().split()[0]))

        def send(number: int) -> None:
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

        send(signal.SIGSTOP)
        try:
            yield
        finally:
            send(signal.SIGCONT)

    def _run(self, program: str, *arguments: str) -> None:
        command = [postgres_binaries() / program, "-D", self._folder / "data", *arguments]
        subprocess.run(
            command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **self._user
        )


class PgBouncer:
    """A pooler in transaction mode, with two connections to each database. Use with `with`."""

    def __init__(self, server: Postgres) -> None:
        self._server, self.port = server, free_port()

    @staticmethod
    def program() -> str | None:
        return shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")

    def __enter__(self) -> Self:
        folder = self._server._folder
        (folder / "users.txt").write_text('"quietarm" ""\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._server.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users.txt\npool_mode = transaction\n"
            "default_pool_size = 2\nlog_connections = 0\nlog_disconnections = 0\n"
            "ignore_startup_parameters = options\n"
        )
        self._process = subprocess.Popen(
            [self.program(), "pgbouncer.ini"],
            cwd=folder,
            stderr=subprocess.PIPE,
            text=True,
            **self._server._user,
        )
        assert any("process up" in line for line in self._process.stderr)
        return self

    def __exit__(self, *error: object) -> None:
        self._process.kill()
        self._process.communicate()

    def in_front_of(self, url: str) -> str:
        return url.replace(f":{self._server.port}/", f":{self.port}/")


class Served:
    """Starts at once, so that several can load side by side. `url` waits until it listens."""

    def __init__(self, *arguments: Any, command: str = "quietarm serve --port 0") -> None:
        tokens = {"QUIETARM_CALLER_TOKEN": CALLER, "QUIETARM_OPERATOR_TOKEN": OPERATOR}
        self.process = subprocess.Popen(
            [sys.executable, "-m", *command.split(), *map(str, arguments)],
            env=os.environ | tokens,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._url = None

    @property
    def url(self) -> str:
        if self._url is None:
            line = self.process.stdout.readline()
            assert line.startswith("Serving on "), line + self.process.stderr.read()
            self._url = line.split()[-1]
        return self._url

    def stop(self) -> tuple[int, str]:
        """Send SIGTERM, and give the exit code and all that was logged."""
        self.process.terminate()
        printed = self.process.communicate(timeout=60)
        return self.process.returncode, "".join(printed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.process.poll() is None:
            self.process.kill()
            self.process.communicate()


@contextmanager
def databases() -> Iterator[dict[str, Any]]:
    """For each kind of database, a function that gives the address of a new store."""
    if not postgres_binaries():
        sys.exit("PostgreSQL's initdb is missing. Install PostgreSQL.")
    names = count(1)
    with tempfile.TemporaryDirectory() as folder, Postgres() as server:
        yield {"SQLite": lambda: f"{folder}/{next(names)}.db", "PostgreSQL": server.new_database}
