"""From a site's own table to its private summary."""

from pathlib import Path
from typing import Any

import numpy as np

from quietarm.errors import InvalidInput
from quietarm.privacy.guarantee import Guarantee
from quietarm.simulate.contextual.declared import declared_inputs
from quietarm.simulate.contextual.from_table import read_rows
from quietarm.simulate.contextual.summaries import SiteSummary, summarise
from quietarm.spec.common import PrivacySection
from quietarm.spec.contextual import SiteData, TableProblem
from quietarm.spec.load import read_toml, validated


def summarise_table(
    data: SiteData, spec: Path, **columns: str | None
) -> tuple[SiteSummary, Guarantee, list[str]]:
    """The summary, its guarantee, and notes on the table, which are not private.

    `columns` are `arm` and `reward`, or `label`. The spec is read for its model and privacy alone,
    as the summaries that it names do not exist yet.
    """
    values = read_toml(spec)
    declared = values.get("model", values)
    if values.get("from_data"):
        raise InvalidInput(
            f"{spec}: its ranges were read from data, and a summary would publish them. "
            "Declare them without looking at any record, then delete from_data."
        )
    inputs, privacy = declared_inputs(declared), _privacy(values, spec)
    arms, span = inputs.arms or [], (inputs.scaling.low, inputs.scaling.high)
    problem: dict[str, Any] = {"kind": "table", "features": declared["features"], **columns}
    if columns.get("label"):
        problem["arms"] = {str(arm): [arm] for arm in arms}
    else:
        problem["reward_range"] = span
    section = validated(problem, TableProblem, source="--arm, --reward and --label")
    table = read_rows(section, data, {"arms": arms})
    given, rewards = table.outcomes.given, table.outcomes.rewards
    if given is None:  # every arm's reward is known, and a person may enter the sums once
        given = np.random.default_rng().integers(len(arms), size=len(rewards))
        rewards = rewards[np.arange(len(given)), given]
    rows = inputs.scaled(inputs.rows(table.values, "The table"), "The features")
    made = summarise(inputs, privacy.build(), rows, given, rewards)
    return *made, [*table.stack.notes(), *table.outcomes.notes]


def _privacy(values: dict[str, Any], spec: Path) -> PrivacySection:
    """A study may list several ε, of which the first is the one that it answers for."""
    section = values.get("privacy", {})
    if not isinstance(section, dict):
        raise InvalidInput(f"{spec}: a summary needs [privacy], with the ε to spend on it.")
    if isinstance(epsilon := section.get("epsilon"), list) and epsilon:
        section = section | {"epsilon": epsilon[0]}
    return validated(section, PrivacySection, source=f"{spec}: [privacy]")
