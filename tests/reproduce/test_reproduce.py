import json
from dataclasses import replace

import numpy as np
import pytest

from quietarm.papers import chapter, effort
from quietarm.papers.chapter_claims import chapter_claims
from quietarm.papers.federated import SweepPoint, bound_factor
from quietarm.papers.timing import PUBLISHED, Timing
from quietarm.papers.verdicts import PaperClaim, growth_rate, lower, within
from quietarm.simulate.intervals import MeanEstimate
from tests.released.interface import lost_keys


@pytest.mark.parametrize(
    ("checks", "verdict"),
    [
        ([True, True], "reproduced"),
        ([True, None], "leans yes"),
        ([True, False, None], "partly reproduced"),
        ([False, None], "leans no"),
        ([False], "not reproduced"),
        ([None], "undecided"),
    ],
)
def test_verdicts_follow_the_checks(checks, verdict):
    claim = PaperClaim("", "", checks, "", "why")
    assert (claim.verdict, claim.reason) == (verdict, "why" if False in checks else "")


def test_checks_are_left_open_by_wide_intervals():
    assert [within(MeanEstimate(2, 1, 3), high=high) for high in (4, 2.5, 1)] == [True, None, False]
    luck = np.array([0.0, 100, 200, 300])
    assert lower(luck, luck + np.array([1, 1.1, 0.9, 1])) is True
    assert lower(luck, luck[::-1] + 1) is None


def test_growth_rates_are_recovered():
    x = np.array([1, 3, 10, 30])
    assert growth_rate(x, np.outer([5, 50], x**0.75)).mean == pytest.approx(0.75)


@pytest.mark.parametrize("kind", ["uniform", "partition", "graphic", "transversal"])
def test_random_matroids_have_the_chapters_rank(kind):
    for seed in range(20):
        matroid = chapter.random_matroid(kind, 50, 20, seed)
        assert (len(matroid.arms), matroid.max_size) == (50, 20)


def test_the_bound_counts_cliques_and_hops():
    line = SweepPoint(100, sites=16, graph="line")
    assert [bound_factor(line._replace(hops=hops)) for hops in (1, 3, 15)] == [8, 12, 15]
    assert bound_factor(line._replace(graph="complete", hops=4)) == 1


def made_up_cells(*, as_published):
    cells, luck = [], np.array([[0.99], [1], [1.01]])
    for panel in chapter.PANELS:
        for epsilon in chapter.EPSILONS:
            good = luck * np.log1p(np.arange(1, 101)) * panel.arms / epsilon
            bad = luck * np.arange(1, 101) * 1e4 * (panel.arms / epsilon) ** (as_published - 0.5)
            curves = dict.fromkeys(
                ("Default", "OPBM", chapter.TUNED), good if as_published else bad
            )
            curves |= dict.fromkeys(("MRCB", "DP-UCB-INT"), bad if as_published else bad / 2)
            entries = {p: chapter.PolicyRuns(True, c, c[:, -1] / 1e9) for p, c in curves.items()}
            cells.append(chapter.Cell(panel, epsilon, 1e5, entries, 0.1))
    return cells


def test_every_verdict_on_the_chapter_can_go_either_way():
    for as_published, lp, verdict in ((True, 50, "reproduced"), (False, 2, "not reproduced")):
        cells = made_up_cells(as_published=as_published)
        if not as_published:  # faster than linear, and far off every axis
            for entry in (cell.entries["OPBM"] for cell in cells):
                entry.curves[:] *= np.arange(1, 101)
        claims = chapter_claims(cells, [Timing(100, 30, 1, 1, 1, lp, 1)])
        assert {claim.verdict for claim in claims} == {verdict}


@pytest.mark.slow
def test_the_command_writes_one_report(command, tmp_path, monkeypatch):
    tiny = replace(effort.QUICK, budget=300, single_budget=30, horizon=24, timed_rounds=3)
    monkeypatch.setattr(effort, "QUICK", replace(tiny, timed_sizes=((100, 30),)))
    code, output, _ = command("reproduce", "--quick", "--runs", 2, "--json", "--out", tmp_path)
    summary, page = json.loads(output), (tmp_path / "report.html").read_text(encoding="utf-8")
    assert code == 0
    untimed = {f".timings[].{arms}, {size}" for arms, size in PUBLISHED if arms != 100}
    assert set(lost_keys("reproduce", summary)) == untimed
    assert len(summary["standings"]) == 18
    assert {row["runs"] for row in summary["regret"]} == {2}
    assert {row["policy"] for row in summary["regret"] if not row["private"]} == {"DP-UCB-INT"}
    for name in ("Figure 13.3", "Figure 13.4", "Figure 13.5", "Table 13.2", "FedUCB"):
        assert name in page
        assert any(claim["Source"] == name for claim in summary["claims"])


def test_one_run_is_refused(command):
    code, _, errors = command("reproduce", "--runs", 1)
    assert (code, "at least 2" in errors) == (2, True)
