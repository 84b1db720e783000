"""Local noise: predicted errors, the rule of 0.5, a smoothing attack, and the trust models."""

import numpy as np

from benchmarks.common import data_file, print_table
from quietarm._random import new_stream
from quietarm.constraints import Uniform
from quietarm.privacy.seeded import SeededNoise
from quietarm.privacy.settings import Privacy
from quietarm.sensing import Sensor, epsilon_for_classes
from quietarm.sensing.reading import trial_from
from quietarm.sensing.trust import compare_trust
from quietarm.simulate.budgeted.problems import chapter_problem
from quietarm.simulate.runner import Runner
from quietarm.tables import ReadOptions, read_table

TABLES = {
    "iris": ("iris/iris.csv", "column5", 1),
    "balance scale": ("balance_scale/balance-scale.data", "Res", 0),
    "skin": ("skin/Skin_NonSkin.txt.gz", "skin", 0),
}
RATIOS = (0.1, 0.25, 0.5, 1.0, 2.0)


def tables() -> None:
    trials = {
        name: trial_from(
            read_table(data_file(path), ReadOptions(skip_rows=skip)), label=label, people=2_500
        )[0]
        for name, (path, label, skip) in TABLES.items()
    }
    rows = []
    for name, trial in trials.items():
        found = [row for e in (0.5, 2, 8) for row in trial.errors(e, bins=10, repeats=2_000)]
        gaps = [
            max(abs(row[f"{kind}_predicted"] / row[f"{kind}_measured"] - 1) for row in found)
            for kind in ("average", "histogram")
        ]
        rows.append([name, *(f"{gap:.1%}" for gap in gaps), "10%"])
    print_table(["Table", "Largest gap, averages", "Largest gap, histograms", "Target"], rows)
    rows = []
    for name, trial in trials.items():
        terms = {"sensors": len(trial.ranges), "class_distance": trial.class_distance()}
        epsilons = [None, *(epsilon_for_classes(ratio, **terms) for ratio in RATIOS)]
        found = [trial.accuracy(epsilon) for epsilon in epsilons]
        for model in ("kNN", "SVM"):
            scores = [f"{row[model.lower()]:.1%}" for row in found]
            rows.append([f"{name}, {model}", *scores, f"{epsilon_for_classes(**terms):.1f}"])
    print_table(["Distance ratio", "0", *map(str, RATIOS), "ε a sensor at 0.5"], rows)


def smoothing(people: int = 1_000, reports: int = 4_000, refreshes: int = 8) -> None:
    """Each person's reading is a slow wave. The attacker gets the best of several windows."""
    from scipy.ndimage import uniform_filter1d

    random, noise = np.random.default_rng(0), SeededNoise(new_stream(0))
    level, phase = random.uniform(0.3, 0.7, (people, 1)), random.uniform(0, 2, (people, 1))
    signal = level + 0.3 * np.sin(np.linspace(0, 2 * np.pi, reports) + phase)
    streams = {
        "Plain Laplace, ε = 1 a report": (reports, reports),
        "Plain Laplace, ε = 8 in all": (8, reports),
        f"Ours, {refreshes} refreshes": (8, refreshes),
    }
    rows = []
    for name, (epsilon, fresh) in streams.items():
        sensor = Sensor((0, 1), epsilon=epsilon, reports=reports, refreshes=fresh)
        due = sensor.is_refresh(np.arange(reports))
        sent = sensor.respond(signal[:, due], noise, random)[:, due.cumsum() - 1]
        errors = []
        for window in (101, 301, 1001, 3001):
            smooth = uniform_filter1d(sent, window).clip(0, 1)
            # The attacker may also rescale the result, with the best line in hindsight.
            line = np.polyfit(smooth.ravel(), signal.ravel(), 1)
            errors.append(np.std(np.polyval(line, smooth) - signal))
        average = np.sqrt(np.mean((sent - signal).mean(axis=0) ** 2))
        rows.append([name, f"{epsilon:g}", f"{min(errors):.1%}", f"{average:.1%}"])
    rows.append(["No reports (a constant guess)", 0, f"{signal.std():.1%}", ""])
    print_table(["Stream", "Total ε", "Attacker's error", "Error of the average"], rows)


def trust() -> None:
    rows, epsilons = [], (0.1, 1, 4)
    for arms, size in ((10, 1), (10, 5)):
        shares = [
            [
                row["kept"]
                for row in compare_trust(
                    chapter_problem(Uniform(range(arms), size=size), seed=seed, budget=2e4),
                    list(map(Privacy, epsilons)),
                    seeds=[seed],
                    runner=Runner(workers=1),
                )
            ]
            for seed in range(10)
        ]
        rows.append([f"{size} of {arms}", *(f"{share:.1%}" for share in np.mean(shares, axis=0))])
    columns = [f"{model}, ε = {epsilon}" for model in ("Central", "Local") for epsilon in epsilons]
    print_table(["Arms a round", "No privacy", *columns], rows)


if __name__ == "__main__":
    smoothing()
    trust()
    tables()
