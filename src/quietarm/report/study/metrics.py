"""What a study says of its metrics and guardrails."""

from typing import Any

import numpy as np

from quietarm.report.formats import figure, percent
from quietarm.simulate.comparison import Comparison
from quietarm.simulate.metrics import CHANGE, HIGH, LOW


def metrics_summary(runs: Comparison) -> dict[str, Any]:
    """The summary's keys for metrics, and for halts."""
    arguments, records = runs.scenario.arguments, runs.results[runs.main]
    halts = [run["halted_after"] for run in records if run.get("halted_after") is not None]
    metrics = {}
    for place, name in enumerate(sorted(arguments.get("metrics") or ())):
        found = np.array([run["metrics"][place] for run in records])
        metrics[name] = {
            "change": _mean(found[:, CHANGE]),
            "margin": _mean((found[:, HIGH] - found[:, LOW]) / 2),
            "detected": float(np.mean((found[:, LOW] > 0) | (found[:, HIGH] < 0))),
        }
    return {
        "metrics": metrics or None,
        "halted": len(halts) / len(records) if arguments.get("guardrails") else None,
        "halted_after": float(np.median(halts)) if halts else None,
    }


def _mean(values: np.ndarray) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


def metrics_paragraph(summary: dict[str, Any]) -> str:
    """The same in sentences. It is empty if there are no metrics."""
    lines = []
    if halted := summary["halted"]:
        lines.append(
            f"A guardrail halts it in {percent(halted)} of runs, typically after "
            f"{summary['halted_after']:,.0f} people at the site. Nobody resumes it here."
        )
    elif halted is not None:
        lines.append("No guardrail halts it in any run.")
    for name, found in (summary["metrics"] or {}).items():
        if found["change"] is None or found["margin"] is None:
            lines.append(f"It meets too few people for its readout to measure {name}.")
        else:
            lines.append(
                f"It changes {name} by {figure(found['change'])} a person against the holdout. The "
                f"final readout measures that to ±{figure(found['margin'])}, and shows a change in "
                f"{percent(found['detected'])} of runs."
            )
    return " ".join(lines)
