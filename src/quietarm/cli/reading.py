"""The reader's flags, for every command that takes a table."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from quietarm.errors import InvalidInput

_FLAGS: dict[str, tuple[type, str | None, str]] = {
    "separator": (str, "CHARACTER", 'What stands between cells, such as ";" or tab.'),
    "encoding": (str, "NAME", "The text's encoding, such as cp1252."),
    "decimal": (str, "MARK", 'The decimal mark, "." or ",".'),
    "header": (bool, None, "Whether the first row names the columns."),
    "skip_rows": (int, "N", "Rows to leave out above the table."),
    "sheet": (str, "NAME", "The sheet of a workbook."),
    "missing": (str, "RULE", "For an empty or unreadable cell: refuse, skip (its row) or zero."),
    "exact_names": (bool, None, "Keep names apart that differ only in case or spacing."),
    "day_first": (bool, None, "Whether 01/02/2024 is in February."),
    "time_unit": (str, "UNIT", "What times given as numbers count: s, ms, us, ns or days."),
}


def _parameter(name: str) -> inspect.Parameter:
    kind, placeholder, text = _FLAGS[name]
    option = typer.Option(
        help=text, metavar=placeholder, rich_help_panel="Reading the file", show_default=False
    )
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _options(given: dict[str, Any]) -> Any:
    from pydantic import ValidationError

    from quietarm.tables import ReadOptions

    try:
        return ReadOptions(**given)
    except ValidationError as error:
        fault = error.errors()[0]
        flag, cause = str(fault["loc"][0]).replace("_", "-"), fault["msg"].split("error, ")[-1]
        raise InvalidInput(f"--{flag} cannot be {fault['input']!r}: {cause.lower()}.") from None


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reader's flags in place of its parameter `reading`, a ReadOptions.

    Only the flags that were given are set, so `reading.model_dump(exclude_unset=True)` is what
    should override a spec's [data] section.
    """

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in _FLAGS}
        given = {name: value for name, value in flags.items() if value is not None}
        command(**arguments, reading=_options(given))

    signature = inspect.signature(command)
    parameters = [each for each in signature.parameters.values() if each.name != "reading"]
    parameters += map(_parameter, _FLAGS)
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
