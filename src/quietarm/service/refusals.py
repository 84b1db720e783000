"""Each error as an HTTP status and a body that names it."""

from typing import Any

from fastapi import FastAPI, Request, Response
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from quietarm import errors
from quietarm._checks import shown
from quietarm.service.guards import refusal
from quietarm.service.messages import RefusalReply


class BatchTooLarge(errors.LimitReached):
    """Unlike other limits, this one does not pass with time."""


# The first class that fits decides.
_STATUS: dict[type[Exception], int] = {
    errors.UnknownDecision: 404,
    errors.Conflict: 409,
    errors.InvalidInput: 422,
    errors.BudgetExhausted: 410,
    errors.HorizonReached: 410,
    BatchTooLarge: 413,
    errors.BudgetReserved: 429,
    errors.LimitReached: 429,
    errors.StoreError: 503,
    errors.QuietarmError: 409,
}
_TYPE_NAMES = ("bool", "constrained-str", "float", "int", "str")
_MEANINGS = {
    400: "The body cannot be read.",
    401: "The token is missing or wrong.",
    403: "The token does not allow this.",
    404: "No decision has this id, or no campaign this name.",
    408: "The body came too slowly.",
    409: "The call contradicts an earlier one, or the person has had all their visits.",
    410: "The money or the horizon is used up.",
    413: "The body or the batch is too large.",
    422: "A value cannot be used.",
    429: "Too much is open or waiting. Try again later.",
    503: "The store cannot be used, or did not answer in time. Try again later.",
}
RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": RefusalReply, "description": meaning} for status, meaning in _MEANINGS.items()
}


def status_code(error: errors.QuietarmError) -> int:
    """The HTTP status of a refusal."""
    return next(status for kind, status in _STATUS.items() if isinstance(error, kind))


def add_handlers(app: FastAPI) -> None:
    """Give every refusal the same shape."""

    @app.exception_handler(errors.QuietarmError)
    async def refused(request: Request, error: errors.QuietarmError) -> Response:
        status = status_code(error)
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
        headers = {"Retry-After": "1"} if status in (429, 503) else None
        ids = {"refused": refused} if (refused := getattr(error, "refused", None)) else {}
        return refusal(status, kind.__name__, str(error), headers, **ids)

    @app.exception_handler(HTTPException)
    async def unroutable(request: Request, error: HTTPException) -> Response:
        message = f"{error.detail}. /openapi.json lists the routes and what they take."
        return refusal(error.status_code, "InvalidInput", message, error.headers)


def explained(failure: ValidationError) -> str:
    """What is wrong with a body, in one message."""
    # A misspelt key also shows as a missing one, and the misspelling is the better clue. Of the
    # members of a union, the one that got furthest is the one that was meant.
    found = failure.errors(include_url=False, include_context=False, include_input=False)
    error = max(found, key=lambda each: (each["type"] == "extra_forbidden", len(each["loc"])))
    parts = [str(part) for part in error["loc"] if not _names_a_type(part)]
    place = shown(".".join(parts)) if parts else "The body"
    if error["type"] == "extra_forbidden":
        return f"{place} is not a known key. /openapi.json lists the keys."
    if error["type"] == "missing":
        return f"{place} is missing."
    return f"{place} cannot be used. {error['msg'].replace('Input', 'It', 1)}."


def _names_a_type(part: object) -> bool:
    return isinstance(part, str) and (part in _TYPE_NAMES or "[" in part)
