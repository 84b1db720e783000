"""One result from several sites' readouts. Those are private already, so this adds no noise.

Each site compares its own people at the same times, so sites may differ in their base rates, and in
when they start. The overall figure is the mean of theirs, weighted by their decisions.
"""

import json
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from quietarm._checks import differences, shown
from quietarm._display import Displayed, Summary
from quietarm._values import listed
from quietarm.errors import InvalidInput
from quietarm.live.results import (
    Interval,
    OutcomeBasis,
    Readout,
    as_json_values,
    interval_text,
    metric_lines,
)

LARGEST_FILE = 2**24
_NORMAL = 1.959964
_DIFFER = 0.05  # the p-value below which sites are said to differ
_LARGEST = 1e100


@dataclass(frozen=True)
class PooledSite:
    """One site's part in a pooled readout.

    Attributes:
        name: What it is called.
        decisions: How many its lift covers.
        lift: Its own lift.
        metrics: Its own change in each metric.
    """

    name: str
    decisions: int
    lift: Interval
    metrics: dict[str, Interval]


@dataclass(frozen=True, repr=False)
class PooledReadout(Displayed):
    """The result of all sites together. It is as private as their readouts are.

    Attributes:
        final: Whether every site's readout is.
        decisions: How many the lift covers.
        lift: The sites' lifts, weighted by those decisions.
        metrics: The same for each metric.
        heterogeneity: For "reward" and each metric, the p-value of Cochran's test that all sites
            have the same effect. It is None with fewer than two figures.
        sites: Each site's own figures.
        notes: Whom the figures cover, and which sites were left out or halted.
        minimize: Whether less reward is better.
    """

    final: bool
    decisions: int
    lift: Interval
    metrics: dict[str, Interval]
    heterogeneity: dict[str, float | None]
    sites: tuple[PooledSite, ...]
    notes: tuple[str, ...]
    minimize: bool

    def headline(self) -> str:
        """The result in one sentence."""
        lift, text = self.lift, f"{interval_text(self.lift)} a person"
        if lift.value is None:
            return "The lift is not known."
        if lift.low <= 0 <= lift.high:
            return f"Over all sites, no clear difference from the holdout: {text}."
        side = "better" if (lift.low > 0) != self.minimize else "worse"
        return f"Over all sites, the campaign did {side} than the holdout: a change of {text}."

    def agreement(self, outcome: str = "reward") -> str:
        """Whether the sites differ, in one sentence.

        Args:
            outcome: "reward", or a metric's name.
        """
        what = "lift" if outcome == "reward" else f"change in {outcome}"
        if (p := self.heterogeneity[outcome]) is None:
            return f"Too few sites have a {what} to tell whether they differ."
        chance = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
        if p < _DIFFER:
            return f"The sites' {what} differs by more than luck explains ({chance})."
        return f"The sites' {what} differs by no more than luck explains ({chance})."

    def as_dict(self) -> dict[str, Any]:
        """The same as JSON values."""
        return as_json_values(self)

    def table(self) -> list[list[str]]:
        """Each site's figures and the overall ones as text, under a row of headings."""
        rows = [*self.sites, PooledSite("All sites", self.decisions, self.lift, self.metrics)]
        return [["site", "decisions", "lift", *(f"change in {x}" for x in self.metrics)]] + [
            [x.name, f"{x.decisions:,}", *map(interval_text, (x.lift, *x.metrics.values()))]
            for x in rows
        ]

    def title(self) -> str:
        """What it is, and how large."""
        stage, count = "Final result" if self.final else "Result so far", len(self.sites)
        return f"{stage} of {count:,} site{'s' * (count > 1)}, {self.decisions:,} decisions"

    def _summary(self) -> Summary:
        lines = [self.headline(), self.agreement(), *metric_lines(self.metrics), *self.notes]
        return Summary(self.title(), lines, self.table())


