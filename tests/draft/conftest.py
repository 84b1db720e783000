import json
import tomllib
from types import SimpleNamespace

import polars as pl
import pytest

from quietarm.spec.jobs import read_spec
from quietarm.spec.rows import read_tables


@pytest.fixture
def drafted(command, tmp_path):
    """Run init on a frame or a file. Gives its JSON, with `spec`, `problem`, `means` and `said`.

    The table that the spec then describes must hold the very people and means that init reported.
    """

    def run(table, *flags):
        if isinstance(table, pl.DataFrame):
            table.write_csv(tmp_path / "export.csv")
            table = tmp_path / "export.csv"
        path = tmp_path / "export.toml"
        code, out, error = command("init", table, "--out", path, "--force", "--json", *flags)
        if code:
            return SimpleNamespace(error=error)
        found = SimpleNamespace(**json.loads(out), path=path, error=None)
        found.spec = tomllib.loads(path.read_text(encoding="utf-8"))
        found.problem, found.said = found.spec["problem"], " ".join(found.warnings[1:])
        found.means = {arm["arm"]: (arm["people"], arm.get("mean_reward")) for arm in found.arms}
        if (spec := read_spec(path)).problem.arm:
            (read,) = read_tables(spec.data, spec.problem)
            read = read.complete(names=spec.problem.arm, numbers=[spec.problem.reward])
            names, given = read.combinations(spec.problem.arm)
            rewards = read.numbers(spec.problem.reward)
            for place, name in enumerate(names):
                own = rewards[given == place]
                assert found.means[name] == (len(own), pytest.approx(own.mean()))
        return found

    return run
