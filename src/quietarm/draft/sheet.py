"""Writing a spec line by line, with the reason for each guess."""

import json
import math
import re
import textwrap
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any


def toml(value: Any) -> str:
    """A value in TOML.

    >>> toml(["a\\"b", 1e6, 0.25, True])
    '["a\\\\"b", 1_000_000, 0.25, true]'
    """
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml, value))}]"
    if isinstance(value, str | bool):
        text = json.dumps(value, ensure_ascii=False)
        return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)
    if float(value).is_integer() and abs(value) < 1e15:
        return f"{int(value):_}" if abs(value) >= 1e4 else str(int(value))
    return repr(float(value))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml(name)


def rounded_out(low: float, high: float) -> list[float]:
    """A slightly wider range with round ends, which does not repeat anyone's own value.

    >>> rounded_out(17, 4918), rounded_out(92.201, 94.767)
    ([0.0, 5000.0], [92.2, 94.8])
    """
    if low == high:
        return [float(low), float(high)]
    step, exact = Decimal(10) ** (math.floor(math.log10(high - low)) - 1), Context(prec=400)
    ends = zip((low, high), (ROUND_FLOOR, ROUND_CEILING), strict=True)
    return [
        float(exact.divide(Decimal(str(end)), step).to_integral_value(way) * step)
        for end, way in ends
    ]


class Sheet:
    """The text of a spec, and the guesses in it."""

    def __init__(self) -> None:
        self.guesses: list[str] = []
        self._lines: list[str] = []

    def comment(self, text: str, *, whole: bool = False) -> None:
        """Add a remark, on one line if it must stay `whole`. Nothing in it can end the comment."""
        plain = "".join(each if each.isprintable() else " " for each in text)
        self._lines += [f"# {line}" for line in ([plain] if whole else textwrap.wrap(plain, 96))]

    def guess(self, text: str) -> None:
        """Add a remark that owns up to a guess."""
        self.guesses.append(text)
        self.comment(f"Guess: {text}")

    def set(self, key: str, value: Any, remark: str = "") -> None:
        """Add a setting."""
        self._lines.append(f"{_key(key)} = {toml(value)}" + f" # {remark}" * bool(remark))

    def from_data(self, keys: list[str]) -> None:
        """Name the keys whose values were read from the table, so that `serve` refuses them."""
        self.comment(
            "To go live, declare these without looking at the data. Then delete this line:"
        )
        self.set("from_data", keys)

    def gap(self) -> None:
        """Add an empty line."""
        self._lines.append("")

    def section(self, name: str) -> None:
        """Start a section."""
        self._lines += ["", f"[{name}]"]

    def text(self) -> str:
        """The spec so far."""
        return "\n".join(self._lines) + "\n"
