"""A plain Laplace release, and the noise that devices add."""

import numpy as np

from quietarm.audit.privacy.checks import AuditNoise, Check, ClaimedPrivacy
from quietarm.privacy.calibration import laplace
from quietarm.sensing import Ledger, Sensor, Task


def laplace_check(epsilon: float) -> Check:
    """The audit's own yardstick: this release's true ε is exactly the claimed one."""
    step = 1_000
    scale = laplace("one value", step, epsilon).scale

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        return (side * step + noise.laplace(scale, runs))[:, np.newaxis]

    runs = 400_000 if epsilon < 0.5 else 100_000
    return Check("plain Laplace", "one noisy value", experiment, ClaimedPrivacy(epsilon), runs=runs)


def _reading(side: int) -> float:
    """Beyond one end of the range from 0 to 1, so that clipping is tested too."""
    return 3.0 if side else -2.0


def report_check(name: str, epsilon: float, bins: int | None = None) -> Check:
    """One report of a sensor."""
    sensor = Sensor((0, 1), epsilon=epsilon, bins=bins)

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        readings = np.full(runs, _reading(side))
        return sensor.respond(readings, noise, noise.generator()).reshape(runs, -1)

    return Check(name, "one report", experiment, ClaimedPrivacy(epsilon), runs=50_000)


def stream_check(epsilon: float) -> Check:
    """A device that is asked again and again. Each sensor of one large task is one run."""
    sensor = Sensor((0, 1), epsilon=epsilon, reports=4, refreshes=2)

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        names = list(map(str, range(runs)))
        ledger = Ledger(dict.fromkeys(names, epsilon))
        task, reports = Task("audit", dict.fromkeys(names, sensor)), []
        for _ in range(sensor.reports):
            perturber = ledger.join(task)
            perturber._noise, perturber._rounding = noise, noise.generator()
            reports.append(list(perturber.report(dict.fromkeys(names, _reading(side))).values()))
        return np.transpose(reports)

    return Check(
        "perturber, stream",
        "every report of a device that rejoins before each",
        experiment,
        ClaimedPrivacy(epsilon),
        runs=2_000,
    )
