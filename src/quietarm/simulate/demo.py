"""The demo's two stories. Their data is made up here, so they need no file and no extra."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from quietarm.simulate.budgeted import study as budgeted
from quietarm.simulate.budgeted.from_spec import Source
from quietarm.simulate.budgeted.problems import posted_price_problem
from quietarm.simulate.contextual import study as contextual
from quietarm.simulate.runner import Runner
from quietarm.spec.budgeted import BudgetedSpec
from quietarm.spec.contextual import ContextualSpec
from quietarm.spec.load import validated

_MEDIAN_WAGES = {"translate": 7.0, "transcribe": 4.5, "label": 3.5}
_PRICES: dict[str, Any] = {
    "prices": [2, 3, 4, 5, 6, 8, 10, 12],
    "revenue": {"translate": 16, "transcribe": 9, "label": 7},
}
_PRICING = {
    "job": "budgeted",
    "title": "Pricing: what should we pay crowd workers?",
    "about": (
        "Workers arrive one by one, and each is offered a price for each of three tasks. What a "
        "worker will accept is their secret. Low prices run out of workers and high ones run out "
        "of money, so the policy must learn the market and pace its spending."
    ),
    "budget": 180_000,
    "horizon": 30_000,
    "runs": 4,
    "privacy": {"epsilon": [1.0, 0.1, 0.3]},
}
_FEDERATION = {
    "job": "contextual",
    "title": "Federation: should ten sites learn together?",
    "about": (
        "Each site picks one of ten offers for each visitor, from the offers' features. No site "
        "may share its records. Every visitor is simulated."
    ),
    "runs": 3,
    "privacy": {"epsilon": [1.0, 0.3, 3.0]},
    "problem": {"kind": "sphere", "sites": 10, "horizon": 3000},
    "federation": {"aggregation": "secure"},
    "sweep": {"sites": [], "syncs": []},
}


def pricing_story(runner: Runner) -> budgeted.BudgetedRuns:
    """Posted prices under a budget and a horizon."""
    spec = validated(_PRICING, BudgetedSpec, source="The demo")
    spread = np.exp(0.45 * ndtri((np.arange(1000) + 0.5) / 1000))
    wages = {task: median * spread for task, median in _MEDIAN_WAGES.items()}
    problem = posted_price_problem(wages, **_PRICES, budget=spec.budget[0], horizon=spec.horizon)
    note = "The least pay that workers accept is made up: it is log-normal for each task."
    return budgeted.run_study(spec, runner, Source(problem, [note], []))


def federation_story(runner: Runner) -> contextual.FederationRuns:
    """Sites that choose by context, alone and together."""
    return contextual.run_study(validated(_FEDERATION, ContextualSpec, source="The demo"), runner)
