"""`quietarm serve`."""

import gc
import logging
import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from quietarm._extras import require
from quietarm.cli.app import app
from quietarm.cli.campaigns import CALLER_TOKEN, OPERATOR_TOKEN, tokens_in
from quietarm.cli.output import say
from quietarm.errors import InvalidInput, QuietarmWarning

_say = partial(say, aside=True)


@app.command()
def serve(
    spec: Annotated[
        Path, typer.Argument(metavar="SPEC.toml|FOLDER", help="A campaign, or a folder of them.")
    ],
    host: Annotated[str | None, typer.Option(help="The address. Default: 127.0.0.1.")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 8000. 0 picks a free one.")
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(
            help="A SQLite file or a PostgreSQL URL; for a folder, the folder of its SQLite files. "
            "Default: NAME.db beside the spec."
        ),
    ] = None,
    certfile: Annotated[Path | None, typer.Option(help="A PEM certificate, for TLS.")] = None,
    keyfile: Annotated[Path | None, typer.Option(help="Its key, if that is apart.")] = None,
) -> None:
    """Serve decisions over HTTP, with a dashboard, until Ctrl-C or SIGTERM.

    Each NAME.toml in a folder is served under /campaigns/NAME. Tokens come from
    QUIETARM_CALLER_TOKEN and QUIETARM_OPERATOR_TOKEN.
    """
    for module in ("fastapi", "uvicorn", "prometheus_client"):
        require(module, "service")
    from quietarm.service.access import campaign_tokens
    from quietarm.service.guards import is_loopback
    from quietarm.service.open_files import raise_file_limit
    from quietarm.service.server import Server, check_certificate
    from quietarm.spec.service import ServiceSection
    from quietarm.study.serving import load_service

    settings = None if spec.is_dir() else load_service(spec)
    flags = {"host": host, "port": port, "certfile": certfile, "keyfile": keyfile}
    section = (settings.service if settings else ServiceSection()).model_copy(
        update={name: value for name, value in flags.items() if value is not None}
    )
    # These checks come first, so that a mistake leaves no new store behind.
    tokens = campaign_tokens(section, tokens_in(CALLER_TOKEN), tokens_in(OPERATOR_TOKEN))
    check_certificate(section.certfile, section.keyfile)
    if not is_loopback(section.host) and not tokens.has_caller:
        raise InvalidInput(
            f"{section.host or 'Every address'} can be reached from other machines, so it needs "
            f"tokens. Set {CALLER_TOKEN} and {OPERATOR_TOKEN}, or serve on 127.0.0.1."
        )
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for name in ("network", "service"):  # a line for each sync, and each campaign that starts
        logging.getLogger(f"quietarm.{name}").setLevel(logging.INFO)
    raise_file_limit()
    with ExitStack() as running:
        running.enter_context(warnings.catch_warnings())
        if settings:
            warnings.showwarning = lambda message, *place, **more: _say(f"Warning: {message}")
            service = _one_campaign(settings, store, tokens, running)
        else:
            service = _many_campaigns(spec, store, running)
        server = Server(service, **section.model_dump(include=set(flags)))
        if not is_loopback(section.host) and not section.certfile:
            _say("Warning: without TLS, tokens and feedback travel in the clear. Set certfile.")
        if not tokens.has_operator:
            _say(f"The operator's routes are off. Set {OPERATOR_TOKEN} to turn them on.")
        # A body of many small lists would set off several scans of all that is loaded by now.
        gc.collect()
        gc.freeze()
        server.run(ready=lambda: print(f"Serving on {server.url}", flush=True))


def _one_campaign(settings: Any, store: str | None, tokens: Any, running: ExitStack) -> Any:
    from quietarm.service.app import campaign_app
    from quietarm.service.campaign import ServedCampaign, close_campaigns
    from quietarm.service.renamed import check_not_renamed

    if store is None:
        check_not_renamed(settings, Path(settings.store))
    bandit = open_bandit(settings, settings.store if store is None else store)
    title, units = settings.title, settings.spec.units
    campaign = ServedCampaign(bandit, tokens, settings.service, title=title, units=units)
    running.callback(close_campaigns, [campaign])
    made = bandit.progress().decisions
    _say(f"Resuming after decision {made:,}." if made else "Starting a new campaign.")
    _say(bandit.guarantee.headline())
    return campaign_app(campaign)


def _many_campaigns(path: Path, stores: str | None, running: ExitStack) -> Any:
    from quietarm.service.folder import CampaignFolder, log_warning
    from quietarm.service.folder_app import folder_app

    if stores is not None and not Path(stores).is_dir():
        raise InvalidInput(
            "With a folder of specs, --store is an existing folder for their SQLite files. "
            "For PostgreSQL, give each spec a store of its own."
        )
    folder = CampaignFolder(
        path,
        open_bandit,
        callers=tokens_in(CALLER_TOKEN),
        operators=tokens_in(OPERATOR_TOKEN),
        stores=None if stores is None else Path(stores),
    )
    warnings.simplefilter("always", QuietarmWarning)
    warnings.showwarning = log_warning
    running.callback(folder.close)
    folder.open()
    if not folder.entries:
        _say(f"{path} has no spec yet. Each NAME.toml that is put there starts a campaign.")
    return folder_app(folder)


def open_bandit(spec: Any, store: str) -> Any:
    """Open or make the campaign that a spec describes, ready for its first request."""
    import quietarm as qa
    from quietarm.live.rehearsal import warm_up

    contextual = qa.Site if spec.federation else qa.ContextualBandit
    kind = qa.BudgetedBandit if spec.job == "budgeted" else contextual
    bandit = spec.open(kind, store)
    warm_up(bandit.tracker.settings)
    return bandit
