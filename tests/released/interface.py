"""The public interface of whichever quietarm is imported, as JSON values that can be compared."""

import dataclasses
import inspect
import json
from importlib import import_module
from pathlib import Path

import typer.main

import quietarm as qa

RECORDED = Path(__file__).parent
RELEASES = {"v0.1.0": "ba31400", "v0.2.0": "484dd37"}  # each folder, and its commit
PACKAGES = [
    "",
    ".errors",
    ".constraints",
    ".sensing",
    ".evaluate",
    ".tables",
    ".audit.links",
    ".policies.toolkit",
]
_RESULTS = """ArmEstimate ArmResult BudgetedOperatorView BudgetedProgress ContextualOperatorView
ContextualProgress ContextualSetDecision Decision Decisions Interval PersonalData Readout
SetDecision SiteProgress WeightEstimate"""
IN_THE_MANUAL = [
    "_checks:whole",
    "_jit:kernel",
    "_jit:lean",
    "_random:uniform",
    *(f"live.results:{name}" for name in _RESULTS.split()),
    "privacy.guarantee:Guarantee",
    "study.result:Result",
    "policies.budgeted.common:best_scaled_ratio",
    "policies.budgeted.common:noisy_mean",
    "policies.budgeted.interface:Policy",
    "policies.budgeted.interface:choose",
    "service.app:create_app",
    "service.server:Server",
    "simulate.budgeted.compare:compare",
    "simulate.budgeted.problems:chapter_problem",
    "simulate.budgeted.problems:posted_price_problem",
    "simulate.budgeted.problems:spanning_tree_problem",
    "simulate.budgeted.problems:table_problem",
    "simulate.runner:Runner",
]


def recorded(name):
    """{release: what it recorded under a name}, for each release that did."""
    paths = {release: RECORDED / release / f"{name}.json" for release in RELEASES}
    return {key: json.loads(path.read_bytes()) for key, path in paths.items() if path.exists()}


def public_names():
    """Each as "module:name", or "module:Class.member"."""
    names = [f"quietarm.{name}" for name in IN_THE_MANUAL]
    for module in (import_module(f"quietarm{package}") for package in PACKAGES):
        listed = getattr(module, "__all__", None) or _public(vars(module))
        names += [f"{module.__name__}:{name}" for name in listed]
    for name in list(names):
        if inspect.isclass(found := look_up(name)):
            ours = [base for base in found.__mro__ if base.__module__.startswith("quietarm")]
            members = {member for base in ours for member in _public(vars(base))}
            names += [f"{name}.{member}" for member in sorted(members - {"model_config"})]
    return names


def _public(names):
    return [name for name in names if not name.startswith("_")]


def look_up(name):
    module, path = name.split(":")
    found = import_module(module)
    for part in path.split("."):
        if dataclasses.is_dataclass(found) and part in found.__dataclass_fields__:
            return None
        found = getattr(found, part)
    return found


def parameters(thing):
    """[name, kind, the default's repr or None] for each public argument."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, BaseException)):
        return []
    try:
        given = inspect.signature(getattr(thing, "py_func", thing)).parameters.values()
    except ValueError:
        return []
    return [[p.name, p.kind.name, _default(p)] for p in given if not p.name.startswith("_")]


def _default(parameter):
    if parameter.default is parameter.empty:
        return None
    plain = isinstance(parameter.default, str | int | float | tuple | None)
    return repr(parameter.default) if plain else "..."


def flags():
    """For each command, its options, and the places of its arguments."""
    from quietarm.cli.app import app

    def walk(command, path):
        options = [p for p in command.params if p.param_type_name == "option"]
        words = [word for p in options for word in (*p.opts, *p.secondary_opts)]
        places = [f"argument {i + 1}" for i in range(len(command.params) - len(options))]
        yield path, sorted(words + places)
        for name, child in getattr(command, "commands", {}).items():
            yield from walk(child, f"{path} {name}")

    from quietarm.cli import commands

    for file in Path(commands.__file__).parent.glob("[a-z]*.py"):
        import_module(f"{commands.__name__}.{file.stem}")
    return dict(walk(typer.main.get_command(app), "quietarm"))


def routes():
    """For each route of each kind of service, the fields that it takes, needs and gives."""
    from quietarm.service.app import create_app

    ranges = {"reward_range": (0, 1), "cost_range": (0, 1)}
    bandits = {
        "budgeted": qa.BudgetedBandit(qa.Uniform(["a"]), budget=100, privacy=None, **ranges),
        "contextual": qa.ContextualBandit(dim=1, arms=["a", "b"], privacy=None),
        "sets": qa.ContextualBandit(dim=1, constraint=qa.Uniform(["a", "b"]), privacy=None),
        "offers": qa.ContextualBandit(
            dim=1, arms=["a", "b"], privacy=None, budget=100, cost_range=(0, 1)
        ),
    }
    found = {}
    for kind, bandit in bandits.items():
        document = create_app(bandit).openapi()
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                body = operation.get("requestBody", {})
                headers = [each["name"] for each in operation.get("parameters", [])]
                found[f"{kind} {method.upper()} {path}"] = {
                    "takes": sorted({*_fields(body, document, "properties"), *headers}),
                    "needs": sorted(set(_fields(body, document, "required"))),
                    "gives": sorted(
                        set(_fields(operation["responses"].get("200"), document, "properties"))
                    ),
                }
    return found


def _fields(schema, document, which, prefix=""):
    if isinstance(schema, list):
        for each in schema:
            yield from _fields(each, document, which, prefix)
    elif isinstance(schema, dict):
        if "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        if "properties" not in schema:
            yield from _fields(list(schema.values()), document, which, prefix)
            return
        yield from (prefix + name for name in schema.get(which, ()))
        for name, inner in schema["properties"].items():
            if name in schema.get(which, ()):
                yield from _fields(inner, document, which, f"{prefix}{name}.")


def keys_of(value, prefix=""):
    """The path to every key of a JSON value. The items of a list count as one."""
    if isinstance(value, list):
        return set().union(*(keys_of(each, f"{prefix}[]") for each in value))
    if not isinstance(value, dict):
        return set()
    paths = {f"{prefix}.{key}": inner for key, inner in value.items()}
    return set(paths).union(*(keys_of(inner, path) for path, inner in paths.items()))


def lost_keys(name, printed):
    """The keys that a command's --json had when it was released, and now lacks."""
    then = {key for keys in recorded("json").values() for key in keys.get(name, ())}
    assert then, f"no release recorded {name}"
    return sorted(then - keys_of(printed))
