import pytest

import quietarm as qa
from quietarm.errors import QuietarmWarning
from quietarm.spec.budgeted import BudgetedSpec
from quietarm.spec.common import ConstraintSection
from quietarm.spec.load import job_of, load_spec, read_toml, validated

SPEC = """job = "budgeted"
title = "Café"
budget = 100
horizon = 5e4

[privacy]
epsilon = 1

[data]
path = "calls.csv"

[problem]
kind = "table"
arm = "job"
reward = "y"
cost = 2
reward_range = [-3, 10]

[constraint]
size = 2
"""


@pytest.fixture
def load(tmp_path):
    def loaded(old="", new="", encoding="utf-8"):
        assert old in SPEC
        (path := tmp_path / "spec.toml").write_bytes(SPEC.replace(old, new).encode(encoding))
        job_of(path)
        return load_spec(path, BudgetedSpec)

    return loaded


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_spec_is_read_as_editors_save_it(load, tmp_path, encoding, ending):
    spec = load("\n", ending, encoding)
    assert (spec.title, spec.budget, spec.horizon) == ("Café", [100], 50_000)
    assert spec.problem.reward_range == (-3, 10)
    assert spec.data.path == tmp_path / "calls.csv"
    assert spec.privacy.build() == [qa.Privacy(1.0)]


def test_paths_take_variables_and_packages(load, tmp_path, monkeypatch):
    monkeypatch.setenv("CALLS", str(tmp_path / "far"))
    assert load("calls.csv", "${CALLS}/$$5.csv").data.path == tmp_path / "far" / "$5.csv"
    assert load("calls.csv", "package:quietarm/py.typed").data.path.is_file()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budget =", "budgte =", "budgte is not a known key. Did you mean 'budget'?"),
        ("epsilon", "epsilom", "privacy.epsilom is not a known key. Did you mean 'epsilon'?"),
        ("reward_range", "reward-range", "Did you mean 'reward_range'?"),
        ("[privacy]", "[privcy]", "Did you mean 'privacy'?"),
        ("size = 2", "runs = 2", "constraint.runs is not a known key. It belongs at the top"),
        ("horizon", "costs", "Did you mean 'cost', under [problem]?"),
        ("horizon", "delta", "It belongs under [privacy]."),
        ("budget = 100", "", "budget is missing."),
        ('reward = "y"', "", "reward is missing. Add it under [problem]."),
        ('kind = "table"', "", "kind is missing. Add it under [problem]."),
        ('"table"', '"tabel"', "problem.kind cannot be 'tabel'. Did you mean 'table'?"),
        ('"budgeted"', '"budget"', "Did you mean 'budgeted'?"),
        ('job = "budgeted"', "", "has no job"),
        ("epsilon = 1", "epsilon = 0", "privacy.epsilon must be a number above zero, not 0."),
        ("epsilon = 1", "epsilon = nan", "privacy.epsilon must be a finite number, not nan."),
        ("epsilon = 1", "epsilon = [1, true]", "privacy.epsilon[2]"),
        ("epsilon = 1", "epsilon = []", "The list is empty"),
        ("epsilon = 1", "epsilon = [1, 1.0]", "listed twice"),
        ("epsilon = 1", 'unit = "persons"', "Did you mean 'person'?"),
        ("epsilon = 1", "delta = 1", "privacy.delta cannot be 1."),
        ("100", '"100"', "budget must be a finite number, not '100'."),
        ("5e4", "2.5", "horizon must be a whole number"),
        ("5e4", "5\nruns = 2\nseeds = [1]", "not both"),
        ("[-3, 10]", "[10, -3]", "Put the low end first."),
        ("size = 2", 'kind = "graphic"', "needs links"),
        ("size = 2", "per_group = 2", "has no per_group"),
        ("cost = 2", 'cost = 2\ngroup = "g"', "sets its own constraint"),
        ('[data]\npath = "calls.csv"', "", "needs a file"),
        ("calls.csv", "$NOT_SET_ANYWHERE/x", "NOT_SET_ANYWHERE is not set"),
        ("calls.csv", "package:not_installed/x", "pip install not_installed"),
        ("100", "1,00", "not valid TOML"),
    ],
)
def test_a_mistake_gets_one_message_with_its_place(load, old, new, message):
    with pytest.raises(qa.InvalidInput) as refused:
        load(old, new)
    assert message in str(refused.value)
    assert "spec.toml" in str(refused.value)


def test_files_that_are_not_specs_are_refused(load, tmp_path):
    for content, message in [
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is not text"),
        (b"\n" + b"a." * 3000 + b"a = 1", "line 2: a key has more parts"),
        (b"x = { " + b'"a" . ' * 3000 + b"a = 1 }", "a key has more parts"),
        (b"x = " + b"[" * 3000 + b"]" * 3000, "nested too deeply"),
        (b"#" * 2**24 + b"\n", "limit of 16 MiB"),
    ]:
        (path := tmp_path / "a.toml").write_bytes(content)
        with pytest.raises(qa.InvalidInput, match=message):
            job_of(path)
    with pytest.raises(qa.InvalidInput, match="cannot be read"):
        job_of(tmp_path)


def test_every_kind_of_constraint_can_be_written():
    options = [
        {"arms": ["a", 1], "size": 2, "bases": False},
        {"kind": "partition", "groups": {"g": ["a", "b"]}, "per_group": {"g": 2}},
        {"kind": "graphic", "links": {"a": ["x", "y"], "b": ["y", 3]}},
        {"kind": "transversal", "slots": {"a": ["top"], "b": ["top", "side"]}},
    ]
    section = validated({"kind": "any_of", "options": options}, ConstraintSection, source="test")
    expected = qa.AnyOf(
        qa.Uniform(["a", 1], size=2, bases=False),
        qa.Partition({"g": ["a", "b"]}, per_group=2),
        qa.Graphic({"a": ("x", "y"), "b": ("y", 3)}),
        qa.Transversal({"a": ["top"], "b": ["top", "side"]}),
    )
    assert section.build().describe() == expected.describe()


def test_a_spec_in_a_windows_code_page_is_read_with_a_warning(tmp_path):
    (path := tmp_path / "a.toml").write_bytes(
        'arms = ["Łódź", "Kraków", "Gdańsk"]'.encode("cp1250")
    )
    with pytest.warns(QuietarmWarning, match="read as cp1250"):
        assert read_toml(path) == {"arms": ["Łódź", "Kraków", "Gdańsk"]}
