"""Small files that stand for huge ones are refused before memory is set aside for them."""

import gzip
import json
import subprocess
import sys
import zipfile

import pytest
import xlsxwriter

from quietarm.tables import ReadOptions, read_table

CAPPED = """
import json, resource, sys
from quietarm import InvalidInput
from quietarm.spec.load import read_toml
from quietarm.tables import read_network, read_table

read_table(sys.argv[1])  # Loads the libraries and starts their threads.
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 150 * 2**20,) * 2)
for path in sys.argv[2:]:
    try:
        {"toml": read_toml, "edges": read_network}.get(path.rpartition(".")[2], read_table)(path)
    except InvalidInput as error:
        print(json.dumps(str(error)))
"""
ODS = """<r xmlns:table="t" xmlns:office="o"><table:table table:name="Calls">
<table:table-row table:number-rows-repeated="1000000">
<table:table-cell table:number-columns-repeated="1000" office:value-type="float" office:value="1"/>
</table:table-row></table:table></r>"""


def workbook(path, stray=None):
    with xlsxwriter.Workbook(path) as book:
        for name in ("Calls", "Scratch"):
            sheet = book.add_worksheet(name)
            sheet.write_column(0, 0, ["cost", 1, 2] if name == "Calls" else [])
        sheet.write_blank("ZZ900000", None, book.add_format({"bold": True}))
        if stray:
            sheet.write(stray, "x")
    return path


def archive(path, member, content):
    with zipfile.ZipFile(path, "w") as packed:
        packed.writestr(member, content)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_refusals_under_a_memory_cap(tmp_path):
    (rows := tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 10**6) * 112)
    (links := tmp_path / "links.edges").write_bytes(gzip.compress(b"1 2\n" * 10**6) * 3)
    (spec := tmp_path / "deep.toml").write_text("a." * 30_000 + "a = 1")
    # In .xlsb: a record for row 1,048,576, then one for a number in column 16,384.
    records = b"\x00\x04\xff\xff\x0f\x00" + b"\x02\x0c\xff\x3f\x00\x00" + bytes(8)
    cases = {
        workbook(
            tmp_path / "far.xlsx", "XFD1048576"
        ): "'Scratch': its cells reach as far as XFD1048576",
        workbook(tmp_path / "near.xlsx", "CV1048576"): "Delete the stray cells",
        archive(tmp_path / "a.ods", "content.xml", ODS): "1,000,000,000 cells, past the limit",
        archive(tmp_path / "a.xlsb", "xl/worksheets/sheet1.bin", records): "XFD1048576",
        rows: "more rows than the limit of 50,000,000",
        links: "past the limit of 1,000,000",
        spec: "more parts than the limit",
    }
    command = [sys.executable, "-c", CAPPED, workbook(tmp_path / "fine.xlsx"), *cases]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    for line, expected in zip(lines, cases.values(), strict=True):
        assert expected in json.loads(line)


def test_a_stray_cell_on_another_sheet_is_no_obstacle(tmp_path):
    path = workbook(tmp_path / "a.xlsx", "XFD1048576")
    assert read_table(path, ReadOptions(sheet="calls")).numbers("cost").tolist() == [1, 2]
