import json

import pytest


def audit(command, folder, *flags):
    code, out, err = command("audit", "links", folder / "messages.csv", "--json", *flags)
    return code, json.loads(out) if out else err


def test_a_sample_log_is_audited(command, tmp_path):
    assert command("audit", "sample-log", tmp_path, "--members", 120)[0] == 0
    flags = "--top", 5, "--links", tmp_path / "links.csv", "--out", tmp_path / "out"
    code, result = audit(command, tmp_path, *flags)
    assert code == 0 and result["hit_rate"] > 0.9
    assert result["hit_rates"]["chance"] == pytest.approx(5 / 119)
    assert {len(listed) for listed in result["candidates"].values()} == {5}
    assert len((tmp_path / "out" / "candidates.csv").read_text().splitlines()) == 601


def test_the_default_federation_hides_its_links_but_not_their_number(command, tmp_path):
    command("audit", "sample-log", tmp_path, "--federation", "auto", "--members", 20)
    result = audit(command, tmp_path, "--links", tmp_path / "links.csv", "--top", 4)[1]
    assert result["hit_rate"] == pytest.approx(4 / 19)
    assert result["volume_leak"] == pytest.approx(1)


@pytest.mark.parametrize("header", ["", "from,to\n"])
def test_timestamps_and_names_stay_as_written(command, tmp_path, header):
    rows = [("00:01.0", "007"), ("00:01.2", "<b>"), ("05:00.5", "=1+1"), ("05:00.6", "7")]
    text = "".join(f"2026-03-01T10:{time}Z;{member};120\n" for time, member in rows)
    (tmp_path / "messages.csv").write_text("Time;Member;Bytes\n" + text)
    (links := tmp_path / "links.csv").write_text(f"{header}007,<b>\n7,=1+1\n")
    code, result = audit(command, tmp_path, "--top", 1, "--links", links, "--out", tmp_path)
    assert code == 0 and result["hit_rate"] == 1
    assert result["candidates"] == {"007": ["<b>"], "<b>": ["007"], "7": ["=1+1"], "=1+1": ["7"]}
    assert "<b>" not in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ("1,a,5\nsoon,b,5\n2,b,5\n", (), "row 3, column 'time'"),
        ("1,a,5\n2,a,5\n", (), "at least two"),
        ("1,a,5\n2,b,-5\n", (), "row 3, column 'bytes'"),
        ("", (), "no rows"),
        ("1,a,5\n2,b,5\n", ("--top", 0), "top must be"),
        ("1,a,5\n2,b,5\n", ("--resolution", 1e-15), "coarser resolution"),
    ],
)
def test_bad_logs_get_one_message(command, tmp_path, rows, flags, message):
    (tmp_path / "messages.csv").write_text("time,member,bytes\n" + rows)
    code, error = audit(command, tmp_path, *flags)
    assert code == 2 and message in error and error.count("\n") == 1
