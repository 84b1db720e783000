"""`quietarm audit privacy`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from quietarm.cli.app import Json, Out, audit
from quietarm.cli.output import finish, prepare, progress


def _site_settings(manifest: Path) -> dict[str, Any]:
    from quietarm.network.manifest import read_manifest
    from quietarm.network.site import bandit_settings

    return bandit_settings(read_manifest(manifest))


@audit.command("privacy")
def privacy(
    spec: Annotated[
        Path | None,
        typer.Argument(metavar="[SPEC]", help="A simulation's or a service's TOML file."),
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Fewer runs; for the built-in suite, ε = 1 only.")
    ] = False,
    seed: Annotated[int, typer.Option(help="Fixes the simulated noise.")] = 0,
    as_json: Json = False,
    out: Out = None,
) -> None:
    """Try to refute privacy claims: the built-in suite's, or a spec's. Exits 1 on a surprise."""
    from quietarm.audit.privacy.suite import built_in_checks, run_audit
    from quietarm.report.privacy_audit import audit_report, outcome_line

    notes: list[str] = []
    if spec is None:
        checks = built_in_checks(quick=quick)
    else:
        from quietarm.audit.privacy.from_spec import checks_for

        checks, notes = checks_for(spec, _site_settings)
    prepare(out)
    with progress("Auditing", len(checks)) as bar:
        result = run_audit(checks, quick=quick, seed=seed, progress=bar)
    lines = list(map(outcome_line, result.outcomes))
    finish(audit_report(result, notes), as_json=as_json, out=out, details=lines)
    if not result.passed:
        raise typer.Exit(1)
