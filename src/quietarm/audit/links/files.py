"""Reading and writing logs and lists of links."""

from pathlib import Path

import numpy as np
import polars as pl

from quietarm.audit.links.log import MessageLog
from quietarm.errors import InvalidInput
from quietarm.tables import ReadOptions, read_table


def read_log(path: Path, options: ReadOptions | None = None) -> tuple[MessageLog, list[str]]:
    """A table with the columns time, member and bytes, and the reader's notes on it."""
    table = read_table(path, options).complete(numbers=["bytes"], names=["member"], times=["time"])
    times, (members, who), sizes = (
        table.times("time"),
        table.categories("member"),
        table.numbers("bytes"),
    )
    if sizes.min() < 0:
        place = table.place(int(np.argmax(sizes < 0)), "bytes")
        raise InvalidInput(f"{place}: a size cannot be negative. Give sizes without a direction.")
    if len(members) < 2:
        raise InvalidInput(f"{table.name} has only one member. A link audit needs at least two.")
    return MessageLog(tuple(members), who, times, sizes), table.notes


def read_links(path: Path, log: MessageLog) -> list[tuple[str, str]]:
    """The first two columns of a table. Its first row is a header unless it names a member."""
    table = read_table(path, ReadOptions(header=False))
    if len(table.columns) < 2:
        raise InvalidInput(f"{table.name} has one column. Give two members in each row.")
    first, second = table.columns[:2]
    links = list(zip(table.names(first), table.names(second), strict=True))
    return links if set(links[0]) & set(log.members) else links[1:]


def write_log(folder: Path, log: MessageLog, links: list[tuple[str, str]]) -> None:
    """Write messages.csv and links.csv."""
    members = np.array(log.members)[log.who]
    frame = pl.DataFrame({"time": log.seconds, "member": members, "bytes": log.sizes.astype(int)})
    frame.write_csv(folder / "messages.csv", float_precision=3)
    pl.DataFrame(links, ["member", "partner"], orient="row").write_csv(folder / "links.csv")
