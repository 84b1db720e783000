"""A MkDocs hook that writes the reference of commands from their own help."""

import re
from typing import Any

import typer
from typer.cli import get_docs_for_click

from quietarm.cli import load_commands

_PLACE = "<!-- commands -->"


def on_page_markdown(markdown: str, **_: Any) -> str:
    if _PLACE not in markdown:
        return markdown
    command = typer.main.get_command(load_commands())
    text = get_docs_for_click(obj=command, ctx=typer.Context(command), name="quietarm")
    text = re.sub(r"(?m)^\* `--help`.*\n", "", text[text.index("\n## ") :])
    return markdown.replace(_PLACE, text)
