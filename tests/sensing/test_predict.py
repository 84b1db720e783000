import numpy as np
import pytest

from quietarm import sensing
from quietarm._random import new_stream
from quietarm.errors import InvalidInput
from quietarm.privacy.local import STEPS, noised
from quietarm.privacy.seeded import SeededNoise
from quietarm.sensing import Sensor
from quietarm.sensing.trial import SensingTrial


def respond(sensor, readings, seed=0):
    return sensor.respond(readings, SeededNoise(new_stream(seed)), np.random.default_rng(seed))


@pytest.mark.parametrize("epsilon", [0.2, 2.0, 12.0])
def test_predicted_errors_match_measured_ones(epsilon):
    skewed = 10 + 5 * np.random.default_rng(0).beta(0.3, 2, (400, 1))
    (row,) = SensingTrial({"x": (10, 15)}, skewed).errors(epsilon, bins=8, repeats=1500)
    assert row["average_measured"] == pytest.approx(row["average_predicted"], rel=0.07)
    assert row["histogram_measured"] == pytest.approx(row["histogram_predicted"], rel=0.07)


def test_rounding_keeps_the_mean():
    values = np.full(100_000, 0.3 / STEPS)
    rounded = noised(values, 0, 1, 0.0, SeededNoise(new_stream(0)), np.random.default_rng(0))
    assert rounded.mean() * STEPS == pytest.approx(0.3, abs=0.01)


def best_guess_error(sensor):
    """The posterior mean under a uniform prior, by brute force."""
    levels = (np.arange(400) + 0.5) / 400
    truth = np.random.default_rng(1).random(6_000)
    surprise = np.zeros((len(truth), len(levels)))
    for seed in range(sensor.refreshes):
        reports = respond(sensor, truth, seed)
        if sensor.bins:
            surprise -= reports[:, sensor.bin_of(levels)]
        else:
            surprise += np.abs(reports[:, np.newaxis] - levels)
    surprise -= surprise.min(axis=1, keepdims=True)
    weights = np.exp(-surprise * sensor.epsilon / sensor.refreshes)
    return np.sqrt(np.mean((weights @ levels / weights.sum(axis=1) - truth) ** 2))


@pytest.mark.parametrize("bins", [None, 5])
@pytest.mark.parametrize("epsilon", [0.5, 4.0, 20.0])
def test_reconstruction_error_is_that_of_the_best_guess(epsilon, bins):
    once = Sensor((0, 1), epsilon=epsilon, bins=bins)
    assert sensing.reconstruction_error(once) == pytest.approx(best_guess_error(once), rel=0.04)
    stream = Sensor((0, 1), epsilon=epsilon, bins=bins, reports=99, refreshes=4)
    assert sensing.reconstruction_error(stream) < 1.03 * best_guess_error(stream)


@pytest.mark.parametrize("bins", [None, 5])
def test_reconstruction_error_at_the_extremes(bins):
    blind, clear = (Sensor((0, 1), epsilon=epsilon, bins=bins) for epsilon in (1e-6, 1e6))
    assert sensing.reconstruction_error(blind) == pytest.approx(12**-0.5, rel=1e-4)
    assert sensing.reconstruction_error(clear) == pytest.approx(
        12**-0.5 / 5 if bins else 0, abs=1e-5
    )


@pytest.mark.parametrize("refreshes", [1, 6])
def test_the_chosen_epsilon_is_the_smallest_that_meets_the_error(refreshes):
    def errors(factor):
        def sensor(epsilon, bins=None):
            stream = {"reports": 9, "refreshes": refreshes}
            return Sensor((40, 200), epsilon=epsilon * factor, bins=bins, **stream)

        mean = sensing.epsilon_for_average(2, range=(40, 200), people=900, refreshes=refreshes)
        shares = sensing.epsilon_for_histogram(0.02, people=900, refreshes=refreshes)
        classes = sensing.epsilon_for_classes(sensors=3, class_distance=0.7, refreshes=refreshes)
        return [
            sensing.average_error(sensor(mean), people=900) / 2,
            sensing.histogram_error(sensor(shares, 7), people=900) / 0.02,
            sensing.distance_ratio([sensor(classes)] * 3, class_distance=0.7) / 0.5,
        ]

    assert max(errors(1)) <= 1 < min(errors(0.9999))


def test_accuracy_falls_as_the_distance_ratio_grows():
    labels = np.arange(300) % 2
    readings = (
        0.3 + 0.4 * labels[:, np.newaxis] + np.random.default_rng(0).normal(0, 0.03, (300, 2))
    )
    trial = SensingTrial({"x": (0, 1), "y": (0, 1)}, readings, labels)
    assert trial.class_distance() == pytest.approx(0.4 * 2**0.5, rel=0.03)
    clear, drowned = trial.accuracy(16), trial.accuracy(0.02)
    assert clear["distance_ratio"] == pytest.approx(2 / 16 / trial.class_distance())
    assert clear["knn"] > 0.98 and drowned["knn"] < 0.75


@pytest.mark.parametrize("reports", [[], [1, np.nan], "12", [[1, 2]], None])
def test_bad_reports_are_refused(reports):
    with pytest.raises(InvalidInput):
        Sensor((0, 1), epsilon=1).average(reports)
