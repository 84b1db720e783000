"""What Dubey and Pentland claim for FedUCB, against our runs.

Their rates are upper bounds. A rate counts as reproduced if the fitted power is near it, so a miss
from below says that the bound does not describe these sizes, and not that it is wrong.
"""

from collections.abc import Mapping

import numpy as np

from quietarm.papers.federated import (
    FEDUCB,
    GRAPHS,
    NOT_PRIVATE,
    Sweep,
    bound_factor,
)
from quietarm.papers.verdicts import PaperClaim, growth_rate, lower, within
from quietarm.simulate.intervals import MeanEstimate

TOLERANCE = 0.15
_PRIVATE = (FEDUCB,)
_SHIFT = (
    "FedUCB's regulariser, as we reconstruct it, outweighs the data at these sizes. Each "
    "sync replaces a site's raw records by sums that hold more noise than signal."
)
_EASY = (
    "On the sphere, with ten actions a round, regret depends on the direction of the estimate "
    "alone, and grows more slowly than in the worst case that the bound covers."
)


def federated_claims(sweeps: Mapping[str, Sweep]) -> list[PaperClaim]:
    """The rates in the two regret bounds, and the claims about communication."""
    central = [
        _rate(text, power, sweeps[name].values, sweeps[name].regret, labels, reason)
        for text, power, name, labels, reason in (
            ("Regret falls like 1/√ε.", -0.5, "epsilon", _PRIVATE, _SHIFT),
            ("Group regret grows like √M, for M sites.", 0.5, "sites", _PRIVATE, _SHIFT),
            ("Regret grows like √T, for T rounds.", 0.5, "horizon", _PRIVATE, _EASY),
            ("Regret grows like d^(3/4), for d features.", 0.75, "dim", _PRIVATE, _SHIFT),
            ("Without privacy, regret grows like √M.", 0.5, "sites", (NOT_PRIVATE,), _EASY),
            ("Without privacy, regret grows like √T.", 0.5, "horizon", (NOT_PRIVATE,), _EASY),
        )
    ]
    on_graphs, labels = [sweeps[graph] for graph in GRAPHS], (*_PRIVATE, NOT_PRIVATE)
    decentralised = _rate(
        "On a graph, regret grows like √(γ × the cliques that cover G_γ).",
        0.5,
        np.array([bound_factor(setting) for sweep in on_graphs for setting in sweep.settings]),
        {label: np.hstack([sweep.regret[label] for sweep in on_graphs]) for label in labels},
        labels,
        _SHIFT,
    )
    return [*central, decentralised, _few_syncs(sweeps["horizon"]), _more_syncs(sweeps["syncs"])]


def _shown(rate: MeanEstimate) -> str:
    return f"{rate.mean:z.2f} ({rate.low:z.2f} to {rate.high:z.2f})"


def _rate(
    text: str,
    power: float,
    values: np.ndarray,
    regret: Mapping[str, np.ndarray],
    labels: tuple[str, ...],
    reason: str,
) -> PaperClaim:
    rates = {label: growth_rate(values, regret[label]) for label in labels}
    fitted = "; ".join(f"{_shown(rate)} for {label}" for label, rate in rates.items())
    checks = [within(rate, power - TOLERANCE, power + TOLERANCE) for rate in rates.values()]
    return PaperClaim("FedUCB", text, checks, f"Against {power:g}, the power is {fitted}.", reason)


def _few_syncs(sweep: Sweep) -> PaperClaim:
    """A policy that never syncs meets this claim emptily, so its check is left open."""
    rounds, syncs = sweep.values, {label: sweep.syncs[label] for label in (FEDUCB, NOT_PRIVATE)}
    most = growth_rate(rounds, np.log(rounds)[None]).mean + TOLERANCE
    private, plain = (
        f"from {counts[:, 0].mean():.3g} to {counts[:, -1].mean():.3g}" for counts in syncs.values()
    )
    return PaperClaim(
        "FedUCB",
        "The number of syncs grows no faster than log T.",
        [within(growth_rate(rounds, n), high=most) if n.any() else None for n in syncs.values()],
        f"From {rounds[0]:,} to {rounds[-1]:,} rounds, syncs go {private}; "
        f"without privacy, {plain}. We derived the threshold to meet this claim.",
        "The threshold is our reconstruction.",
    )


def _more_syncs(sweep: Sweep) -> PaperClaim:
    labels = (FEDUCB, NOT_PRIVATE)
    changes = [
        f"from {sweep.regret[p][:, 0].mean():,.0f} at {sweep.syncs[p][:, 0].mean():.3g} syncs to "
        f"{sweep.regret[p][:, -1].mean():,.0f} at {sweep.syncs[p][:, -1].mean():.3g}"
        for p in labels
    ]
    return PaperClaim(
        "FedUCB",
        "More communication gives lower regret.",
        [lower(sweep.regret[p][:, -1], sweep.regret[p][:, 0]) for p in labels],
        f"Regret goes {changes[0]}; without privacy, {changes[1]}.",
        "More syncs need a deeper tree of noise, and each replaces raw local data with noisy sums.",
    )
