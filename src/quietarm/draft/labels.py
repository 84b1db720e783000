"""The roles in a table that holds each person's right choice, or every option's reward."""

from collections.abc import Sequence

import numpy as np

from quietarm._checks import shown
from quietarm.draft import vocabulary as usual
from quietarm.draft.columns import Column, named
from quietarm.draft.roles import Roles


class Labels:
    """`label` or `rated` holds the answers. `missing` names a role that no column fills."""

    def __init__(self, roles: Roles) -> None:
        self.roles, self.site = roles, roles.take_site()
        usable = [column for column in roles.free if not column.unusable]
        classes = [column for column in usable if column.is_class]
        by_name = named(classes, usual.LABELS + usual.REWARDS)
        ends = [column for column in usable[-1:] + usable[:1] if column.is_class]
        ends.sort(key=lambda column: (column.numeric and column.levels > 2, column.levels))
        self.label = roles.take(roles.hints.label, by_name or ends)
        self.rated = [] if self.label else _ratings(usable)
        roles.drop(*self.rated)
        if not (roles.hints.label or by_name):
            taken = " and ".join(shown(c.name) for c in (self.label, *self.rated) if c)
            roles.doubts.append(
                "The columns' names do not make their roles clear, so the answer is taken to be "
                f"{taken}. For a past trial, name --arm and --reward. Otherwise, check --label."
            )
        self.missing = None if roles.features() else "features"
        if not (self.label or self.rated):
            self.missing = "label"


def _ratings(columns: Sequence[Column]) -> list[Column]:
    """The last few columns of a wide table that scores many things on one scale, if this is one."""
    scores = [column for column in columns if column.numeric]
    alike = [c for c in scores if np.nanmax(c.values) == np.nanmax(scores[-1].values)]
    if len(alike) < max(3, 0.8 * len(scores)):
        return []
    return alike[-min(4, max(len(alike) // 2, 2)) :]
