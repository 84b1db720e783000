"""`quietarm demo`."""

from pathlib import Path

from quietarm.cli.app import Json, Out, app
from quietarm.cli.output import finish, prepare, progress

_FOLDER = Path("quietarm-demo")


@app.command()
def demo(as_json: Json = False, out: Out = None) -> None:
    """Simulate both jobs on made-up data. The report goes to quietarm-demo/ by default."""
    if out is None and not as_json:
        out = _FOLDER
    prepare(out)
    with progress("Pricing (the first run also compiles)") as bar:
        from quietarm.report.demo import demo_report
        from quietarm.simulate.demo import federation_story, pricing_story
        from quietarm.simulate.runner import Runner

        pricing = pricing_story(Runner(progress=bar.update))
    with progress("Federation") as bar:
        federation = federation_story(Runner(progress=bar.update))
    finish(demo_report(pricing, federation), as_json=as_json, out=out)
