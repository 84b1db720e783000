"""`quietarm serve`."""

import logging
import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from quietarm._extras import require
from quietarm.cli.app import app
from quietarm.errors import InvalidInput

CALLER_TOKEN, OPERATOR_TOKEN = "QUIETARM_CALLER_TOKEN", "QUIETARM_OPERATOR_TOKEN"


def tokens_in(variable: str) -> list[str]:
    """The tokens in an environment variable, which commas separate."""
    return os.environ.get(variable, "").replace(",", " ").split()


@app.command()
def serve(
    spec: Annotated[Path, typer.Argument(metavar="SPEC.toml", help="The campaign.")],
    host: Annotated[str | None, typer.Option(help="The address. Default: 127.0.0.1.")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 8000. 0 picks a free one.")
    ] = None,
    store: Annotated[
        str | None, typer.Option(help="A SQLite file or a PostgreSQL URL. Default: SPEC.db.")
    ] = None,
) -> None:
    """Serve a bandit's decisions over HTTP, until Ctrl-C or SIGTERM.

    Tokens come from QUIETARM_CALLER_TOKEN and QUIETARM_OPERATOR_TOKEN.
    """
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        require(module, "service")
    from quietarm.service.access import Tokens
    from quietarm.service.app import create_app
    from quietarm.service.guards import is_loopback
    from quietarm.service.server import Server, check_certificate
    from quietarm.service.warm import warm_up
    from quietarm.spec.service import load_service

    settings = load_service(spec)
    section, callers, operators = (
        settings.service,
        tokens_in(CALLER_TOKEN),
        tokens_in(OPERATOR_TOKEN),
    )
    host = section.host if host is None else host
    # These checks come first, so that a mistake leaves no new store behind.
    Tokens(callers, operators, public_status=section.public_status)
    check_certificate(section.certfile, section.keyfile)
    if not is_loopback(host) and not callers:
        raise InvalidInput(
            f"{host or 'Every address'} can be reached from other machines, so it needs tokens. "
            f"Set {CALLER_TOKEN} and {OPERATOR_TOKEN}, or serve on 127.0.0.1."
        )
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("quietarm.network").setLevel(logging.INFO)  # a line for each sync
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *place, **more: _say(f"Warning: {message}")
        bandit = _open(settings, store)
    with bandit:
        service = create_app(
            bandit,
            caller_token=callers,
            operator_token=operators,
            **section.model_dump(include={"public_status", "max_body", "max_batch"}),
        )
        server = Server(
            service,
            host=host,
            port=section.port if port is None else port,
            certfile=section.certfile,
            keyfile=section.keyfile,
        )
        made = bandit.progress().decisions
        _say(f"Resuming after decision {made:,}." if made else "Starting a new campaign.")
        _say(bandit.guarantee.headline())
        if not is_loopback(host) and not section.certfile:
            _say("Warning: without TLS, tokens and feedback travel in the clear. Set certfile.")
        if not operators:
            _say(f"The operator's routes are off. Set {OPERATOR_TOKEN} to turn them on.")
        warm_up(bandit.tracker.settings)
        server.run(ready=lambda: print(f"Serving on {server.url}", flush=True))


def _open(settings: Any, store: str | None) -> Any:
    import quietarm as qa

    arguments = settings.arguments() | ({} if store is None else {"store": store})
    if settings.job == "budgeted":
        return qa.BudgetedBandit(**arguments)
    return qa.Site(**arguments) if settings.federation else qa.ContextualBandit(**arguments)


def _say(text: str) -> None:
    print(text, file=sys.stderr)
