"""Made-up people for sites that cannot pool their rows: from declared rates, or from summaries."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from quietarm._checks import suggestion
from quietarm.constraints import Uniform
from quietarm.errors import InvalidInput
from quietarm.releases.linear import LinearReleases
from quietarm.settings.inputs import Inputs
from quietarm.simulate.contextual.summaries import SiteWeights, read_summary
from quietarm.simulate.outcomes import Outcomes, apply_declared, control_of
from quietarm.simulate.population import RowPopulation
from quietarm.spec.declared import DeclaredProblem

_CANDIDATES, _MOST_ROWS = 8000, 200_000
# With more features than this, made-up people match their means and variances alone.
_MOST_CORRELATED = 12
_YES_OR_NO = "Each made-up reward is at one end of reward_range, which is the hardest case."


class DeclaredRates(NamedTuple):
    """Each arm's chance at each site, and how features move it."""

    rates: np.ndarray  # (sites, arms)
    personal: float
    unlike: float

    def means(self, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """(sites, people, arms) in [-1, 1], for (sites, people, dim) rows."""
        from scipy.special import expit, logit

        sites, arms = self.rates.shape
        common, *own = generator.standard_normal((1 + sites, rows.shape[2], arms))
        scores = rows @ ((1 - self.unlike) ** 0.5 * common + self.unlike**0.5 * np.array(own))
        scores -= scores.mean(axis=1, keepdims=True)
        scores *= self.personal / np.maximum(scores.std(axis=1, keepdims=True), 1e-9)
        wanted = logit(self.rates)[:, None]
        logits = scores + wanted
        for _ in range(8):  # spread in the log odds moves the mean chance, so move it back
            logits += wanted - logit(expit(logits).mean(axis=1, keepdims=True))
        return 2 * expit(logits) - 1


@dataclass(frozen=True, kw_only=True, eq=False)
class DeclaredPopulation(RowPopulation):
    """The sites have equally many made-up rows. Each seed draws new effects of the features.

    Predictions explain the share `explained` of how each arm's mean reward varies at a site.
    """

    truth: DeclaredRates | SiteWeights
    scaled: np.ndarray  # (sites, people, dim): the features as a learner has them
    explained: float | None

    def drawn(self, seed: int) -> "DeclaredPopulation":
        """The same people, with the mean rewards of this seed."""
        assert self.ends is not None
        generator, predicted = np.random.default_rng([seed, 7]), None
        if isinstance(self.truth, DeclaredRates):
            means = self.truth.means(self.scaled, generator)
        else:
            means = self.scaled @ self.truth.draw(generator).mT
        rewards = np.interp(means, (-1, 1), self.ends).reshape(len(self), -1)
        if (share := self.explained) is not None:
            usual, errors = (
                means.mean(axis=1, keepdims=True),
                generator.standard_normal(means.shape),
            )
            errors *= (share * (1 - share)) ** 0.5 * means.std(axis=1, keepdims=True)
            predicted = np.interp(usual + share * (means - usual) + errors, (-1, 1), self.ends)
            predicted = predicted.reshape(rewards.shape)
        costs = self.costs if self.rates is None else rewards * self.rates
        return replace(self, rewards=rewards, costs=costs, predicted=predicted)


def declared_inputs(declared: Mapping[str, Any]) -> Inputs:
    """The model among a spec's keys. It must not rest on data, since there is none to read."""
    for key, example in (("features", "{ age = [18, 90] }"), ("arms", '["call", "letter"]')):
        if key not in declared:
            raise InvalidInput(f"Without pooled rows, {key} must be declared: {key} = {example}.")
    span, max_norm = declared.get("reward_range", (0, 1)), declared.get("max_norm", 1.0)
    return Inputs(None, declared["arms"], declared["features"], span, max_norm, None)


def declared_columns(inputs: Inputs) -> dict[str, Any]:
    """The declaration of each feature that a person gives, which leaves out interactions."""
    assert inputs.features
    described = inputs.features.describe()
    for name in [name for name, each in described.items() if "vector" in each]:
        raise InvalidInput(
            f"The feature {name!r} is a vector, and made-up people need ranges or categories. "
            "Leave it out of this study."
        )
    return {name: described[name] for name in inputs.features.names}


def declared_population(
    section: DeclaredProblem, declared: Mapping[str, Any]
) -> tuple[DeclaredPopulation, dict[str, Any], list[int], list[str]]:
    """Made-up people, the bandit's arguments that they imply, each site's size, and notes."""
    constraint = "constraint" in declared and declared["constraint"].build(declared.get("arms"))
    inputs = declared_inputs({**declared, "arms": constraint.arms} if constraint else declared)
    arms, sites, generator = inputs.arms or [], section.sites.values(), np.random.default_rng(0)
    count = min(_CANDIDATES // 2, max(_MOST_ROWS // len(sites), 100))
    columns = _evenly_spread(inputs, generator)
    encoded = inputs.rows(columns, "The made-up people")
    candidates = inputs.scaled(encoded, "The made-up people")
    truth: DeclaredRates | SiteWeights
    if section.summarised:
        read = [read_summary(site.summary, inputs) for site in sites if site.summary]
        people = [site.people or each.people for site, (each, _) in zip(sites, read, strict=True)]
        weights = [_weights(candidates, sums, each.people) for each, sums in read]
        rows = np.concatenate([generator.choice(_CANDIDATES, count, p=each) for each in weights])
        truth = SiteWeights.of([sums for _, sums in read])
        note = (
            "The people are made up to match each site's private summary. Each run draws linear "
            "effects that the summaries leave possible, so intervals include their noise."
        )
    else:
        people, rows = [site.people or 0 for site in sites], np.tile(np.arange(count), len(sites))
        rates = _rates(section, list(map(str, arms)))
        truth = DeclaredRates(rates, section.personal, section.unlike)
        note = (
            "The people are made up from the declared rates, with features spread evenly. The "
            f"answer rests on two guesses: personal = {section.personal:g}, for how much features "
            f"matter, and unlike = {section.unlike:g}, for how far sites differ in that."
        )
    ends = inputs.scaling.low, inputs.scaling.high
    outcomes = Outcomes(arms=arms, given=None, rewards=np.full((len(rows), len(arms)), ends[0]))
    apply_declared(outcomes, section.cost, declared)
    notes, explained = [note, _YES_OR_NO], None
    if declared.get("predictions"):
        explained = section.explained
        notes.append(
            f"Your predictions are made up too, from a guess: explained = {explained:g}, the share "
            "of the differences between people that they foresee."
        )
    population = DeclaredPopulation(
        constraint=constraint or Uniform(arms),
        control=control_of(declared, arms),
        rates=outcomes.rates,
        rewards=outcomes.rewards,
        costs=outcomes.costs,
        ends=ends,
        features={name: column[rows] for name, column in columns.items()},
        encoded=encoded[rows],
        origin=np.repeat(np.arange(len(sites)), count),
        visitors=np.array(people, float),
        truth=truth,
        scaled=candidates[rows].reshape(len(sites), count, -1),
        explained=explained,
    )
    arguments = outcomes.ranges | ({"constraint": constraint} if constraint else {})
    return population.drawn(0), arguments, people, notes


def _rates(section: DeclaredProblem, arms: list[str]) -> np.ndarray:
    table = []
    for name, site in section.sites.items():
        rates, place = site.rates or {}, f"problem.sites.{name}.rates"
        for arm in rates.keys() - set(arms):
            raise InvalidInput(f"{place} has {arm!r}, which is no arm. {suggestion(arm, arms)}")
        for arm in set(arms) - rates.keys():
            raise InvalidInput(f"{place} lacks the arm {arm!r}. Give every arm a rate.")
        table.append([rates[arm] for arm in arms])
    return np.array(table)


def _evenly_spread(inputs: Inputs, generator: np.random.Generator) -> dict[str, np.ndarray]:
    """The features of people who are spread evenly over the declared ranges and categories."""
    return {
        name: generator.choice(each["categories"], _CANDIDATES)
        if "categories" in each
        else generator.uniform(each["range"][0], each["range"][1], _CANDIDATES)
        for name, each in declared_columns(inputs).items()
    }


def _weights(rows: np.ndarray, sums: LinearReleases, people: float) -> np.ndarray:
    """The most even weights under which the rows have a summary's moments, up to its noise."""
    from scipy.optimize import minimize
    from scipy.special import logsumexp, softmax

    left, right = np.triu_indices(dim := rows.shape[1])
    kept = (dim <= _MOST_CORRELATED) | (left == right) | (right == dim - 1)
    left, right = left[kept], right[kept]
    # A row that is longer than 1 entered the sums shortened.
    shortened = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    noise = sums.noise * len(sums.gram) ** 0.5
    # Rows that could not be read are among `people`, and in no sum.
    constant = np.mean(shortened[:, -1] ** 2)
    people = min(people, max(sums.gram[:, -1, -1].sum() + 2 * noise, noise) / constant)
    doubt = (noise**2 / people**2 + 1 / (people * dim**2) + 1e-5) ** 0.5
    target = sums.gram.sum(axis=0)[left, right] / people
    gaps = (shortened[:, left] * shortened[:, right] - target) / doubt

    def dual(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        scores = gaps @ tilt
        return logsumexp(scores) + tilt @ tilt / 2, softmax(scores) @ gaps + tilt

    best = minimize(dual, np.zeros(len(left)), jac=True, method="L-BFGS-B")
    return np.asarray(softmax(gaps @ best.x))
