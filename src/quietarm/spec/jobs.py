"""Reading a spec of either job."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from quietarm._checks import shown
from quietarm.errors import InvalidInput
from quietarm.spec.budgeted import BudgetedSpec
from quietarm.spec.campaign import CampaignSpec
from quietarm.spec.contextual import ContextualSpec
from quietarm.spec.load import job_in, read_toml, validated

SPECS: dict[str, type[CampaignSpec]] = {"budgeted": BudgetedSpec, "contextual": ContextualSpec}


def read_spec(path: str | Path) -> Any:
    """The spec in a TOML file."""
    return spec_from(read_toml(path), source=str(path), folder=Path(path).parent)


def spec_from(settings: dict[str, Any], *, source: str, folder: Path, data: Any = None) -> Any:
    """The spec with these TOML values. `data` takes the place of its table, or of its files."""
    model = SPECS[job_in(settings, source)]
    if data is None or not isinstance(section := settings.get("data", {}), dict):
        return validated(settings, model, source=source, folder=folder)
    section = {key: value for key, value in section.items() if key not in ("path", "files")}
    if isinstance(data, Mapping) and all(
        hasattr(x, "columns") or isinstance(x, str | Path) for x in data.values()
    ):
        section["files"] = dict.fromkeys(map(str, data), "data")
    else:
        section["path"] = "data"
    spec = validated(settings | {"data": section}, model, source=source, folder=folder)
    return spec.model_copy(update={"data": spec.data.holding(data)})  # type: ignore[attr-defined]


def plain_values(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A dict as TOML would give it. A key whose value is None is left out."""
    try:
        plain = to_jsonable_python(dict(settings), timedelta_mode="float", fallback=_plain)
    except PydanticSerializationError as error:
        raise InvalidInput(f"The spec cannot be read: {error}") from None
    if plain.get("privacy", False) is None:
        plain["privacy"] = False
    return {key: value for key, value in plain.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping | range):
        return dict(value) if isinstance(value, Mapping) else list(value)
    if hasattr(value, "predict") and hasattr(value, "to_json"):  # a model to start from
        return value.to_json()
    if not hasattr(value, "tolist"):
        raise InvalidInput(f"A spec holds text, numbers, lists and dicts, not {shown(value)}.")
    return value.tolist()
