"""The one function that puts a campaign's guarantee together from its parts.

A visit falls in one of three groups: the campaign, the holdout or a warm start's past rows. Each
group's noise fits the ε that was asked for, however a person's visits are spread over the groups.
Only someone who has all their visits in the past rows, and then as many again, pays more.
docs/explanation/privacy-campaigns.md has the proof.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from quietarm.privacy.calibration import gaussian_epsilon, gaussian_shift, zcdp_epsilon
from quietarm.privacy.exact import composed_epsilon
from quietarm.privacy.guarantee import ExactGaussian, Guarantee, Mechanism
from quietarm.privacy.settings import LocalPrivacy, Privacy

_JOINED = "mechanisms", "holdout_mechanisms", "past_mechanisms", "not_covered", "leaks", "notes"
# The most ways of spreading a person's visits between the campaign and the holdout that are tried.
_MOST_SPLITS = 16
_EXACT = "The parts are composed exactly, and so cost less than the sum of their ε."
_UNPROTECTED = "anyone from whom the model that it starts from was learnt, as that had no privacy"


@dataclass(frozen=True, kw_only=True)
class Clause:
    """What one part of a campaign adds to its learner's guarantee.

    `epsilon` and `delta` are what it spends on the people whom the learner sees too. `earlier`
    is the ε and δ behind a model that it starts from. `exact` says that the noise was set by exact
    composition. The other fields are those of `Guarantee`.
    """

    epsilon: float = 0.0
    delta: float = 0.0
    mechanisms: tuple[Mechanism, ...] = ()
    holdout_mechanisms: tuple[Mechanism, ...] = ()
    past_mechanisms: tuple[Mechanism, ...] = ()
    not_covered: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    expected_unspent: float | None = None
    overlap: bool = False
    returning: bool = False
    earlier: tuple[float, float] | None = None
    exact: bool = False


def compose(
    privacy: Privacy | LocalPrivacy | None, learning: Guarantee, clauses: Iterable[Clause]
) -> Guarantee:
    """The guarantee for the worst-placed person. Parts that read the same people are composed."""
    if privacy is None:
        return learning
    whole, earlier, exact = learning, None, False
    for clause in clauses:
        earlier, exact = clause.earlier or earlier, clause.exact or exact
        joined = {name: getattr(whole, name) + getattr(clause, name) for name in _JOINED}
        whole = replace(
            whole,
            epsilon=whole.epsilon + clause.epsilon,
            delta=whole.delta + clause.delta,
            expected_unspent=clause.expected_unspent or whole.expected_unspent,
            overlap=clause.overlap or whole.overlap,
            returning=clause.returning or whole.returning,
            **joined,
        )
    others = (
        sum(part.epsilon for part in parts)
        for parts in (whole.holdout_mechanisms, whole.past_mechanisms)
    )
    own, notes = whole.epsilon, whole.notes
    if exact:
        own = _epsilon([(part, 1.0) for part in whole.groups()["campaign"]], exact=True)
        notes += (_EXACT,)
    epsilon = max(own, *others)
    if whole.overlap:
        notes += (
            "This ε is for someone who is in both a warm start's past rows and the campaign. "
            f"Anyone in only one of them gets ε = {epsilon:.3g}.",
        )
        epsilon = _epsilon_in_both(whole, exact=exact)
    elif whole.past_mechanisms:
        in_both = _epsilon_in_both(whole, exact=exact)
        notes += (
            "A warm start released past rows once, within the same ε and δ. They are taken to be "
            f"about other people: someone in both gets ε = {in_both:.3g}.",
        )
    if earlier and math.isinf(earlier[0]):
        whole = replace(whole, not_covered=(*whole.not_covered, _UNPROTECTED))
    elif earlier:
        notes += (
            f"It starts from an earlier campaign's model, whose people keep ε = {earlier[0]:.3g}. "
            f"Someone in both campaigns gets at most ε = {epsilon + earlier[0]:.3g} and "
            f"δ = {whole.delta + earlier[1]:.3g} over the two.",
        )
    # Shares of what was asked for add up to it again, but for rounding.
    delta = privacy.delta if isinstance(privacy, Privacy) else 0.0
    return replace(
        whole,
        epsilon=privacy.epsilon if epsilon < privacy.epsilon * (1 + 1e-13) else epsilon,
        notes=notes,
        delta=delta if abs(whole.delta - delta) < 1e-13 * delta else whole.delta,
    )


def _epsilon_in_both(whole: Guarantee, *, exact: bool) -> float:
    """The ε of someone with all their visits in the past rows, and as many again afterwards."""
    groups, steps = whole.groups(), min(whole.visits, _MOST_SPLITS)
    # With more visits than steps, both shares are rounded up.
    splits = [
        (k / steps, min(1, (steps - k + (whole.visits > steps)) / steps)) for k in range(steps + 1)
    ]
    epsilons = []
    for campaign, holdout in splits if "holdout" in groups else splits[-1:]:
        shares = {"campaign": campaign, "holdout": holdout, "past": 1.0}
        epsilons.append(
            _epsilon(
                [(part, shares[name]) for name in groups for part in groups[name]], exact=exact
            )
        )
    return max(epsilons)


def _epsilon(uses: list[tuple[Mechanism, float]], *, exact: bool) -> float:
    """The ε of mechanisms, each of which reads some share of a person's visits.

    The Gaussians of one learner compose as one, at the δ that each has. Pure ε is added to theirs,
    unless the campaign's noise was set by `exact` composition.
    """
    parts = tuple(part.epsilon * share for part, share in uses if part.noise != "gaussian")
    pure = sum(parts)
    if not (
        gaussians := [(part, share) for part, share in uses if part.noise == "gaussian" and share]
    ):
        return pure
    first = gaussians[0][0]
    if isinstance(first, ExactGaussian):
        shifts = (share * gaussian_shift(part.epsilon, part.delta) for part, share in gaussians)
        added = pure + gaussian_epsilon(shift := math.hypot(*shifts), first.delta)
        return composed_epsilon(shift, first.delta, parts, added) if exact else added
    rho = sum((share * part.ratio) ** 2 / 2 for part, share in gaussians)
    return pure + zcdp_epsilon(rho, first.delta)


def arrival_clause(privacy: Privacy | LocalPrivacy | None, *, deadline: bool) -> Clause:
    """What is promised about whether and when a person answers."""
    if isinstance(privacy, LocalPrivacy):
        return Clause(not_covered=("whether and when a person answers, which the operator sees",))
    if deadline:
        note = "Whether and when a person answers is covered, as batches close on the clock."
        return Clause(notes=(note,))
    gap = "the arrival of feedback (a deadline hides whether and when feedback arrives)"
    return Clause(not_covered=(gap,))
