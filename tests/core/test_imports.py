"""The shape of the package, beyond the layers that the import checker holds it to."""

import grimp
import networkx as nx


def test_no_modules_import_each_other_even_inside_functions():
    found = grimp.build_graph("quietarm", exclude_type_checking_imports=True, cache_dir=None)
    graph = nx.DiGraph(
        (module, imported)
        for module in found.modules
        for imported in found.find_modules_directly_imported_by(module)
    )
    assert len(graph) > 100
    assert [group for group in nx.strongly_connected_components(graph) if len(group) > 1] == []
