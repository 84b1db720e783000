"""A route for each of `CALLS` that a campaign's bandit has, and those for a batch in parts."""

import asyncio
import base64
import inspect
import re
from functools import cache, partial
from typing import Annotated, Any

from fastapi import Request, Response
from pydantic import BaseModel, Field, create_model

from quietarm.errors import InvalidInput
from quietarm.service.arguments import ARGUMENTS, ROW_ARGUMENTS, Argument
from quietarm.service.calls import CALLS, UPLOAD_HEADER, Call, batch_size, patience
from quietarm.service.campaign import PATIENCE, ServedCampaign
from quietarm.service.messages import FIRST_ERROR_ONLY, TOKEN, Body, Upload, UploadPart
from quietarm.service.refusals import BatchTooLarge
from quietarm.service.routing import Route, json_body, parsed
from quietarm.store.names import LONGEST_NAME, Name

# Stores hold digests of these calls' bodies, made without their names.
_FIRST_KEYED = ("add_arms", "top_up")
# A string as RFC 8941 writes it in a header.
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*)"')
_UPLOAD = re.compile(rf"({TOKEN})/([0-9]{{1,9}})")


def call_routes(campaign: ServedCampaign) -> list[Route]:
    """The routes, with the busiest first."""
    bandit_type: Any = type(campaign.bandit)
    routes = []
    for name, call in CALLS.items():
        if method := getattr(bandit_type, name, None):
            schema = call.reply and call.reply.schema
            routes.append(
                Route(
                    call.verb,
                    call.path,
                    name,
                    (inspect.getdoc(method) or name).partition("\n")[0],
                    partial(_answer, campaign, name, call),
                    _for_kind(schema, campaign.bandit) if isinstance(schema, dict) else schema,
                    _body(bandit_type, name) if call.verb == "POST" else None,
                    partial(_batch, campaign, call) if call.batch else None,
                )
            )
    for path, handler, summary, body in (
        ("/parts", _take_part, "Keep a part of a large batch's body.", UploadPart),
        ("/parts/drop", _drop_parts, "Delete an upload's parts.", Upload),
    ):
        name = handler.__name__.lstrip("_")
        routes.append(Route("POST", path, name, summary, partial(handler, campaign), None, body))
    return routes


def _for_kind(schemas: dict[str, Any], bandit: Any) -> Any:
    kind = bandit.tracker.kind
    gives_sets = kind == "contextual" and bandit.settings.constraint is not None
    return schemas.get("sets" if gives_sets else kind) or schemas[kind]


@cache
def _body(bandit_type: Any, name: str, as_row: bool = False) -> type[BaseModel]:
    call, title = CALLS[name], name.title().replace("_", "") + "Row" * as_row
    fields: dict[str, Any] = {}
    if call.rows_of:
        row: Any = _body(bandit_type, call.rows_of, as_row=True)
        fields[call.rows_of] = Annotated[list[row], FIRST_ERROR_ONLY], ...
        return create_model(title, __base__=Body, **fields)
    if call.once:
        fields["key"] = _field(ARGUMENTS["key"], None)
    _, *parameters = inspect.signature(getattr(bandit_type, name)).parameters.values()
    for each in parameters:
        argument = (ROW_ARGUMENTS if as_row else call.arguments).get(each.name) or Argument(
            each.annotation
        )
        fields[each.name] = _field(argument, ... if each.default is each.empty else each.default)
    return create_model(title, __base__=Body, **fields)


def _field(argument: Argument, default: Any) -> tuple[Any, Any]:
    kind = argument.type | None if default is None else argument.type
    return Annotated[kind, FIRST_ERROR_ONLY], Field(default, description=argument.about)


