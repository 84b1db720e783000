"""Programs written against a release keep working."""

import pytest

from tests.released import interface
from tests.released.interface import RECORDED, recorded

THEN = recorded("interface")
SPECS = sorted(RECORDED.glob("*/specs/*.toml"))


def breaks(then, now):
    """The ways in which a call that fitted one list of parameters might not fit another."""
    named = {name: (place, kind, default) for place, (name, kind, default) in enumerate(now)}
    for place, (name, kind, default) in enumerate(then):
        if kind.startswith("VAR"):
            continue
        if name not in named:
            if kind != "KEYWORD_ONLY" or not any(each[1] == "VAR_KEYWORD" for each in now):
                yield f"{name} is gone"
        elif kind != "KEYWORD_ONLY" and named[name][:2] != (place, kind):
            yield f"{name} has moved"
        elif default is not None and named[name][2] not in (default, "None", "..."):
            yield f"{name} no longer defaults to {default}"
    known = {name for name, _, _ in then}
    for name, kind, default in now:
        if name not in known and default is None and not kind.startswith("VAR"):
            yield f"{name} is new and required"


def test_the_comparison_sees_each_kind_of_break():
    either = "POSITIONAL_OR_KEYWORD"
    then = [["a", either, None], ["b", either, None], ["c", "KEYWORD_ONLY", "1"]]
    now = [["b", either, None], ["c", "KEYWORD_ONLY", "2"], ["d", "KEYWORD_ONLY", None]]
    assert len(list(breaks(then, now))) == 4


def test_names_and_arguments_are_kept(release):
    found = []
    for name, then in THEN[release]["names"].items():
        try:
            now = interface.parameters(interface.look_up(name))
        except (AttributeError, ImportError):
            found.append(f"{name} is gone")
        else:
            found += [f"{name}: {each}" for each in breaks(then, now)]
    assert not found


def test_commands_and_flags_are_kept(release):
    now = interface.flags()
    lost = {
        name: set(flags) - set(now.get(name, ())) for name, flags in THEN[release]["flags"].items()
    }
    assert not any(lost.values()), lost


def test_routes_are_kept(release):
    routes = interface.routes()
    for name, then in THEN[release]["routes"].items():
        now = routes[name]
        assert set(then["takes"]) <= set(now["takes"]), name
        assert set(then["gives"]) <= set(now["gives"]), name
        assert set(now["needs"]) <= set(then["needs"]), name


@pytest.mark.parametrize("path", SPECS, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_specs_still_load(path, request, tmp_path):
    from quietarm.spec.budgeted import BudgetedSpec
    from quietarm.spec.contextual import ContextualSpec
    from quietarm.spec.load import job_of, load_spec
    from quietarm.study.serving import load_service

    if "$QUIETARM_DATA" in path.read_text(encoding="utf-8"):
        request.getfixturevalue("data_dir")
    if path.stem.startswith("serve"):
        assert load_service(path).arguments()["deadline"] in (600, 3600)
    else:
        spec = load_spec(path, BudgetedSpec if job_of(path) == "budgeted" else ContextualSpec)
        assert spec.title
