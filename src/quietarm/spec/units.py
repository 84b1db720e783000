"""The words in which a campaign's pages give its figures."""

from typing import Annotated

from pydantic import Field

from quietarm.spec.load import Spec

_Word = Annotated[str, Field(min_length=1, max_length=60)]


class UnitsSection(Spec):
    """`[units]`: the reward and the people as plurals, and the money's sign or name."""

    reward: _Word = "units of reward"
    people: _Word = "people"
    money: _Word | None = None
