"""Seeded studies give the figures that were recorded for them."""

import json

import pytest

from tests.study import recorded

THEN = json.loads(recorded.FILE.read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", recorded.NAMES)
def test_a_study_gives_its_recorded_figures(name, tmp_path):
    assert list(recorded.changes(THEN[name], recorded.figures(name, tmp_path))) == []


def test_the_comparison_sees_a_moved_figure_and_a_lost_key_or_setting():
    then = {"kept": 0.5, "arms": 3, "settings": [{"policy": "opbm", "reward": 1.0}]}
    now = {"kept": 0.5001, "new": 1, "settings": [{"policy": "random", "reward": 1.0}]}
    assert len(list(recorded.changes(then, now))) == 3
