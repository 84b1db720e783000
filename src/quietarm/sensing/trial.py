"""Predictions beside outcomes, on a table whose rows stand in for people. Noise is seeded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from quietarm._extras import require
from quietarm._random import new_stream
from quietarm.errors import InvalidInput
from quietarm.privacy.seeded import SeededNoise
from quietarm.sensing.predict import (
    average_error,
    distance_ratio,
    histogram_error,
    reconstruction_error,
)
from quietarm.sensing.tasks import Sensor

# Training an SVM on noisy rows takes quadratic time.
MOST_TRAINING_ROWS = 1_500
MOST_TEST_ROWS = 1_000
SPLITS = 5
# With fewer wrong bits than this expected, a measured error would be mostly luck.
_FEWEST_FLIPS = 100


@dataclass(frozen=True)
class SensingTrial:
    """The people of a trial: a column of `readings` for each of the named `ranges`."""

    ranges: Mapping[str, tuple[float, float]]
    readings: np.ndarray
    labels: np.ndarray | None = None
    seed: int = 0

    @property
    def people(self) -> int:
        """The number of rows."""
        return len(self.readings)

    def shares(self) -> np.ndarray:
        """The readings, clipped, with each range scaled to run from 0 to 1."""
        low, high = np.array(list(self.ranges.values())).T
        return (np.clip(self.readings, low, high) - low) / (high - low)

    def errors(self, epsilon: float, *, bins: int, repeats: int) -> list[dict[str, Any]]:
        """For each sensor, the predicted and measured errors of its average and its histogram."""
        noise, rounding = self._randomness(epsilon)
        rows = []
        for (name, bounds), column in zip(self.ranges.items(), self.readings.T, strict=True):
            plain = Sensor(bounds, epsilon=epsilon)
            binned = replace(plain, bins=bins)
            mean = np.clip(column, *bounds).mean()
            exact = np.bincount(binned.bin_of(column), minlength=bins) / self.people
            means = [plain.average(plain.respond(column, noise, rounding)) for _ in range(repeats)]
            # Each histogram gives an error for every bin, so fewer of them are as precise.
            histograms = [
                binned.histogram(binned.respond(column, noise, rounding))
                for _ in range(-(-repeats // bins))
            ]
            flips = binned.flip_chance * self.people * bins * len(histograms)
            measured = _root_mean_square(np.array(histograms) - exact)
            rows.append(
                {
                    "epsilon": epsilon,
                    "sensor": name,
                    "average_predicted": average_error(plain, people=self.people),
                    "average_measured": _root_mean_square(np.array(means) - mean),
                    "histogram_predicted": histogram_error(binned, people=self.people),
                    "histogram_measured": measured if flips >= _FEWEST_FLIPS else np.nan,
                    "reconstruction": reconstruction_error(plain),
                }
            )
        return rows

    def class_distance(self) -> float:
        """The mean distance between the classes' centres, on `shares`."""
        shares, labels = self.shares(), self._classes()
        centres = [shares[labels == label].mean(axis=0) for label in range(labels.max() + 1)]
        distance = float(np.mean([np.linalg.norm(a - b) for a, b in combinations(centres, 2)]))
        if distance < 1e-12:
            raise InvalidInput("Every class has the same centre. Choose other columns or labels.")
        return distance

    def accuracy(self, epsilon: float | None) -> dict[str, Any]:
        """How often kNN and an SVM, trained on noised rows, are right on exact held-out rows."""
        shares, labels = self.shares(), self._classes()
        noise, rounding = self._randomness(epsilon or 0.0)
        sensor = None if epsilon is None else Sensor((0, 1), epsilon=epsilon)
        scores = []
        for train, test in self._splits():
            seen = sensor.respond(shares[train], noise, rounding) if sensor else shares[train]
            models = (
                require("sklearn.neighbors", "sensing").KNeighborsClassifier(min(15, len(train))),
                require("sklearn.svm", "sensing").SVC(),
            )
            scores.append(
                [each.fit(seen, labels[train]).score(shares[test], labels[test]) for each in models]
            )
        sensors = [sensor] * len(self.ranges) if sensor else []
        knn, svm = np.mean(scores, axis=0).tolist()
        ratio = distance_ratio(sensors, class_distance=self.class_distance())
        return {"epsilon": epsilon, "distance_ratio": ratio, "knn": knn, "svm": svm}

    def _classes(self) -> np.ndarray:
        names, labels = np.unique([] if self.labels is None else self.labels, return_inverse=True)
        if not 2 <= len(names) <= min(self.people // 4, 100):
            raise InvalidInput(
                f"The label has {len(names)} different values in {self.people} rows. "
                "Choose a column with 2 to 100 classes, and at least 4 rows a class on average."
            )
        return labels

    def _splits(self) -> Sequence[tuple[np.ndarray, np.ndarray]]:
        """The same random splits at every ε. Training always has a row of each class."""
        shuffler, labels = np.random.default_rng(self.seed), self._classes()
        splits = []
        for _ in range(SPLITS):
            order = shuffler.permutation(self.people)
            firsts = np.unique(labels[order], return_index=True)[1]
            order = np.concatenate([order[firsts], np.delete(order, firsts)])
            cut = min(self.people * 7 // 10, MOST_TRAINING_ROWS)
            splits.append((order[:cut], order[cut : cut + MOST_TEST_ROWS]))
        return splits

    def _randomness(self, epsilon: float) -> tuple[SeededNoise, np.random.Generator]:
        seed = (self.seed, int(np.float64(epsilon).view(np.uint64)))
        return SeededNoise(new_stream(*seed)), np.random.default_rng(seed)


def _root_mean_square(gaps: np.ndarray) -> float:
    return float(np.sqrt(np.mean(gaps**2)))
