"""Reading a TOML spec into validated settings, with one plain message for a mistake."""

import json
import os
import re
import tomllib
import warnings
from collections.abc import Iterator
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Strict, ValidationError, ValidationInfo

from quietarm._checks import one_of, shown, suggestion
from quietarm.errors import InvalidInput, QuietarmWarning
from quietarm.tables.text import CERTAIN, encoding_of

JOBS = ("budgeted", "contextual")
Model = TypeVar("Model", bound=BaseModel)
_MOST_BYTES, _MOST_KEY_PARTS = 16 * 2**20, 50
_NEARLY = 0.8  # how like a key of another section a mistake must be
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.){0,200}+"|'[^'\n]{0,200}+'"""
_DEEP_KEY = re.compile(rf"(?<![\w-])(?:(?:{_KEY_PART})[ \t]*+\.[ \t]*+){{{_MOST_KEY_PARTS}}}")
_EXPECTED = {
    "bool_type": "true or false",
    "dict_type": "a table",
    "finite_number": "a finite number",
    "float_type": "a number",
    "int_type": "a whole number",
    "list_type": "a list",
    "model_type": "a section",
    "path_type": "a path in quotes",
    "string_type": "text in quotes",
    "tuple_type": "a list",
}


class Spec(BaseModel):
    """The base of every spec and section: frozen, with no unknown keys and no silent conversions.

    A validator that raises InvalidInput has its message shown after the file and the key.
    """

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False)


def expanded(text: str) -> str:
    """Text with $NAME and ${NAME} replaced from the environment. $$ is a dollar sign."""

    def value(match: re.Match[str]) -> str:
        if (name := match[1] or match[2]) is None:
            return "$"
        if not os.environ.get(name):
            hint = " to the folder of public data sets" if name == "QUIETARM_DATA" else ""
            raise InvalidInput(f"The environment variable {name} is not set. Set it{hint}.")
        return os.environ[name]

    return re.sub(r"\$(?:\$|([A-Za-z_]\w*)|\{(\w+)\})", value, text)


def resolved(path: Path, info: ValidationInfo) -> Path:
    """A path as the spec that is being validated means it."""
    if not info.context:
        return path
    if match := re.fullmatch(r"package:(\w+)/(.+)", path.as_posix()):
        package = find_spec(match[1])
        if package is None or not package.submodule_search_locations:
            raise InvalidInput(f"The package {match[1]} is missing. Run: pip install {match[1]}")
        return Path(package.submodule_search_locations[0], match[2])
    return info.context["folder"] / os.path.expanduser(expanded(str(path)))


# A path relative to the spec's folder, or "package:NAME/FILE" for a file in an installed package.
SpecPath = Annotated[Path, Strict(False), AfterValidator(resolved)]


def read_toml(path: str | Path) -> dict[str, Any]:
    """A TOML file as any common editor saves it, in any encoding and with any line ending."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    if len(content) > _MOST_BYTES:
        raise InvalidInput(
            f"{path} is past the limit of {_MOST_BYTES // 2**20} MiB for a spec. "
            "If it is a table, draft a spec from it with quietarm init."
        )
    encoding = encoding_of(content)
    try:
        text = re.sub(r"\r\n?", "\n", content.decode(encoding).removeprefix("\ufeff"))
    except UnicodeError:
        raise InvalidInput(f"{path} is not text in {encoding}. Save it as UTF-8.") from None
    if deep := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep.start()) + 1
        raise InvalidInput(
            f"{path}, line {line}: a key has more parts than the limit of {_MOST_KEY_PARTS}. "
            "Remove it."
        )
    try:
        settings = tomllib.loads(text)
        json.dumps(settings, default=str)
    except RecursionError:
        raise InvalidInput(f"{path} has a value nested too deeply. Remove it.") from None
    except ValueError as error:
        pasted = re.search("```|[\u00a0“”]", text)
        hint = f" It holds {shown(pasted[0])}, perhaps from a paste. Retype that." if pasted else ""
        if Path(path).suffix.lower() != ".toml":
            hint += " If it is a table, draft a spec from it with quietarm init."
        raise InvalidInput(f"{path} is not valid TOML: {error}.{hint}") from None
    if not encoding.startswith(CERTAIN):
        message = f"{path} was read as {encoding}. If names look wrong, save it as UTF-8."
        warnings.warn(message, QuietarmWarning, stacklevel=1)
    return settings


def job_of(path: str | Path) -> str:
    """The spec's top-level `job`, which says which model reads it."""
    return job_in(read_toml(path), str(path))


