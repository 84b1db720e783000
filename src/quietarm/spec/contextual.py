"""The spec of a contextual campaign."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from quietarm._checks import one_of
from quietarm.algorithms.contextual.registry import LABELS
from quietarm.errors import InvalidInput
from quietarm.federation.sharing import default_quorum
from quietarm.settings.contextual import AGREED, ContextualSettings
from quietarm.spec.campaign import bandit_keys, pays
from quietarm.spec.common import Count, DataSection, Name, OneOrMore, Positive, TableColumns
from quietarm.spec.declared import DeclaredProblem
from quietarm.spec.load import Spec, SpecPath, resolved

Shares = Annotated[list[Annotated[float, Field(ge=0)]], Field(min_length=1)]


class SphereProblem(Spec):
    """Weights and actions uniform on the unit sphere. `horizon` is decisions a site."""

    kind: Literal["sphere"]
    sites: Count = 10
    horizon: Count = 10_000
    traffic: Shares | None = None
    dim: Count = 10
    actions: Count = 10


class ContextualTable(TableColumns):
    """A row is a person.

    It gives the `arm` that they got at random and its `reward`; or their `label`, the one choice
    that earns 1; or a column of `rewards` for each arm, which may be `chances` of earning 1.
    """

    arm: OneOrMore[str] | None = None
    reward: str | None = None
    label: str | None = None
    arms: dict[str, list[Name]] | None = Field(None, min_length=1)
    rewards: OneOrMore[str] | None = None
    chances: bool = False
    features: Any = None
    predicted: dict[str, str] | SpecPath | None = None
    max_norm: Positive = 1.0
    site: str | None = None
    sites: Count | None = None
    horizon: Count | None = None
    traffic: Shares | None = None

    @model_validator(mode="after")
    def _one_kind_of_reward(self) -> Self:
        ways = sum(way is not None for way in (self.label, self.rewards, self.arm))
        if ways != 1 or (self.arm is None) != (self.reward is None):
            raise InvalidInput(
                "Give either label, a column of right answers; or rewards, a column for each "
                "arm; or arm and reward, the columns of a randomised trial."
            )
        if self.chances and self.rewards is None:
            raise InvalidInput("chances says what the columns of rewards are. Add rewards.")
        if self.propensity is not None and self.arm is None:
            raise InvalidInput("propensity is the chance of a row's arm. Add arm, or remove it.")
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

    def is_plain(self) -> bool:
        """Whether it gives each row's reward under every arm, with no order and no predictions."""
        timed = self.date or self.in_order or self.delay
        return not (timed or self.arm or self.predicted or self.chances)


class SiteData(DataSection):
    """`[data]`: one table, or `files` with one a site. `columns` names them by position."""

    path: SpecPath | None = None  # type: ignore[assignment]
    files: dict[str, SpecPath] | None = Field(None, min_length=1)
    columns: OneOrMore[str] | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.files is None):
            raise InvalidInput('Give either path = "...", or files = { site = "...", ... }.')
        return self

    def sources(self) -> list[Any]:
        """Each table's frame or path."""
        if self.files is None:
            return [self.source()]
        return list((self.files if self._given is None else self._given).values())


class FederationSection(Spec):
    """`[federation]`: how a study joins its sites, and which site of a manifest is served.

    Sites have a coordinator, unless there is a `graph` by name or a `graph_file`.
    """

    graph: Literal["line", "ring", "star", "complete"] | None = None
    graph_file: SpecPath | None = None
    hops: Count | None = None
    aggregation: Literal["plain", "secure"] = "plain"
    colluders: Count = 1
    quorum: Count | None = None
    manifest: SpecPath | None = None
    name: str | None = None
    key: SpecPath | None = None
    listen: str | None = None

    @model_validator(mode="after")
    def _one_graph(self) -> Self:
        if self.graph is not None and self.graph_file is not None:
            raise InvalidInput("graph and graph_file both give the graph. Keep one.")
        if self.site() and None in (self.manifest, self.name):
            raise InvalidInput("A site needs both manifest and name. Add the one that is missing.")
        return self

    def quorum_of(self, sites: int, of: int | None = None) -> int:
        """The quorum that a manifest would have. Were the spec's `of` sites this many instead, a
        quorum that it names would still leave room for as many to be down."""
        if self.quorum is None:
            return min(default_quorum(sites, self.colluders), sites)
        if of is None or of == sites:
            return self.quorum
        return min(max(sites - (of - self.quorum), self.colluders + 1), sites)

    def site(self) -> dict[str, Any]:
        """The arguments that place a served site in its federation, if there are any."""
        return self.model_dump(include={"manifest", "name", "key", "listen"}, exclude_none=True)


