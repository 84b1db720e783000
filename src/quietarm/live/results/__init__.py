"""What bandits hand back. `Client` returns the same types, so nothing here imports Numba."""

from quietarm.live.results.decisions import (
    ContextualSetDecision,
    Decision,
    Decisions,
    HeldOutContextualSetDecision,
    HeldOutDecision,
    HeldOutSetDecision,
    SetDecision,
    SetDecisions,
)
from quietarm.live.results.estimates import ArmEstimate, Interval, WeightEstimate, interval_text
from quietarm.live.results.progress import (
    BudgetedOperatorView,
    BudgetedProgress,
    ContextualOperatorView,
    ContextualProgress,
    EventReceipt,
    PersonalData,
    SiteProgress,
)
from quietarm.live.results.readouts import (
    ArmResult,
    Covered,
    ExactOutcome,
    OperatorReadout,
    OutcomeBasis,
    Readout,
    ReadoutBasis,
    as_json_values,
    metric_lines,
)

__all__ = [
    "ArmEstimate",
    "ArmResult",
    "BudgetedOperatorView",
    "BudgetedProgress",
    "ContextualOperatorView",
    "ContextualProgress",
    "ContextualSetDecision",
    "Covered",
    "Decision",
    "Decisions",
    "EventReceipt",
    "ExactOutcome",
    "HeldOutContextualSetDecision",
    "HeldOutDecision",
    "HeldOutSetDecision",
    "Interval",
    "OperatorReadout",
    "OutcomeBasis",
    "PersonalData",
    "Readout",
    "ReadoutBasis",
    "SetDecision",
    "SetDecisions",
    "SiteProgress",
    "WeightEstimate",
    "as_json_values",
    "interval_text",
    "metric_lines",
]
