"""The plots of the report on federating."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from quietarm.algorithms.contextual.registry import LABELS
from quietarm.privacy.guarantee import Guarantee
from quietarm.report.figures import COLOURS, GREY, INK, Line, canvas, lines, shortened
from quietarm.simulate.contextual.study import ALONE, PLAIN, SECURE, Case, FederationRuns

_WAYS = {ALONE: "Alone", PLAIN: "Federated", SECURE: "Federated, secure"}
_COLOUR = {ALONE: COLOURS[1], PLAIN: COLOURS[0], SECURE: COLOURS[2]}
_MOST_LABELS = 24


def label(case: Case) -> str:
    """A case's way of learning, and its privacy."""
    return f"{_WAYS[case.way]}, {'no privacy' if case.epsilon is None else f'ε = {case.epsilon:g}'}"


def policy_label(case: Case, guarantee: Guarantee | None = None) -> str:
    """A case's policy; with its guarantee, also whether it is private."""
    name = LABELS.get(case.policy, case.policy.capitalize())
    if guarantee is None:
        return name
    if guarantee.private:
        return f"{name}, secure" if case.way == SECURE else name
    return f"{name} ({'leaks' if guarantee.leaks else 'no privacy'})"


def site_names(study: FederationRuns) -> list[str]:
    """The sites' own names, their nodes' names, or numbers."""
    if study.problem.site_names:
        return list(study.problem.site_names)
    if study.spec.federation.graph_file:
        return [str(node) for node in study.topology.nodes]
    return [f"Site {site}" for site in range(study.problem.sites)]


def decisions(study: FederationRuns, case: Case) -> int:
    """The decisions of all of a case's sites."""
    return case.sites * study.problem.horizon


def learning(study: FederationRuns) -> Figure:
    """Regret against decisions, for each way of learning."""
    curves = [
        Line(
            label(case),
            study.results[case].curve[0, 0],
            study.results[case].curve[:, 1].mean(axis=0),
            colour=_COLOUR[case.way],
            dashed=case.epsilon is None,
        )
        for case in study.ways
    ]
    return lines(curves, x_label="Decisions at all sites", y_label="Regret")


def _band(name: str, x: Sequence[Any], regrets: Sequence[np.ndarray], way: str) -> Line:
    """A mean, with a band from the best run to the worst."""
    means = np.mean(regrets, axis=1)
    return Line(name, x, means, np.min(regrets, axis=1), np.max(regrets, axis=1), _COLOUR[way])


def _levels(study: FederationRuns, cases: Sequence[Case]) -> list[Line]:
    return [
        Line(label(c), None, study.results[c].regret.mean(), colour=_COLOUR[c.way], dashed=True)
        for c in cases
    ]


def _each_way(
    study: FederationRuns, cases: list[Case], axis: str, *, per_site: bool = False
) -> list[Line]:
    curves = []
    for way, name in _WAYS.items():
        if own := [case for case in cases if case.way == way]:
            regrets = [study.results[c].regret / (c.sites if per_site else 1) for c in own]
            curves.append(_band(name, [getattr(case, axis) for case in own], regrets, way))
    return curves


def _plot(curves: list[Line], x_label: str, y_label: str = "Regret") -> Figure:
    values = np.concatenate([np.ravel(curve.y) for curve in curves])
    wide = bool(0 < 5 * values.min() < values.max())
    return lines(curves, x_label=x_label, y_label=y_label, log_x=True, log_y=wide)


def by_epsilon(study: FederationRuns) -> Figure:
    """Regret against ε, with the levels without privacy."""
    exact = [case for case in study.ways if case.epsilon is None]
    return _plot([*_each_way(study, study.by_epsilon, "epsilon"), *_levels(study, exact)], "ε")


def by_sites(study: FederationRuns) -> Figure:
    """Regret at one site against the number of sites."""
    curves = _each_way(study, study.by_sites, "sites", per_site=True)
    return _plot(curves, "Sites", "Regret at the average site")


def by_bytes(study: FederationRuns) -> Figure:
    """Regret against bytes sent, as the number of syncs varies."""
    results, main = [study.results[case] for case in study.by_syncs], study.main
    sent = [max(result.bytes.mean(), 1) for result in results]
    curve = _band(label(main), sent, [result.regret for result in results], main.way)
    return _plot([curve, *_levels(study, study.ways[:1])], "Bytes sent")


def network(study: FederationRuns) -> Figure:
    """The sites and their links."""
    import networkx as nx

    topology, names = study.topology, site_names(study)
    if topology.graph is None:
        nodes, links = list(range(topology.sites)), [(-1, site) for site in range(topology.sites)]
        places = nx.circular_layout(nodes) | {-1: np.zeros(2)}
    else:
        nodes, links = topology.nodes, list(topology.graph.edges())
        small = len(nodes) <= 100 and nx.is_connected(topology.graph)
        layout = nx.kamada_kawai_layout if small else nx.circular_layout
        places = layout(nx.Graph(links) if small and links else topology.graph)
    figure, axes = canvas(height=3.8)
    ends = np.array([[places[a], places[b], [np.nan] * 2] for a, b in links]).reshape(-1, 2)
    axes.plot(*ends.T, color=GREY, linewidth=1, zorder=1)
    points, traffic = np.array([places[node] for node in nodes]), study.problem.horizons()
    areas = 8 + min(420, 6000 / len(nodes)) * traffic / traffic.max()
    axes.scatter(points[:, 0], points[:, 1], s=areas, color=COLOURS[0], zorder=2)
    tags = list(zip(names, points, areas, strict=True)) if len(nodes) <= _MOST_LABELS else []
    if topology.graph is None:
        axes.scatter([0], [0], s=160, marker="s", color=INK, zorder=2)
        tags.append(("Coordinator", np.zeros(2), 200))
    for name, point, area in tags:
        axes.annotate(
            shortened(name, 18),
            point,
            (0, -4 - area**0.5 / 2),
            textcoords="offset points",
            ha="center",
            va="top",
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
        )
    axes.margins(0.16)
    axes.set_axis_off()
    return figure
