"""A site's private summary of its past people, and what several summaries say together."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError

from quietarm._checks import differences
from quietarm.algorithms.linear.noise import calibrate
from quietarm.algorithms.linear.sums import add_record, unpack
from quietarm.errors import InvalidInput
from quietarm.policies.contextual.ridge import likelihood
from quietarm.privacy.guarantee import Guarantee
from quietarm.privacy.noise import Noise, SecureNoise
from quietarm.privacy.settings import Privacy
from quietarm.releases.linear import LinearReleases
from quietarm.settings.inputs import Inputs

# Candidates for the standard deviation of a weight, where rows have length 1 and rewards span 2.
_SIZES = (0.003, 0.03, 0.1, 0.3, 1.0)


class SiteSummary(BaseModel):
    """One noisy release of each arm's Σxxᵀ and Σxy. `noise` is their standard deviation.

    `people` is worked out from the noisy sums. Versions before 0.3 wrote the number of rows.
    """

    format: Literal[1] = 1
    people: int
    model: dict[str, Any]
    guarantee: dict[str, Any]
    noise: float
    sums: list[int]


def summarise(
    inputs: Inputs,
    privacy: Privacy,
    rows: np.ndarray,
    arms: np.ndarray,
    rewards: np.ndarray,
    *,
    noise: Noise | None = None,
) -> tuple[SiteSummary, Guarantee]:
    """Release scaled `rows`, the place of each one's arm, and its reward.

    Their number is private too, since whether a row can be read depends on what it holds.
    """
    sums, stream = np.zeros(inputs.shape.size, np.int64), calibrate(privacy, 1)
    for arm, row, reward in zip(arms.tolist(), rows, inputs.scaling.rewards(rewards), strict=True):
        add_record(sums, arm, row, reward)
    sums += stream.extend(sums[None][:0], noise or SecureNoise())[0]
    people = unpack(sums, inputs.shape, 0.0).gram[:, -1, -1].sum() / inputs.scaling.constant**2
    guarantee = Guarantee(
        epsilon=privacy.epsilon,
        delta=privacy.delta,
        unit=privacy.unit,
        visits=privacy.visits,
        mechanisms=(replace(stream.mechanism, purpose="the summary's sums"),),
        trusted="the site that made the summary",
        not_covered=("the table's layout, and that most of each column could be read",),
        notes=("Another summary of the same people, or a campaign on them, adds its own ε.",),
    )
    summary = SiteSummary(
        people=max(round(people), 1),
        model=inputs.settings(),
        guarantee=guarantee.as_dict(),
        noise=stream.variance(1) ** 0.5,
        sums=sums.tolist(),
    )
    return summary, guarantee


def read_summary(path: Path, inputs: Inputs) -> tuple[SiteSummary, LinearReleases]:
    """A summary's file and its sums, which must be of these inputs."""
    try:
        summary = SiteSummary.model_validate_json(path.read_text(encoding="utf-8-sig"))
        wanted = inputs.settings()
        if found := differences({key: summary.model.get(key) for key in wanted}, wanted):
            raise InvalidInput(
                f"{path} was made with other settings than the spec has: {found}. Make the spec "
                "agree, or have the site summarise its table with this spec."
            )
        sums = np.array(summary.sums, np.int64).reshape(inputs.shape.size)
    except InvalidInput:
        raise
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (ValidationError, ValueError, OverflowError):
        raise InvalidInput(
            f"{path} is damaged, or is not a file from `quietarm federation summary`."
        ) from None
    return summary, unpack(sums, inputs.shape, summary.noise)


class SiteWeights(NamedTuple):
    """A posterior over each site's linear weights, which are common weights plus its own.

    Noise makes sites look more different, and features more telling, than they are. So the size of
    the common slopes, and of the sites' own slopes and levels, is fitted by marginal likelihood.
    """

    precision: np.ndarray  # (sites, arms, dim, dim)
    pull: np.ndarray  # (sites, arms, dim)
    sizes: np.ndarray  # (candidates, 3)
    chances: np.ndarray  # (candidates,)

    @staticmethod
    def of(releases: list[LinearReleases]) -> "SiteWeights":
        """The posterior that these sites' sums give."""
        precision, pull = map(np.array, zip(*map(likelihood, releases), strict=True))
        sizes = np.array(list(product(_SIZES, repeat=3)))
        fitted = SiteWeights(precision, pull, sizes, np.ones(len(sizes)))
        scores = np.array([fitted._solved(each)[0] for each in sizes])
        chances = np.exp(scores - scores.max())
        return fitted._replace(chances=chances / chances.sum())

    def _solved(self, sizes: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The log evidence, the covariance of own and of common weights, and the common mean."""
        slopes = self.pull.shape[-1] - 1
        own_prior, common_prior = (
            np.square([*[slope] * slopes, level]) for slope, level in (sizes[1:], (sizes[0], 3.0))
        )
        own, own_score = _updated(self.precision, self.pull, own_prior)
        gain = self.precision @ own
        precision = (self.precision - gain @ self.precision).sum(axis=0)
        pull = (self.pull - _times(gain, self.pull)).sum(axis=0)
        common, common_score = _updated(precision, pull, common_prior)
        return own_score + common_score, own, common, _times(common, pull)

    def draw(self, generator: np.random.Generator) -> np.ndarray:
        """(sites, arms, dim): one set of weights that the summaries leave possible."""
        _, own, common, mean = self._solved(generator.choice(self.sizes, p=self.chances))
        shared = mean + _times(np.linalg.cholesky(common), generator.standard_normal(mean.shape))
        spread = _times(np.linalg.cholesky(own), generator.standard_normal(self.pull.shape))
        return shared + _times(own, self.pull - _times(self.precision, shared)) + spread


def _updated(
    precision: np.ndarray, pull: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, float]:
    """The posterior covariance under independent priors of these variances, and the evidence."""
    covariance = np.linalg.inv(precision + np.diag(1 / prior))
    volume = np.linalg.slogdet(covariance)[1] - np.log(prior).sum()
    return covariance, float((pull * _times(covariance, pull)).sum() + volume.sum()) / 2


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]
