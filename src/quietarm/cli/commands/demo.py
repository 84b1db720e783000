"""`quietarm demo`."""

from pathlib import Path

from quietarm.cli.app import Json, Out, app
from quietarm.cli.output import finish, prepare, progress

_FOLDER = Path("quietarm-demo")


@app.command()
def demo(as_json: Json = False, out: Out = None) -> None:
    """Simulate three made-up campaigns. The report goes to quietarm-demo/ by default."""
    if out is None and not as_json:
        out = _FOLDER
    prepare(out)
    from quietarm.study.demo import STORIES, demo_report

    reports = {}
    for name, story in STORIES.items():
        with progress(f"{story.heading} (a first run also compiles)") as bar:
            reports[name] = story.study().simulate(progress=bar.update).report
    finish(demo_report(reports), as_json=as_json, out=out)