def pool(readouts: Iterable[Any] | Mapping[Any, Any]) -> PooledReadout:
    """Combine sites' readouts into one lift, and one change in each metric.

    Args:
        readouts: A list, or {a site's name: its readout}. Each is what `readout()` gave, or its
            JSON as a dict, as text or as a `Path`. All must follow one protocol.

    >>> import quietarm as qa
    >>> sites = {
    ...     name: qa.ContextualBandit(
    ...         dim=1, arms=["usual", "new"], control="usual", holdout=0.5, privacy=qa.Privacy(1.0))
    ...     for name in ("Oslo", "Bonn")}
    >>> qa.pool({name: site.readout() for name, site in sites.items()}).headline()
    'The lift is not known.'
    """
    named = isinstance(readouts, Mapping) and "lift" not in readouts
    if not named and isinstance(readouts, Mapping | Readout | str | bytes | os.PathLike):
        raise InvalidInput("pool takes several readouts. Pass a list, or {site: readout}.")
    given: Any = readouts.items() if named else enumerate(listed(readouts, "readouts"), 1)  # type: ignore[union-attr]
    pairs = [(str(key) if named else f"Site {key}", each) for key, each in given]
    records = [_record(each, name) for name, each in pairs]
    names = [name for name, _ in pairs]
    if not named:
        files = [_file_name(x) if isinstance(x, os.PathLike) else None for _, x in pairs]
        paths = [os.fspath(x) if isinstance(x, os.PathLike) else None for _, x in pairs]
        titles = [record.get("title") for record in records]
        names = next(filter(_are_names, (titles, files, paths)), paths if all(paths) else names)  # type: ignore[arg-type]
    return _pooled(list(zip(names, records, strict=True)))


def _file_name(path: os.PathLike[str]) -> str:
    """A site's name by its file, or by its folder if that is a report's."""
    path = Path(path)
    return path.resolve().parent.name if path.name == "summary.json" else path.stem


def _quoted(name: str) -> str:
    """A long name is likely to be a path, whose end says most."""
    return shown(name if len(name) < 50 else "..." + name[-45:])


def _are_names(names: list[Any]) -> bool:
    return all(x and isinstance(x, str) for x in names) and len(set(names)) == len(names)


def _record(given: Any, name: str) -> dict[str, Any]:
    """A readout as JSON values."""
    if isinstance(given, Readout):
        return given.as_dict()
    if isinstance(given, os.PathLike):
        name = os.fspath(given)
        with open(given, "rb") as file:
            given = file.read(LARGEST_FILE + 1)
        if len(given) > LARGEST_FILE:
            raise InvalidInput(f"{name} is past the limit of {LARGEST_FILE:,} bytes for a readout.")
    try:
        given = json.loads(given) if isinstance(given, str | bytes) else given
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, Mapping):
        raise _not_a_readout(name)
    return dict(given)


def _not_a_readout(name: str, detail: str = "") -> InvalidInput:
    return InvalidInput(
        f"{_quoted(name)} is not a readout{detail}. Give what readout() returns, or the JSON that "
        "quietarm readout --json prints."
    )


def _checked(name: str, record: dict[str, Any]) -> Readout:
    if record.get("exact"):
        raise InvalidInput(
            f"{_quoted(name)} is an operator's exact readout, which must not leave its site. Use "
            "readout(), or quietarm readout without --operator."
        )
    try:
        readout = TypeAdapter(Readout).validate_python(record)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise _not_a_readout(name, f", as its {shown(place)} is missing or wrong") from None
    if readout.lift is None:
        raise InvalidInput(f"{_quoted(name)} has no holdout, and so no lift to pool. Leave it out.")
    if readout.basis is None:
        raise InvalidInput(f"{_quoted(name)} is from before version 0.3. Make its readout again.")
    figures, outcomes = _figures(readout), readout.basis.outcomes
    numbers = [x or 0 for each in figures.values() for x in each]
    numbers += [x for each in outcomes.values() for x in vars(each).values()]
    whole = figures.keys() == outcomes.keys() and all(abs(x) < _LARGEST for x in numbers)
    if not whole or any(
        figures[x].value is not None and min(y.decisions, y.margin) <= 0
        for x, y in outcomes.items()
    ):
        raise _not_a_readout(name, ", as its figures do not fit its basis")
    return readout


def _figures(readout: Any) -> dict[str, Interval]:
    return {"reward": readout.lift} | readout.metrics


def _measures(readout: Any, record: dict[str, Any]) -> dict[str, Any]:
    """What must be the same at every site."""
    basis, units = readout.basis, record.get("units")
    ranges = {name: [each.low, each.high] for name, each in basis.outcomes.items()}
    return {
        "reward_range": ranges.pop("reward"),
        "metrics": ranges,
        "minimize": readout.minimize,
        "arms": basis.arms,
        "holdout_gets": basis.holdout_gets,
        **basis.protocol,
    } | ({"units.reward": units["reward"]} if isinstance(units, dict) and "reward" in units else {})