def is_inline(start_from: Any) -> bool:
    """Whether a spec holds its earlier model, and does not name a file."""
    return isinstance(start_from, str) and start_from.lstrip().startswith("{")


# A site's own [privacy] is the weakest that it accepts.
_SET_BY_A_MANIFEST = set(AGREED) - {"privacy"}


class ContextualSpec(bandit_keys(ContextualSettings)):  # type: ignore[misc]
    """A bandit with features, alone or at several sites, and for a study the people it meets."""

    job: Literal["contextual"]
    runs: Count = 5
    problem: SphereProblem | ContextualTable | DeclaredProblem | None = Field(
        None, discriminator="kind"
    )
    data: SiteData | None = None
    federation: FederationSection = FederationSection()
    start_from: str | None = None  # the path of a model's JSON, or that text itself

    @field_validator("start_from")
    @classmethod
    def _beside_the_spec(cls, given: str, info: ValidationInfo) -> str:
        return given if is_inline(given) else str(resolved(Path(given), info))

    def declared(self) -> dict[str, Any]:
        """The bandit's keywords that the spec sets, with the text of any earlier model."""
        if self.start_from is None or is_inline(self.start_from):
            return super().declared()
        try:
            text = Path(self.start_from).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise InvalidInput(
                f"start_from: {self.start_from} cannot be read: {error.strerror}. Check the path."
            ) from None
        return super().declared() | {"start_from": text}

    def site(self) -> dict[str, Any]:
        """The arguments that place a served site in its federation, if there are any."""
        return self.federation.site()

    def asks_about_federating(self) -> bool:
        """Whether the problem is of a kind that is studied for what its sites gain together."""
        return not isinstance(self.problem, ContextualTable) or self.problem.is_plain()

    def undeclared(self) -> list[str]:
        """The keys that a live campaign needs, and that only the data could fill in."""
        if not isinstance(self.problem, ContextualTable) or self.site():
            return []
        declared = self.declared()
        known = {
            "features": "features" in declared,
            "reward_range": self.problem.label
            or self.problem.chances
            or "reward_range" in declared,
            "cost_range": not pays(declared, self.problem.cost) or self._costs_known(),
        }
        return [key for key, given in known.items() if not given]

    def implied(self) -> dict[str, Any] | None:
        """The arguments that `[problem]` implies, or None if it must be built to find them."""
        if isinstance(self.problem, DeclaredProblem):
            arms = self.constraint.build(self.arms).arms if self.constraint else self.arms
            return {} if self.problem.cost is None else self._implied_costs(arms or ())
        if not isinstance(problem := self.problem, ContextualTable):
            return {"dim": getattr(problem, "dim", None), "reward_range": (-1.0, 1.0)}
        if self.constraint is not None:
            listed = self.constraint.lists_arms()
            return self._implied_costs(self.constraint.build().arms) if listed else None
        arms = list(self.arms or problem.arms or problem.rewards or ())
        return {"arms": arms, **self._implied_costs(arms)} if arms else None

    def arguments(self, **found: Any) -> dict[str, Any]:
        """The bandit's arguments, or the site's, for which `privacy` is its own limit."""
        arguments = super().arguments(**found)
        if not (site := self.site()):
            return arguments
        if "privacy" not in self.model_fields_set:
            del arguments["privacy"]
        return {key: arguments[key] for key in arguments.keys() - _SET_BY_A_MANIFEST} | site

    @model_validator(mode="after")
    def _sections_fit_the_problem(self) -> Self:
        for policy in self.policy:
            one_of(policy, ("auto", *LABELS, "random"), "policy")
        problem, site = self.problem, self.federation.site()
        if problem is None:
            if site and (odd := sorted(self.model_fields_set & _SET_BY_A_MANIFEST)):
                raise InvalidInput(
                    f"With [federation], the manifest sets {odd[0]}. Remove it here."
                )
            if not site and (self.dim is None) == (self.features is None):
                raise InvalidInput("Give either dim = N for vectors, or [features] for named ones.")
            return self
        if not isinstance(problem, ContextualTable):
            if self.data is not None:
                raise InvalidInput(
                    f'A problem of kind = "{problem.kind}" reads no data. Remove [data].'
                )
        elif self.data is None:
            raise InvalidInput('A problem of kind = "table" needs [data], with path = "...".')
        elif sum(way is not None for way in (problem.site, problem.sites, self.data.files)) > 1:
            raise InvalidInput(
                "problem.site, problem.sites and data.files each say what the sites are. Keep one."
            )
        elif (
            site
            and (problem.site or self.data.files)
            and self.warm_start
            and not self.warm_start.path
        ):
            raise InvalidInput(
                "[data] holds several sites' rows, and a site starts from its own. Name their file "
                "as path under [warm_start]."
            )
        return self
