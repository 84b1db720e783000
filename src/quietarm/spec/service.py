"""The spec of a served campaign. Its top-level keys are the bandit's own arguments."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from quietarm._addresses import is_database_address
from quietarm.errors import InvalidInput
from quietarm.spec.common import (
    ConstraintSection,
    Count,
    Name,
    Pair,
    Positive,
    PrivacySection,
    Seed,
)
from quietarm.spec.load import Spec, SpecPath, expanded, job_of, load_spec

MAX_BODY = 2**20
MAX_BATCH = 1000
TIMEOUT = 20.0  # seconds


def _store(text: str, info: ValidationInfo) -> str:
    if is_database_address(text := expanded(text)) or not info.context:
        return text
    return str(info.context["folder"] / os.path.expanduser(text))


class ServiceSection(Spec):
    """`[service]`: where to listen, and the limits, and where a campaign's own tokens are kept."""

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    certfile: SpecPath | None = None
    keyfile: SpecPath | None = None
    public_status: bool = True
    max_body: Count = MAX_BODY
    max_batch: Count = MAX_BATCH
    timeout: Positive = TIMEOUT
    caller_token_env: str | None = None
    caller_token_file: SpecPath | None = None
    operator_token_env: str | None = None
    operator_token_file: SpecPath | None = None

    @model_validator(mode="before")
    @classmethod
    def _no_tokens(cls, given: Any) -> Any:
        if isinstance(given, dict) and any(
            "token" in key for key in given.keys() - cls.model_fields.keys()
        ):
            raise InvalidInput(
                "Tokens do not belong in a spec. Set QUIETARM_CALLER_TOKEN and "
                "QUIETARM_OPERATOR_TOKEN, or say where this campaign's own are, with "
                "caller_token_env, caller_token_file, operator_token_env or operator_token_file."
            )
        return given


class FederationSection(Spec):
    """`[federation]`: the site that this service is, in a manifest that sets its model."""

    manifest: SpecPath
    name: str
    key: SpecPath | None = None
    listen: str | None = None


class _Served(Spec):
    store: Annotated[str, Field(min_length=1), AfterValidator(_store)] | None = None
    privacy: PrivacySection | Literal[False] = PrivacySection.model_construct()
    policy: str = "auto"
    allow_leaks: bool = False
    horizon: Count | None = None
    deadline: Positive | None = None
    default_reward: float | None = None
    max_open: Count | None = None
    log: bool = False
    service: ServiceSection = ServiceSection()

    def arguments(self) -> dict[str, Any]:
        """The bandit's arguments. Those that the file leaves out keep the library's defaults."""
        given = self.model_fields_set - {"job", "service", "federation"}
        arguments = {name: getattr(self, name) for name in given}
        return arguments | {"privacy": self.privacy.build() if self.privacy else None}


class BudgetedService(_Served):
    """A budgeted bandit to serve."""

    job: Literal["budgeted"]
    budget: Positive
    reward_range: Pair | dict[str, Pair]
    cost_range: Pair | dict[str, Pair]
    stop: Literal["private", "exact"] = "private"
    default_cost: float = 0.0
    constraint: ConstraintSection

    def arguments(self) -> dict[str, Any]:
        """The bandit's arguments."""
        arguments = super().arguments() | {"constraint": (constraint := self.constraint.build())}
        return arguments | ranges_by_arm(constraint.arms, self.reward_range, self.cost_range)


class ContextualService(_Served):
    """A contextual bandit to serve, alone or as a site of a federation."""

    job: Literal["contextual"]
    dim: Count | None = None
    features: dict[str, Any] | None = None
    arms: list[Name] | None = None
    reward_range: Pair = (0.0, 1.0)
    max_norm: Positive = 1.0
    intercept: bool | None = None
    options: dict[str, int | float] | None = None
    seed: Seed | None = None
    federation: FederationSection | None = None

    @model_validator(mode="after")
    def _one_source_for_the_model(self) -> Self:
        own = {"job", "store", "privacy", "service", "federation", *_A_SITES_OWN}
        if self.federation and (odd := sorted(self.model_fields_set - own)):
            raise InvalidInput(f"With [federation], the manifest sets {odd[0]}. Remove it here.")
        if not self.federation and (self.dim is None) == (self.features is None):
            raise InvalidInput("Give either dim = N for vectors, or [features] for named ones.")
        return self

    def arguments(self) -> dict[str, Any]:
        """The bandit's arguments, or the site's, for which `privacy` is its own limit."""
        arguments = super().arguments()
        if self.federation is None:
            return arguments
        if "privacy" not in self.model_fields_set:
            del arguments["privacy"]
        return arguments | self.federation.model_dump(exclude_unset=True)


_A_SITES_OWN = ("deadline", "default_reward", "max_open", "log")


def ranges_by_arm(arms: Any, reward_range: Any, cost_range: Any) -> dict[str, Any]:
    """Both ranges as arguments. A table's keys are text, so the key "7" becomes the arm 7."""
    by_text = {str(arm): arm for arm in arms}
    return {
        name: {by_text.get(arm, arm): pair for arm, pair in given.items()}
        if isinstance(given, dict)
        else given
        for name, given in (("reward_range", reward_range), ("cost_range", cost_range))
    }


def load_service(path: Path) -> BudgetedService | ContextualService:
    """The spec in a file. Its store is NAME.db beside it, unless it names another."""
    budgeted = job_of(path) == "budgeted"
    spec = load_spec(path, BudgetedService) if budgeted else load_spec(path, ContextualService)
    return spec.model_copy(update={"store": spec.store or str(path.with_suffix(".db"))})