def _pooled(records: list[tuple[str, dict[str, Any]]]) -> PooledReadout:
    """The result of some sites, each given by its name and its readout's JSON values."""
    if not records:
        raise InvalidInput("There is no readout to pool. Give one for each site.")
    sites: list[tuple[str, Any]] = [(name, _checked(name, record)) for name, record in records]
    seen: dict[str, str] = {}
    first = _measures(sites[0][1], records[0][1])
    for (name, readout), (_, record) in zip(sites, records, strict=True):
        if readout.basis.campaign in seen:
            raise InvalidInput(
                f"{_quoted(seen[readout.basis.campaign])} and {_quoted(name)} are readouts of "
                "the same site, whose people would count twice. Keep the later one."
            )
        seen[readout.basis.campaign], own = name, _measures(readout, record)
        both = [{key: x[key] for key in first if key in own} for x in (first, own)]
        if gap := differences(*both):
            raise InvalidInput(
                f"{_quoted(sites[0][0])} (there) and {_quoted(name)} (here) measure different "
                f"things: {gap}. Pool only sites that follow one protocol."
            )
    overall, p_values, notes = {}, {}, []
    for outcome in _figures(sites[0][1]):
        parts = [(name, _figures(x)[outcome], x.basis.outcomes[outcome]) for name, x in sites]
        known = [(figure, basis) for _, figure, basis in parts if figure.value is not None]
        span = parts[0][2].high - parts[0][2].low
        overall[outcome], p_values[outcome] = _overall(known, span), _heterogeneity(known)
        if absent := [name for name, figure, _ in parts if figure.value is None]:
            what = "The lift" if outcome == "reward" else f"The change in {outcome}"
            notes.append(f"{what} leaves out {', '.join(absent)}, where it is not known yet.")
    rows = tuple(
        PooledSite(
            name,
            x.basis.outcomes["reward"].decisions,
            x.lift,
            {metric: x.metrics[metric] for metric in sites[0][1].metrics},
        )
        for name, x in sites
    )
    return PooledReadout(
        final=all(readout.final for _, readout in sites),
        decisions=sum(row.decisions for row in rows),
        lift=overall.pop("reward"),
        metrics=overall,
        heterogeneity=p_values,
        sites=rows,
        notes=(*_notes(sites), *notes),
        minimize=first["minimize"],
    )


def _overall(known: list[tuple[Interval, OutcomeBasis]], span: float) -> Interval:
    """Sites' luck and noise are independent. What unanswered people may report is not."""
    if not known:
        return Interval(None, -span, span)
    values, lows, highs = np.array([figure for figure, _ in known]).T
    people, margins = np.array([(basis.decisions, basis.margin) for _, basis in known]).T
    weights = people / people.sum()
    value, margin = weights @ values, math.hypot(*weights * margins)
    below, above = (weights @ np.maximum(x - margins, 0) for x in (values - lows, highs - values))
    ends = np.clip([value - margin - below, value + margin + above], -span, span)
    return Interval.of(value, *ends)


def _heterogeneity(known: list[tuple[Interval, OutcomeBasis]]) -> float | None:
    """Errors are read off the intervals, which allow for the noise's long tails."""
    from scipy.special import chdtrc

    if len(known) < 2:
        return None
    values = np.array([figure.value for figure, _ in known])
    weights = np.array([_NORMAL / max((x.high - x.low) / 2, y.margin) for x, y in known]) ** 2
    statistic = weights @ (values - np.average(values, weights=weights)) ** 2
    return float(chdtrc(len(known) - 1, statistic))


def _notes(sites: list[tuple[str, Readout]]) -> list[str]:
    notes = [
        "The overall figures are for these sites' people, and weigh each site by their number. "
        "Brackets hold 95% confidence intervals."
    ]
    if running := [name for name, readout in sites if not readout.final]:
        notes.append(
            f"The readouts of {', '.join(running)} are not final. They cover what has been "
            "released so far, with wider intervals."
        )
    return notes + [
        f"{name} was halted by the guardrail on {' and '.join(readout.breached)}."
        for name, readout in sites
        if readout.breached
    ]
