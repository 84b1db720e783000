"""The part of a spec that only `quietarm serve` reads."""

from typing import Any

from pydantic import Field, model_validator

from quietarm.errors import InvalidInput
from quietarm.spec.common import Count, Positive
from quietarm.spec.load import Spec, SpecPath

MAX_BODY = 2**20
MAX_BATCH = 1000
MAX_UPLOAD = 2**29
MAX_LIST = 2_000_000
TIMEOUT = 20.0  # seconds


class ServiceSection(Spec):
    """`[service]`: where to listen, and the limits, and where a campaign's own tokens are kept."""

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    certfile: SpecPath | None = None
    keyfile: SpecPath | None = None
    public_status: bool = True
    max_body: Count = MAX_BODY
    max_batch: Count = MAX_BATCH
    max_upload: Count = MAX_UPLOAD
    max_list: Count = MAX_LIST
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
