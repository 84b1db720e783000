"""The `quietarm` command: arguments to calls, nothing more."""

import pkgutil
import sys
from importlib import import_module

from quietarm.cli import commands
from quietarm.cli.app import app
from quietarm.errors import QuietarmError


def main(arguments: list[str] | None = None) -> None:
    """Run the command. Bad input ends it with one message and exit code 2."""
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}")
    try:
        app(arguments, prog_name="quietarm")
    except (QuietarmError, OSError) as error:
        print(f"quietarm: {error}", file=sys.stderr)
        sys.exit(2)
