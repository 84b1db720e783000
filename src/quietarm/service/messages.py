"""The bodies of requests and replies, shared by the service and its client."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Arm = str | int
Name = Annotated[str, Field(min_length=1, max_length=256)] | int
Pair = Annotated[list[float], Field(min_length=2, max_length=2)]
# One context or action: a vector, or {name: value} if the bandit declares its features.
Features = list[float] | dict[str, bool | int | float | str | None]


class Request(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class Keyed(Request):
    key: Name | None = Field(
        default=None, description="Repeating a key repeats the reply and no more."
    )


class Ask(Keyed):
    person: Name | None = Field(
        default=None, description="Counted against visits, as a keyed hash."
    )


class AskMany(Keyed):
    count: int = Field(ge=1)
    people: list[Name | None] | None = None


class AskWithFeatures(Ask):
    context: Features | None = Field(default=None, description="For a bandit with arms.")
    actions: list[Features] | None = Field(default=None, description="For a bandit without arms.")
    allowed: list[Arm] | list[bool] | None = None


class AskManyWithFeatures(Keyed):
    contexts: list[Features] | None = None
    actions: list[list[Features]] | None = None
    allowed: list[Arm] | list[bool] | list[list[Arm] | list[bool]] | None = None
    people: list[Name | None] | None = None


class OneDecision(Request):
    id: int


class ArmsFeedback(OneDecision):
    rewards: dict[str, float | bool]
    costs: dict[str, float | bool]


class ArmsFeedbackBatch(Request):
    feedback: list[ArmsFeedback]


class RewardFeedback(OneDecision):
    reward: float | bool


class RewardFeedbackBatch(Request):
    feedback: list[RewardFeedback]


class OneArm(Request):
    arm: Arm


class NewArms(Keyed):
    constraint: dict[str, Any] = Field(description="The keys of a spec's [constraint] section.")
    reward_range: Pair | dict[str, Pair]
    cost_range: Pair | dict[str, Pair]


class NewArmNames(Keyed):
    arms: list[Arm]


class TopUp(Keyed):
    amount: float


class ArmsDecision(BaseModel):
    id: int
    arms: tuple[Arm, ...]


class ArmsDecisions(BaseModel):
    decisions: list[ArmsDecision]


class ArmDecision(BaseModel):
    id: int
    arm: Arm
    probability: float


class ArmDecisions(BaseModel):
    decisions: list[ArmDecision]


class Status(BaseModel):
    kind: Literal["budgeted", "contextual"]
    progress: dict[str, Any]
    estimates: list[dict[str, Any]]
    guarantee: dict[str, Any]


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Refusal(BaseModel):
    error: str = Field(description="The name of a class in quietarm.errors.")
    message: str
