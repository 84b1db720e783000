"""`quietarm pool`."""

from pathlib import Path
from typing import Annotated

import typer

from quietarm.cli.app import Json, Out, app
from quietarm.cli.output import finish, prepare


@app.command()
def pool(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="READOUT...", help="Each site's quietarm readout --json."),
    ],
    as_json: Json = False,
    out: Out = None,
) -> None:
    """Combine sites' readouts into one result, with a test of whether the sites differ.

    Readouts are private already, so this spends no privacy. A site is named by its spec's title if
    each has its own, or else by its file.
    """
    from quietarm.live.pooling import pool as pool_readouts
    from quietarm.report.pooled import pooled_report
    from quietarm.report.readout import text_frame
    from quietarm.report.status import table_lines

    prepare(out)
    result = pool_readouts(files)
    details = table_lines(text_frame(result.table()))
    finish(pooled_report(result), as_json=as_json, out=out, details=details)
