"""`quietarm status`."""

import json
import re

import polars as pl

from benchmarks.servers import OPERATOR
from tests.service.helpers import play
from tests.store.toy import budgeted, contextual


def test_status_shows_exact_spend_to_the_operator_only(store, command, serving, monkeypatch):
    url = serving(play(budgeted(store=store), 333)).url
    monkeypatch.setenv("QUIETARM_OPERATOR_TOKEN", OPERATOR)
    for source in (store, url):
        code, text, _ = command("status", source)
        assert code == 0 and "333 decisions" in text and "81.918" not in text
        assert re.search(r"\n7 +\d+ +\d+ +[\d.]+ \([\d.]+ to [\d.]+\)", text)
        assert "operator" not in json.loads(command("status", source, "--json")[1])
        exact = json.loads(command("status", source, "--json", "--operator")[1])
        assert exact["operator"]["spent"] == 81.918


def test_status_exports_the_log(tmp_path, command):
    with contextual(store=tmp_path / "c.db", log=True) as site:
        site.feedback(site.decide(context={"age": 30, "device": "phone"}).id, reward=1)
    for name, read in (("log.csv", pl.read_csv), ("log.parquet", pl.read_parquet)):
        command("status", tmp_path / "c.db", "--log", tmp_path / name, "--out", tmp_path / "out")
        assert read(tmp_path / name)["reward", "propensity", "age"].rows() == [(1, 0.5, 30)]
    assert pl.read_csv(tmp_path / "out/estimates.csv").columns[:3] == ["arm", "feature", "weight"]
