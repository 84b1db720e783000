"""The bodies that do not follow from a bandit's signatures."""

from itertools import islice
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, model_validator

TOKEN = "[0-9A-Za-z_-]{32,128}"  # of an upload
MOST_PARTS = 10_000
_MOST_KEYS = 64  # more than any body has


def _stop_at_first_error(schema: Any) -> Any:
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            schema["fail_fast"] = True
        _stop_at_first_error(list(schema.values()))
    elif isinstance(schema, list | tuple):
        for part in schema:
            _stop_at_first_error(part)
    return schema


# For `Annotated`. Listing every bad item of a large body would hold up all requests for seconds.
FIRST_ERROR_ONLY = GetPydanticSchema(lambda kind, build: _stop_at_first_error(build(kind)))


class Body(BaseModel):
    """The base of every request's body."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _first_keys(cls, given: Any) -> Any:
        """Of a great many keys, the first few are enough to name one that is unknown."""
        many = isinstance(given, dict) and len(given) > _MOST_KEYS
        return dict(islice(given.items(), _MOST_KEYS)) if many else given


class NewCampaign(Body):
    name: str
    spec: str = Field(description="The text of its spec, which cannot name a store.")


class Upload(Body):
    upload: str = Field(
        pattern=f"^{TOKEN}$", description="A random token, which also encrypts the parts."
    )


class UploadPart(Upload):
    number: int = Field(ge=0, lt=MOST_PARTS, description="Its place, from 0.")
    data: str = Field(description="A stretch of a batch's body, in base64.")


class StatusReply(BaseModel):
    kind: Literal["budgeted", "contextual"]
    progress: dict[str, Any]
    estimates: list[dict[str, Any]]
    guarantee: dict[str, Any]
    title: str | None = None
    units: dict[str, str] | None = Field(default=None, description="Those that the spec sets.")


class SettingsReply(BaseModel):
    kind: Literal["budgeted", "contextual"]
    policy: str
    arms: list[str | int] | None
    features: list[str] | None = Field(description="Their names, or null if they are vectors.")
    constraint: dict[str, Any] | None
    timezone: str | None
    control: list[str | int]
    dim: int | None
    declared: dict[str, Any] | None = Field(description="Each feature's range or categories.")
    unknown_categories: str | None
    predictions: bool
    limits: dict[str, int] = Field(description="Those of the spec's [service] section.")


class CampaignSummary(BaseModel):
    name: str
    title: str
    kind: Literal["budgeted", "contextual"] | None = None
    progress: dict[str, Any] | None = Field(default=None, description="Null if it is not running.")
    problem: str | None = Field(default=None, description="The operator is told the cause.")


class CampaignList(BaseModel):
    campaigns: list[CampaignSummary]


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class FolderHealth(Health):
    running: int
    down: int


class RefusalReply(BaseModel):
    error: str = Field(description="The name of a class in quietarm.errors.")
    message: str
    refused: dict[str, str] | None = Field(
        default=None, description="Of a batch whose other rows were taken: each id, and why not."
    )