def job_in(settings: dict[str, Any], source: str) -> str:
    """The same for settings given as TOML values. `source` names them in messages."""
    if "job" not in settings:
        raise InvalidInput(f'{source} has no job. Start it with job = "budgeted" or "contextual".')
    return one_of(settings["job"], JOBS, f"{source}: job")


def load_spec(path: str | Path, model: type[Model]) -> Model:
    """The settings in a TOML file."""
    return validated(read_toml(path), model, source=str(path), folder=Path(path).parent)


def validated(
    settings: dict[str, Any], model: type[Model], *, source: str, folder: Path = Path()
) -> Model:
    """Settings given as TOML values. `source` names them in messages."""
    # Through JSON, where strict validation lets a list be a tuple and text be a path or a date.
    text = json.dumps(settings, default=str)
    try:
        return model.model_validate_json(text, context={"folder": folder})
    except ValidationError as failure:
        # A misspelt key also shows as a missing one, and the misspelling is the better clue.
        error = max(failure.errors(), key=_usefulness)
        raise InvalidInput(f"{source}: {_message(error, settings, model)}") from None


def _usefulness(error: Any) -> tuple[bool, int, bool]:
    return error["type"] == "extra_forbidden", len(error["loc"]), error["type"] == "value_error"


def _message(error: Any, settings: dict[str, Any], model: type[BaseModel]) -> str:
    kind, location, context = error["type"], error["loc"], error.get("ctx", {})
    place, given = _place(location, settings), shown(error["input"])
    if kind == "extra_forbidden":
        return f"{place} is not a known key. {_remedy(location, model)}"
    if kind == "missing" and isinstance(location[-1], str):
        section = _place(location[:-1], settings)
        return f"{location[-1]} is missing. Add it{f' under [{section}]' if section else ''}."
    if kind in ("union_tag_not_found", "union_tag_invalid"):
        key, tags = context["discriminator"].strip("'"), context.get("expected_tags")
        if tags is None:
            return f"{key} is missing. Add it under [{place}]."
        known = re.findall(r"'([^']*)'", tags)
        return (
            f"{place}.{key} cannot be {shown(context['tag'])}. {suggestion(context['tag'], known)}"
        )
    if kind == "literal_error" and (known := re.findall(r"'([^']*)'", context["expected"])):
        return f"{place} cannot be {given}. {suggestion(error['input'], known)}"
    if kind == "value_error":
        text = str(context["error"]).rstrip()
        key = place.rpartition(".")[2]
        if key and text.startswith(f"{key} "):
            return place + text.removeprefix(key)
        return f"{place}: {text}" if place else text
    if kind in _EXPECTED:
        return f"{place} must be {_EXPECTED[kind]}, not {given}."
    return f"{place} cannot be {given}. {error['msg'].replace('Input', 'It', 1)}."


def _place(location: tuple[Any, ...], value: Any) -> str:
    """The dotted key, without the names that pydantic adds for the members of a union."""
    place = ""
    for part in location:
        if isinstance(value, dict) and part in value:
            place, value = f"{place}.{part}", value[part]
        elif isinstance(value, list) and isinstance(part, int) and part < len(value):
            place, value = f"{place}[{part + 1}]", value[part]
    return place.removeprefix(".")


def _remedy(location: tuple[Any, ...], model: type[BaseModel]) -> str:
    *parents, key = location
    models = [model]
    for part in parents:
        if fields := [each.model_fields[part] for each in models if part in each.model_fields]:
            inner = [found for field in fields for found in _models(field.annotation)]
            models = inner or [each for each in models if part in _tags(each)] or models
        else:
            models = [each for each in models if part in _tags(each)] or models
    # In TOML a key belongs to the last [section] above it, which is easy to get wrong.
    if parents and key in model.model_fields:
        return "It belongs at the top of the file, above every [section]."
    sections: dict[str, str] = {}
    for name, field in model.model_fields.items():
        for home in _models(field.annotation) if [name] != parents[:1] else ():
            sections = dict.fromkeys(home.model_fields, name) | sections
    if key in sections:
        return f"It belongs under [{sections[key]}]."
    known = [field.alias or name for each in models for name, field in each.model_fields.items()]
    for meant in get_close_matches(str(key)[:100], [*known, *sections], n=1, cutoff=_NEARLY):
        if meant not in known:
            return f"Did you mean {shown(meant)}, under [{sections[meant]}]?"
    return suggestion(key, known)


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if get_origin(annotation) is None and isinstance(annotation, type):
        if issubclass(annotation, BaseModel):
            yield annotation
    else:
        for argument in get_args(annotation):
            yield from _models(argument)


def _tags(model: type[BaseModel]) -> list[Any]:
    """The names under which a model can appear as the member of a union."""
    kinds = [field.annotation for field in model.model_fields.values()]
    words = [word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
    return [model.__name__, *words]
