"""Running `quietarm` servers as child processes, and stopping them whatever happens."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self, TypeVar

from quietarm.errors import QuietarmError

Found = TypeVar("Found")
_LONGEST_WAIT = 300.0
_LAUNCH = """
import sys, alembic.command, httpx, uvicorn
import quietarm.cli, quietarm.store.sql, quietarm.network.site
if sys.argv[1] == "serve":
    import quietarm.service.app, quietarm.live.rehearsal, quietarm.study.serving
    quietarm.live.rehearsal.warm_up({"kind": "contextual", "privacy": True, "policy": "auto"})
print("Loaded", flush=True)
if sys.stdin.readline():
    quietarm.cli.main(sys.argv[1:])
"""


class Child:
    """A `quietarm` command that runs in its log's folder, and ends with the `with` block.

    It loads its libraries at once, but starts only on `begin()`. Loading takes an unknown time,
    and this way a manifest's clock need not be set before it is over.
    """

    def __init__(self, arguments: list[str], log: Path) -> None:
        self.log = log
        tokens = ("QUIETARM_CALLER_TOKEN", "QUIETARM_OPERATOR_TOKEN")
        environment = {name: value for name, value in os.environ.items() if name not in tokens}
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _LAUNCH, *arguments],
                cwd=log.parent,
                env=environment | {"OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )

    def wait_until_it_says(self, pattern: str) -> re.Match[str]:
        """The first match in the log."""

        def said() -> re.Match[str] | None:
            ended = self.process.poll() is not None
            text = self.log.read_text(encoding="utf-8", errors="replace")
            if ended:
                raise QuietarmError(f"The process {self.log.stem} stopped, saying: {text[-1000:]}")
            return re.search(pattern, text)

        return wait_for(said, self.log.stem)

    def begin(self) -> None:
        """Run the command."""
        assert self.process.stdin is not None
        with self.process.stdin as pipe:
            pipe.write(b"\n")

    def url(self) -> str:
        """Where it serves, once it does."""
        return self.wait_until_it_says(r"(?:Serving|Coordinating) on (\S+?),?\s")[1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self.process as process:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()


def wait_for(result: Callable[[], Found | None], what: str) -> Found:
    """The first true `result()`."""
    give_up = time.monotonic() + _LONGEST_WAIT
    while not (found := result()):
        if time.monotonic() > give_up:
            raise QuietarmError(f"Gave up waiting for {what}. Try again on a less busy machine.")
        time.sleep(0.1)
    return found


@contextmanager
def ending_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into an exit that unwinds, so that no child outlives this process."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
