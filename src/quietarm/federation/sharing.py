"""How the sites of a federation share the noise among them."""

from dataclasses import dataclass

from quietarm._checks import one_of, whole
from quietarm.errors import InvalidInput

MOST_SITES = 10_000


@dataclass(frozen=True, kw_only=True)
class Sharing:
    """How the sites' vectors are added up, and so how much of the noise each must add.

    Under "secure" aggregation a sum is opened for at least `quorum` sites (by default, all), of
    which `colluders` may tell the coordinator their own noise.
    """

    sites: int = 1
    aggregation: str = "plain"
    colluders: int = 1
    quorum: int | None = None

    def __post_init__(self) -> None:
        one_of(self.aggregation, ("plain", "secure"), "aggregation")
        if (sites := whole(self.sites, "sites")) > MOST_SITES:
            raise InvalidInput(f"sites is {sites:,}. The most is {MOST_SITES:,}.")
        quorum = sites if self.quorum is None else whole(self.quorum, "quorum")
        if quorum > sites:
            raise InvalidInput(f"quorum is {quorum}, but there are only {sites} sites. Lower it.")
        colluders = whole(self.colluders, "colluders")
        for name, value in (("sites", sites), ("quorum", quorum), ("colluders", colluders)):
            object.__setattr__(self, name, value)
        if self.shares < 1:
            raise InvalidInput(
                f"Secure aggregation over {quorum} sites cannot withstand {colluders} colluding. "
                'Have more sites than colluders, or use aggregation="plain".'
            )

    @property
    def shares(self) -> int:
        """The fewest honest sites in any sum that is opened (h)."""
        return (self.quorum or self.sites) - self.colluders if self.aggregation == "secure" else 1


def default_quorum(sites: int, colluders: int) -> int:
    """The quorum of a manifest that names none: as many as lets one site be down at every sync."""
    return max(sites - 1, colluders + 1)


def no_gain_note(sites: int, quorum: int, colluders: int) -> str:
    """Why secure aggregation saves nothing at a quorum just above the number of colluders."""
    needed = colluders + 2
    remedy = (
        f"Set quorum = {needed} or more to save noise; a sync then needs that many sites to be up"
        if sites >= needed
        else f"It starts to pay with {needed} sites"
    )
    return (
        f"Secure aggregation saves no noise here: with a quorum of {quorum} and {colluders} "
        f"colluding, each site must add all of it. {remedy}. Otherwise "
        'aggregation = "plain" gives the same guarantee, and loses less when a site fails.'
    )
