"""A federation's problem without anyone's rows: declared sizes and rates, or private summaries."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from quietarm.errors import InvalidInput
from quietarm.spec.common import Count
from quietarm.spec.load import Spec, SpecPath

Chance = Annotated[float, Field(gt=0, lt=1)]


class DeclaredSite(Spec):
    """The `people` that a site expects and each arm's chance of a reward, or its `summary`."""

    people: Count | None = None
    rates: dict[str, Chance] | None = None
    summary: SpecPath | None = None

    @model_validator(mode="after")
    def _one_description(self) -> Self:
        if (self.rates is None) == (self.summary is None) or (self.rates and not self.people):
            raise InvalidInput(
                'Give a site either people and rates = { arm = 0.1, ... }, or summary = "FILE".'
            )
        return self


class DeclaredProblem(Spec):
    """Made-up people who match what each site declares.

    With rates, `personal` is how much features move an arm's log odds, as a standard deviation,
    and `unlike` is the share of that variance which is each site's own. Summaries measure both.
    With predictions, `explained` is the share of that variance which they foresee.
    """

    kind: Literal["declared"]
    sites: dict[str, DeclaredSite] = Field(min_length=1)
    personal: float = Field(0.5, ge=0, le=5)
    unlike: float = Field(0.0, ge=0, le=1)
    explained: float = Field(0.5, ge=0, le=1)
    cost: float | dict[str, float] | None = None

    @property
    def summarised(self) -> bool:
        """Whether the sites are described by summaries."""
        return any(site.summary for site in self.sites.values())

    @model_validator(mode="after")
    def _sites_are_comparable(self) -> Self:
        if self.summarised and not all(site.summary for site in self.sites.values()):
            raise InvalidInput("Some sites have rates and others a summary. Use one kind for all.")
        if self.summarised and (odd := sorted(self.model_fields_set & {"personal", "unlike"})):
            raise InvalidInput(f"Summaries measure what {odd[0]} would guess. Remove it.")
        return self
