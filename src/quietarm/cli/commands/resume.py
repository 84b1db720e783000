"""`quietarm resume`."""

from quietarm.cli.app import app
from quietarm.cli.campaigns import Cafile, Source, campaign_at
from quietarm.cli.output import say


@app.command()
def resume(source: Source, cafile: Cafile = None) -> None:
    """Go on after a halt. Guardrails then judge later decisions alone."""
    with campaign_at(source, operator=True, cafile=cafile) as campaign:
        halted = campaign.progress().halted
        if halted:
            campaign.resume()
    say("The campaign is resumed." if halted else "The campaign is not halted. Nothing was done.")
