"""The shape of the package, beyond the layers that the import checker holds it to."""

import re
from collections import Counter
from pathlib import Path

import grimp
import networkx as nx

import quietarm


def test_no_modules_import_each_other_even_inside_functions():
    found = grimp.build_graph("quietarm", exclude_type_checking_imports=True, cache_dir=None)
    graph = nx.DiGraph(
        (module, imported)
        for module in found.modules
        for imported in found.find_modules_directly_imported_by(module)
    )
    assert len(graph) > 100
    assert [group for group in nx.strongly_connected_components(graph) if len(group) > 1] == []


def test_a_policy_imports_nothing_but_releases_and_other_policy_code():
    """The import checker forbids what it is told of. This allows only what is listed here."""
    found = grimp.build_graph("quietarm", exclude_type_checking_imports=True, cache_dir=None)
    policy = r"policies|algorithms\.(\w+\.policy|published|thompson|fixed)"
    allowed = rf"quietarm\.({policy}|(algorithms\.\w+\.)?releases|constraints|errors|_\w+)\b"
    policies = [module for module in found.modules if re.match(rf"quietarm\.({policy})\b", module)]
    used = set().union(*map(found.find_upstream_modules, policies))
    assert len(policies) > 30
    assert [module for module in used if not re.match(allowed, module)] == []


def test_no_two_classes_share_a_name():
    sources = (file.read_text("utf-8") for file in Path(quietarm.__file__).parent.rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"^class (\w+)", text, re.M))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []
