"""A small seeded part of `python -m benchmarks.trials`. Its margins allow for the few runs."""

import numpy as np
import pytest

from benchmarks.trials import LIMIT, WITHIN, countries, guarded, pooled_run

pytestmark = pytest.mark.slow


def test_a_guardrail_halts_on_harm_and_seldom_without():
    def halts(rates, people):
        return sum(guarded(rates, people, seed, "fixed", LIMIT)[0] for seed in range(40))

    assert halts((0.009, 0.07), WITHIN) >= 34 and halts((0.009, 0.009 + LIMIT), 12_000) <= 2


def test_the_stroke_trials_pooled_interval_holds_and_is_nearly_as_narrow_as_a_plain_one(data_dir):
    sites = countries(data_dir / "stroke_trial/ist.csv.gz")
    runs = [pooled_run(sites, seed, "fixed") for seed in range(20)]
    assert np.sum([run["holds"] for run in runs]) >= 16
    assert max(run["width"] for run in runs) <= 1.25