async def _answer(
    campaign: ServedCampaign, name: str, call: Call, request: Request, body: Any = None
) -> Response:
    fields = vars(body) if body else {}
    given = {key: value for key, value in fields.items() if key in body.model_fields_set}
    if "key" in fields:
        given["key"] = _one_key(body.key, request.headers.get("idempotency-key"))
    key = given.pop("key") if call.once else None
    method = getattr(campaign.bandit, name)
    arguments = (
        _columns(method, given[call.rows_of]) if call.rows_of else await _loaded(call, given)
    )
    work = partial(method, **arguments)
    if key is not None:
        work = partial(campaign.once, key, given if name in _FIRST_KEYED else [name, given], work)
    if call.closes:
        await campaign.prepare(len(arguments["ids"]) if call.batch else 1)
    result = await (campaign.decide if call.decides else campaign.run)(request, work)
    if call.reply is None:
        return Response(status_code=204)
    media_type = call.reply.schema if isinstance(call.reply.schema, str) else "application/json"
    return Response(call.reply.write(result, campaign.bandit.settings), media_type=media_type)


async def _loaded(call: Call, given: dict[str, Any]) -> dict[str, Any]:
    known = call.arguments
    return {
        name: await asyncio.to_thread(load, value)
        if name in known and (load := known[name].load)
        else value
        for name, value in given.items()
    }


def _columns(method: Any, rows: list[BaseModel]) -> dict[str, list[Any]]:
    """Rows such as {id, reward} as the arguments `ids` and `rewards`."""
    needed = [p.name for p in inspect.signature(method).parameters.values() if p.default is p.empty]
    columns: dict[str, list[Any]] = {name: [None] * len(rows) for name in needed}
    for place, row in enumerate(rows):
        for name, value in vars(row).items():
            if value is None:
                continue
            if (plural := name.removesuffix("s") + "s") not in columns:
                columns[plural] = [None] * len(rows)
            if columns[plural][place] is not None:
                raise InvalidInput(
                    f"feedback[{place}] has both {plural[:-1]} and {plural}. Give one of them."
                )
            columns[plural][place] = value
    return columns


async def _batch(campaign: ServedCampaign, call: Call, request: Request) -> Any:
    """A batch's JSON, from the request or from the parts that it names, unless it is too long."""
    limits, header = campaign.limits, request.headers.get(UPLOAD_HEADER)
    if header is None:
        given = await json_body(request)
        rows = batch_size(given) if isinstance(given, dict) and not call.once else 0
        if rows > limits.max_batch:
            raise BatchTooLarge(
                f"The batch has {rows:,} items, past the limit of {limits.max_batch:,}. Send it in "
                "parts, as qa.Client does."
            )
        return given
    if not (upload := _UPLOAD.fullmatch(header)) or await request.body():
        raise InvalidInput(f"Write {UPLOAD_HEADER}: TOKEN/COUNT, and send no body with it.")
    request.scope[PATIENCE] = patience(0, min(int(upload[2]) * limits.max_body, limits.max_upload))
    content = await campaign.run(
        request, partial(campaign.uploads.joined, upload[1], int(upload[2]))
    )
    given = parsed(content)
    if (rows := batch_size(given) if isinstance(given, dict) else 0) > limits.max_list:
        raise BatchTooLarge(
            f"The batch has {rows:,} items, past max_list, the limit of {limits.max_list:,}. Send "
            "fewer, or raise it under [service]."
        )
    request.scope[PATIENCE] = patience(rows, len(content))
    return given


async def _take_part(campaign: ServedCampaign, request: Request, part: UploadPart) -> Response:
    try:
        data = base64.b64decode(part.data, validate=True)
    except ValueError:
        raise InvalidInput("data is not base64. Encode the part's bytes in that.") from None
    await campaign.run(request, partial(campaign.uploads.put, part.upload, part.number, data))
    return Response(status_code=204)


async def _drop_parts(campaign: ServedCampaign, request: Request, body: Upload) -> Response:
    await campaign.run(request, partial(campaign.uploads.drop, body.upload))
    return Response(status_code=204)


def _one_key(in_body: Name | None, in_header: str | None) -> Name | None:
    """The idempotency key, wherever it was given."""
    if in_header is None:
        return in_body
    if quoted := _QUOTED.fullmatch(in_header):
        in_header = re.sub(r"\\(.)", r"\1", quoted[1])
    if not 0 < len(in_header) <= LONGEST_NAME:
        raise InvalidInput(f"The Idempotency-Key header must have 1 to {LONGEST_NAME} characters.")
    if in_body is not None and str(in_body) != in_header:
        raise InvalidInput("key and the Idempotency-Key header differ. Give one of them.")
    return in_header
