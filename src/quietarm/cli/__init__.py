"""The `quietarm` command: arguments to calls, nothing more."""

import os
import pkgutil
import sys
import threading
import warnings
from importlib import import_module

import typer

from quietarm.cli import commands
from quietarm.cli.app import app
from quietarm.cli.output import say, tolerate_any_encoding
from quietarm.errors import QuietarmError

_INTERRUPTED = 130


def load_commands() -> typer.Typer:
    """The application, with every command registered."""
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}")
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run the command. Bad input ends it with one message and exit code 2."""
    tolerate_any_encoding()
    load_commands()
    usual, warnings.showwarning = warnings.showwarning, _show_warning
    try:
        app(arguments, prog_name="quietarm")
    except (QuietarmError, OSError) as error:
        say(f"quietarm: {error}", aside=True)
        sys.exit(2)
    except SystemExit as end:
        if end.code == _INTERRUPTED and threading.active_count() > 1:
            # A kernel cannot be interrupted, and Python would wait for the threads that run one.
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
    finally:
        warnings.showwarning = usual


def _show_warning(message: object, *_: object, **__: object) -> None:
    say(f"Warning: {message}", aside=True)
