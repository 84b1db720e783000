"""`Study`: simulate and plan a campaign from a spec or a dict."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from quietarm._checks import shown
from quietarm._display import Displayed, Summary
from quietarm.errors import InvalidInput
from quietarm.spec.campaign import PlanSection
from quietarm.spec.jobs import plain_values, spec_from
from quietarm.spec.load import read_toml, validated
from quietarm.study.result import Result


class Study(Displayed):
    """Finds whether a campaign is worth running, and what privacy costs it, before it starts.

    Args:
        spec: The path of a TOML spec, or a dict with the same keys.
        data: A pandas or Polars frame, or a path, in place of the spec's own table. For a
            federation, it may map each site's name to one.
        folder: What the spec's paths are relative to. By default it is the spec's own folder, or
            for a dict the working directory.

    >>> import polars as pl
    >>> import quietarm as qa
    >>> calls = pl.DataFrame({"script": ["old", "new"] * 300, "sold": [0, 1, 0, 1, 1, 1] * 100})
    >>> problem = {"kind": "table", "arm": "script", "reward": "sold", "cost": 1}
    >>> spec = {"job": "budgeted", "budget": 5000, "reward_range": (0, 1), "problem": problem}
    >>> qa.Study(spec | {"runs": 4}, data=calls).simulate().summary["worthwhile"]
    True
    """

    def __init__(
        self,
        spec: str | os.PathLike[str] | Mapping[str, Any],
        *,
        data: Any = None,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        if isinstance(spec, Mapping):
            self._source, settings, home = "The spec", plain_values(spec), Path()
        elif isinstance(spec, str | os.PathLike):
            self._source, settings, home = os.fspath(spec), read_toml(Path(spec)), Path(spec).parent
        else:
            raise InvalidInput(f"A spec is the path of a TOML file, or a dict, not {shown(spec)}.")
        self.spec = spec_from(settings, source=self._source, folder=Path(folder or home), data=data)
        self.spec.section()

    def check(self) -> list[str]:
        """Read the data and refuse what could not be simulated, without running anything.

        Returns:
            Notes on how the data was read.
        """
        from quietarm.simulate.from_spec import scenario_of  # these load the kernels
        from quietarm.simulate.play import player_of
        from quietarm.simulate.sweep import main_variant

        scenario = scenario_of(self.spec)
        main = main_variant(self.spec, scenario)
        player_of(scenario, main).check(scenario, main)
        return scenario.notes

    def simulate(
        self,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        resume: str | Path | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> Result:
        """Play the campaign many times, beside no privacy and what a user could do instead.

        Args:
            workers: The threads to use. By default, one a core.
            scheduler: The address of a Dask scheduler, whose workers are used instead.
            resume: A file in which finished runs are kept, so that they are not played again.
            progress: Called with the runs done and their total.
        """
        from quietarm.report.study.page import study_report
        from quietarm.simulate.from_spec import scenario_of
        from quietarm.simulate.runner import Runner
        from quietarm.simulate.sweep import run_study

        runner = Runner(workers=workers, scheduler=scheduler, resume=resume, progress=progress)
        return Result(study_report(self.spec, run_study(self.spec, scenario_of(self.spec), runner)))

    def plan(self, keep: float | None = None, *, of: str | None = None, **running: Any) -> Result:
        """Find the smallest ε, and the fewest people or sites, that keep a share of the reward.

        Args:
            keep: The share to keep, in place of the one under `[plan]`. By default, 0.95.
            of: "reward", which with `value_per_reward` means the profit, or "gain" for a share of
                the gain over the strongest baseline.
            **running: `workers`, `scheduler`, `resume` and `progress`, as for `simulate`.
        """
        from quietarm.report.study.plan import plan_report
        from quietarm.simulate.from_spec import scenario_of
        from quietarm.simulate.planning import make_plan
        from quietarm.simulate.runner import Runner

        given = {key: value for key, value in (("keep", keep), ("of", of)) if value is not None}
        said = self.spec.plan.model_dump(exclude_unset=True) | given
        less = self.spec.minimize and not self.spec.value_per_reward
        if less and said.get("of") == "reward":
            raise InvalidInput(
                'With minimize, a share of the reward means nothing. Plan for of = "gain".'
            )
        given |= {"of": "gain"} if less else {}
        goal = validated(
            plain_values(self.spec.plan.model_dump() | given), PlanSection, source="The plan"
        )
        spec = self.spec.model_copy(update={"plan": goal})
        return Result(plan_report(make_plan(spec, scenario_of(spec), Runner(**running))))

    def _summary(self) -> Summary:
        spec = self.spec
        return Summary(
            f"Study: {spec.title or self._source}",
            [
                f"A {spec.job} campaign on a problem of kind {spec.problem.kind!r}, with "
                f"{len(spec.all_seeds()):,} runs of each setting. Call simulate() or plan()."
            ],
        )
