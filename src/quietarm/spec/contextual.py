"""The spec of a contextual simulation or plan."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from quietarm._checks import one_of
from quietarm.errors import InvalidInput
from quietarm.policies.contextual.registry import LABELS
from quietarm.spec.common import Count, Name, OneOrMore, Pair, Positive, SimulationSpec
from quietarm.spec.load import Spec, SpecPath
from quietarm.tables.options import ReadOptions

Shares = Annotated[list[Annotated[float, Field(ge=0)]], Field(min_length=1)]


class SphereProblem(Spec):
    """Weights and actions uniform on the unit sphere. `horizon` is decisions a site."""

    kind: Literal["sphere"]
    sites: Count = 10
    horizon: Count = 10_000
    traffic: Shares | None = None
    dim: Count = 10
    actions: Count = 10


class TableProblem(Spec):
    """A row is a person. Choosing their `label` earns 1, or each arm has a column of `rewards`."""

    kind: Literal["table"]
    label: str | None = None
    arms: dict[str, list[Name]] | None = Field(None, min_length=1)
    rewards: OneOrMore[str] | None = None
    reward_range: Pair | None = None
    features: Any = None
    max_norm: Positive = 1.0
    site: str | None = None
    sites: Count | None = None
    horizon: Count | None = None
    traffic: Shares | None = None

    @model_validator(mode="after")
    def _one_kind_of_reward(self) -> Self:
        if (self.label is None) == (self.rewards is None):
            raise InvalidInput("Give either label, a column of right answers, or rewards.")
        if self.label is None and self.arms is not None:
            raise InvalidInput("arms groups the values of label. With rewards, remove it.")
        if self.label is not None and self.reward_range is not None:
            raise InvalidInput("With label, a reward is 0 or 1. Remove reward_range.")
        names = self.features
        if names is not None and not (
            names and isinstance(names, list | dict) and all(isinstance(n, str) for n in names)
        ):
            raise InvalidInput("features must list columns, or map them to ranges or categories.")
        return self


class SiteData(Spec, ReadOptions):
    """`[data]`: one table, or `files` with one a site. `columns` names them by position."""

    path: SpecPath | None = None
    files: dict[str, SpecPath] | None = Field(None, min_length=1)
    columns: OneOrMore[str] | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.files is None):
            raise InvalidInput('Give either path = "...", or files = { site = "...", ... }.')
        return self


class FederationSection(Spec):
    """`[federation]`: a coordinator, unless there is a `graph` by name or a `graph_file`."""

    graph: Literal["line", "ring", "star", "complete"] | None = None
    graph_file: SpecPath | None = None
    hops: Count | None = None
    aggregation: Literal["plain", "secure"] = "plain"
    colluders: Count = 1

    @model_validator(mode="after")
    def _one_graph(self) -> Self:
        if self.graph is not None and self.graph_file is not None:
            raise InvalidInput("graph and graph_file both give the graph. Keep one.")
        return self


class SweepSection(Spec):
    """`[sweep]`: the points of two plots. An empty list leaves its plot out."""

    sites: list[Count] | None = None
    syncs: list[Count] = Field(default=[3, 8, 24, 60])


class ContextualSpec(SimulationSpec):
    """Sites that may federate. The report answers for the first ε and first private policy."""

    job: Literal["contextual"]
    runs: Count = 5
    problem: Annotated[SphereProblem | TableProblem, Field(discriminator="kind")]
    data: SiteData | None = None
    federation: FederationSection = FederationSection()
    sweep: SweepSection = SweepSection()
    options: dict[str, dict[str, float]] = Field({})

    @model_validator(mode="after")
    def _sections_fit_the_problem(self) -> Self:
        for policy in self.policy:
            one_of(policy, ("auto", *LABELS, "random"), "policy")
        for policy in self.options:
            one_of(policy, self.policy, "A policy under [options]")
        problem = self.problem
        if isinstance(problem, SphereProblem):
            if self.data is not None:
                raise InvalidInput('A problem of kind = "sphere" reads no data. Remove [data].')
        elif self.data is None:
            raise InvalidInput('A problem of kind = "table" needs [data], with path = "...".')
        elif sum(way is not None for way in (problem.site, problem.sites, self.data.files)) > 1:
            raise InvalidInput(
                "problem.site, problem.sites and data.files each say what the sites are. Keep one."
            )
        return self
