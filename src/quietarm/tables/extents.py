"""How far each sheet of a workbook reaches, found without loading it.

The workbook library sets memory aside for every cell up to the furthest one that is filled.
"""

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from quietarm._checks import shown
from quietarm.errors import InvalidInput
from quietarm.tables.files import check_bytes, check_shape

_MOST_EMPTY_CELLS = 10_000_000  # or fifty for each that is filled


class _Extent:
    """The rows and columns up to the furthest filled cells, and how many cells are filled."""

    def __init__(self) -> None:
        self.rows = self.columns = self.filled = 0

    def add(self, row: int, column: int, count: int = 1) -> None:
        self.filled += count
        if row > self.rows:
            self.rows = row
        if column > self.columns:
            self.columns = column


@cache
def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def _column_letters(number: int) -> str:
    return _column_letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


def _excel_extent(sheet: IO[bytes]) -> _Extent:
    extent, row, column = _Extent(), 0, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column
        tag = tag.rpartition(":")[2]
        if tag == "c" and (place := attributes.get("r")):
            letters = place.rstrip("0123456789")
            row, column = int(place[len(letters) :]), _column_number(letters[:6])
        elif tag == "c":
            column += 1
        elif tag in ("v", "is"):
            extent.add(row, column)
        elif tag == "row":
            row, column = int(attributes.get("r", row + 1)), 0

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.ParseFile(sheet)
    return extent


def _binary_extent(sheet: bytes) -> _Extent:
    """In .xlsb a record is a kind, a length and a body. Kind 0 is a row, and 2 to 11 are cells."""
    extent, row, at = _Extent(), 0, 0
    header = re.compile(rb"([\x80-\xff]?[\0-\x7f])([\x80-\xff]{0,3}[\0-\x7f])")
    while found := header.match(sheet, at):
        place = 1 + int.from_bytes(sheet[found.end() : found.end() + 4], "little")
        if found[1][0] == 0:
            row = place
        elif 2 <= found[1][0] <= 11:
            extent.add(row, place)
        at = found.end() + sum((byte & 127) << 7 * i for i, byte in enumerate(found[2]))
    return extent


def _open_document_extents(content: IO[bytes]) -> dict[str, _Extent]:
    extents: dict[str, _Extent] = {}
    extent, row, repeats, column = _Extent(), 0, 1, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal extent, row, repeats, column
        if tag == "table:table":
            extent, row = extents.setdefault(attributes.get("table:name", ""), _Extent()), 0
        elif tag == "table:table-row":
            repeats = int(attributes.get("table:number-rows-repeated", 1))
            row, column = row + repeats, 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            column += (width := int(attributes.get("table:number-columns-repeated", 1)))
            if "office:value-type" in attributes:
                extent.add(row, column, width * repeats)

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.ParseFile(content)
    return extents


def _excel_sheets(archive: ZipFile) -> Iterator[tuple[str, str]]:
    """Each sheet's name, and the member of the archive that holds it."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    members = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in links}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        yield sheet.get("name", ""), members[link].removeprefix("/")


def _extents(archive: ZipFile, wanted: str | None) -> dict[str, _Extent]:
    members = archive.namelist()
    if "content.xml" in members:
        return _open_document_extents(archive.open("content.xml"))
    if "xl/workbook.xml" not in members:
        sheets = (re.fullmatch(r"xl/worksheets/(\w+)\.bin", member) for member in members)
        return {sheet[1]: _binary_extent(archive.read(sheet[0])) for sheet in sheets if sheet}
    return {
        sheet: _excel_extent(archive.open(member))
        for sheet, member in _excel_sheets(archive)
        if wanted is None or sheet.strip().casefold() == wanted.strip().casefold()
    }


def check_workbook(archive: ZipFile, name: str, wanted: str | None) -> None:
    """Refuse a workbook in which a sheet that would be loaded is too large."""
    check_bytes(name, sum(member.file_size for member in archive.infolist()))
    for sheet, extent in _extents(archive, wanted).items():
        if extent.rows * extent.columns > max(_MOST_EMPTY_CELLS, 50 * extent.filled):
            raise InvalidInput(
                f"{name}, sheet {shown(sheet)}: its cells reach as far as "
                f"{_column_letters(extent.columns)}{extent.rows}, though nearly all are empty. "
                "That is past the limit for a sheet. Delete the stray cells beyond the table."
            )
        check_shape(name, extent.rows, extent.columns)
