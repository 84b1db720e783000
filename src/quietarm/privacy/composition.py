"""The one function that puts a campaign's guarantee together from its parts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from quietarm.privacy.guarantee import Guarantee, Mechanism
from quietarm.privacy.settings import LocalPrivacy, Privacy


@dataclass(frozen=True, kw_only=True)
class Clause:
    """What one part of a campaign adds to its learner's guarantee.

    `epsilon` and `delta` are what it spends on the people whom the learner sees too.
    """

    epsilon: float = 0.0
    delta: float = 0.0
    mechanisms: tuple[Mechanism, ...] = ()
    not_covered: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    expected_unspent: float | None = None


def compose(
    privacy: Privacy | LocalPrivacy | None, learning: Guarantee, clauses: Iterable[Clause]
) -> Guarantee:
    """The whole guarantee. Parts that read the same people add up their ε and their δ."""
    if privacy is None:
        return learning
    whole = learning
    for clause in clauses:
        whole = replace(
            whole,
            epsilon=whole.epsilon + clause.epsilon,
            delta=whole.delta + clause.delta,
            mechanisms=whole.mechanisms + clause.mechanisms,
            not_covered=whole.not_covered + clause.not_covered,
            leaks=whole.leaks + clause.leaks,
            notes=whole.notes + clause.notes,
            expected_unspent=clause.expected_unspent or whole.expected_unspent,
        )
    # Shares of what was asked for add up to it again, but for rounding.
    delta = privacy.delta if isinstance(privacy, Privacy) else 0.0
    return replace(
        whole,
        epsilon=privacy.epsilon if whole.epsilon < privacy.epsilon * (1 + 1e-13) else whole.epsilon,
        delta=delta if abs(whole.delta - delta) < 1e-13 * delta else whole.delta,
    )


def arrival_clause(privacy: Privacy | LocalPrivacy | None, *, deadline: bool) -> Clause:
    """What is promised about whether and when a person answers."""
    if isinstance(privacy, LocalPrivacy):
        return Clause(not_covered=("whether and when a person answers, which the operator sees",))
    if deadline:
        note = "Whether and when a person answers is covered, as batches close on the clock."
        return Clause(notes=(note,))
    gap = "the arrival of feedback (a deadline hides whether and when feedback arrives)"
    return Clause(not_covered=(gap,))
