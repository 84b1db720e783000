"""The short cut for large files agrees with the ordinary reader, or steps aside."""

import pytest

from quietarm.tables import ReadOptions, large, read_table

ROWS = "".join(f"{row % 7:03},{row / 8},note\n" for row in range(400))
PLAIN = "arm,cost,remark\n" + ROWS


@pytest.fixture
def both(tmp_path, monkeypatch):
    monkeypatch.setattr(large, "HEAD_BYTES", 512)

    def read(text):
        (path := tmp_path / "a [1].csv").write_bytes(text.encode())
        return large.quick_table(path, ReadOptions(), lambda first: (["cost"], ["arm"])), path

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        "March\n\n" + PLAIN.replace(",", "\t"),
        PLAIN.replace("note", '"a, b"'),
        PLAIN + " 001 ,1,note\nAb,1,note\nAB,1,note\n",
    ],
    ids=["plain", "windows", "title and tabs", "quotes", "stray spellings"],
)
def test_plain_files_take_the_short_cut(both, text):
    quick, path = both(text)
    found = [
        (t.names("arm").tolist(), t.numbers("cost").tolist(), t.place(399, "arm"), t.notes)
        for t in (quick, read_table(path))
    ]
    assert found[0] == found[1]
    names, codes = quick.categories("arm")
    assert (names, [names[code] for code in codes]) == (sorted(set(found[1][0])), found[1][0])


@pytest.mark.parametrize(
    "odd",
    [
        "\n001,1,note\n",
        "arm,cost,remark\n",
        "001,n/a,note\n",
        '001,"1,5",note\n',
        "001,1\n",
        "001,1,5,note\n",
        "Total,9975,all\n",
        '001,1,"two\nlines"\n',
        '001,1,5" disk\n002,2,3" disk\n',
        "001,1,note\r002,2,note\n",
    ],
)
def test_anything_odd_late_in_the_file_is_left_to_the_ordinary_reader(both, odd):
    assert both(PLAIN + odd)[0] is None
