import os
import signal
import socket
from dataclasses import replace

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import quietarm as qa
from benchmarks.sweeps import loopback_cluster
from quietarm.simulate import cluster
from quietarm.simulate.budgeted.compare import compare
from quietarm.simulate.budgeted.problems import chapter_problem
from quietarm.simulate.budgeted.run import run_once
from quietarm.simulate.intervals import mean_of, ratio_of
from quietarm.simulate.runner import Runner

PROBLEM = chapter_problem(qa.Uniform(range(6), size=2), seed=0, budget=3000)
GRID = {"privacy": [qa.Privacy(1.0), qa.Privacy(3.0)], "budgets": [3000, 6000], "seeds": [5, 6, 9]}
RUNS = 2 * 4 * 3


def sweep(problem=PROBLEM, changes=None, **runner):
    return compare(problem, **GRID | (changes or {}), runner=Runner(**runner))


def found_at_start(path, **arguments):
    seen = []
    sweep(resume=path, progress=lambda done, total: seen.append(done), **arguments)
    return seen[0]


def assert_same(first, second):
    assert_frame_equal(first.runs(), second.runs(), check_exact=True)
    for setting, runs in first.results.items():
        for one, other in zip(runs, second.results[setting], strict=True):
            np.testing.assert_equal(one, other)


@pytest.fixture(scope="module")
def expected():
    return sweep(workers=1)


def test_each_row_is_the_single_run_with_its_settings(expected):
    row = expected.runs().filter(epsilon=3.0, budget=6000, seed=9).row(0, named=True)
    run = run_once(replace(PROBLEM, budget=6000), privacy=qa.Privacy(3.0), seed=9)
    assert (row["reward"], row["spent"]) == (run.pulls @ PROBLEM.means[0], run.arm_spent.sum())
    assert row["regret"] == pytest.approx(2 * PROBLEM.optimum() - run.expected_reward)
    assert expected.runs().height == RUNS


def test_spending_early_never_makes_regret_look_small():
    result = compare(replace(PROBLEM, horizon=8000), privacy=None, policy="random", seeds=20)
    curve = result.regret_curves(result.main).mean(axis=0)
    assert result.summary()["rounds"][0] < 4000
    assert curve[-1] == pytest.approx(result.runs()["regret"].mean())
    assert np.diff(curve).min() > -0.01 * curve[-1]


def test_threads_do_not_change_results(expected):
    assert_same(sweep(workers=4), expected)


def test_an_interrupted_sweep_resumes_even_after_a_torn_write(expected, tmp_path):
    def interrupt(done, total):
        if done == 7:
            raise KeyboardInterrupt

    path = tmp_path / "runs"
    with pytest.raises(KeyboardInterrupt):
        sweep(resume=path, progress=interrupt)
    path.write_bytes(path.read_bytes()[:-20] + b"\xff")
    assert found_at_start(path) == 6
    assert found_at_start(path) == RUNS
    assert_same(sweep(resume=path), expected)


@pytest.mark.slow
def test_only_runs_with_the_same_inputs_are_reused(tmp_path, monkeypatch):
    path = tmp_path / "runs"
    sweep(resume=path)
    assert found_at_start(path, changes={"budgets": [2000, 6000, 3000]}) == RUNS
    assert found_at_start(path, changes={"stop": "exact"}) == 0
    assert found_at_start(path, problem=replace(PROBLEM, horizon=500)) == 0
    assert found_at_start(path, problem=replace(PROBLEM, constraint=qa.Uniform(range(6)))) == 0
    assert found_at_start(path, problem=chapter_problem(PROBLEM.constraint, seed=1)) == 0
    monkeypatch.setattr("quietarm.simulate.runner.source_digest", lambda: "a later version")
    assert found_at_start(path) == 0


def test_a_setting_that_cannot_start_is_left_out_unless_it_is_the_first():
    privacy = [qa.Privacy(1.0), qa.Privacy(0.001)]
    refused = compare(PROBLEM, privacy=privacy, seeds=1).refused
    assert [setting.epsilon for setting in refused] == [0.001]
    with pytest.raises(qa.InvalidInput, match="margin"):
        compare(PROBLEM, privacy=privacy[::-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": []}, "empty"),
        ({"seeds": [-1]}, "seed"),
        ({"privacy": 1.0}, "Privacy"),
        ({"policy": "atuo"}, "Did you mean 'auto'"),
        ({"budgets": [1e15]}, "past the limit"),
    ],
)
def test_bad_sweeps_are_refused(change, message):
    with pytest.raises(qa.InvalidInput, match=message):
        sweep(changes=change)


def test_intervals_cover_the_truth_19_times_in_20():
    rng = np.random.default_rng(0)
    plain = 100 + 10 * rng.standard_normal((2000, 6))
    private = 0.9 * plain + rng.standard_normal(plain.shape)
    means = np.array([mean_of(runs) for runs in plain])
    ratios = np.array([ratio_of(*pair) for pair in zip(private, plain, strict=True)])
    for truth, (_, low, high) in ((100, means.T), (0.9, ratios.T)):
        assert np.mean((low < truth) & (truth < high)) == pytest.approx(0.95, abs=0.015)


@pytest.fixture(scope="module")
def dask():
    pytest.importorskip("distributed")
    with loopback_cluster(2) as started:
        yield started


@pytest.mark.slow
def test_dask_gives_the_same_results_though_a_worker_is_killed(expected, dask):
    assert_same(sweep(scheduler=dask.scheduler_address), expected)
    victim = next(iter(dask.workers.values()))
    process = victim.pid

    def kill(done, total):
        if done == 1:
            os.kill(process, signal.SIGKILL)

    # Long enough that the worker dies with runs in hand and others waiting.
    longer = {"budgets": [30_000]}
    survived = sweep(changes=longer, scheduler=dask.scheduler_address, progress=kill)
    assert victim.pid != process
    assert_same(survived, sweep(changes=longer))


def test_workers_with_other_code_are_refused(dask, monkeypatch):
    monkeypatch.setattr(cluster, "source_digest", lambda: "another version")
    with pytest.raises(qa.InvalidInput, match="same version"):
        sweep(scheduler=dask.scheduler_address)


@pytest.mark.slow
def test_a_lost_connection_gives_an_error_and_the_sweep_resumes_here(dask, tmp_path):
    def hang_up(done, total):
        if done == 2:
            for client in list(dask.scheduler.client_comms):
                dask.loop.add_callback(dask.scheduler.client_comms[client].abort)

    longer, path = {"budgets": [30_000], "seeds": 8}, tmp_path / "runs"
    with pytest.raises(qa.QuietarmError, match="lost a run"):
        sweep(changes=longer, scheduler=dask.scheduler_address, resume=path, progress=hang_up)
    assert found_at_start(path, changes=longer) >= 2


def test_a_scheduler_that_is_down_or_empty_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(qa.InvalidInput, match="No Dask scheduler answers"):
            sweep(scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    with loopback_cluster(0) as empty, pytest.raises(qa.InvalidInput, match="no workers"):
        sweep(scheduler=empty.scheduler_address)
