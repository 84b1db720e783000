"""What Liu and Li claim in section 13.7, against our runs."""

from collections.abc import Sequence

import numpy as np

from quietarm.papers.chapter import EPSILONS, TUNED, Cell
from quietarm.papers.timing import Timing
from quietarm.papers.verdicts import PaperClaim, growth_rate, lower, span_of, within
from quietarm.simulate.intervals import MeanEstimate, mean_of

# The highest tick on any regret axis of each figure, where the budget reaches 10⁵.
_AXIS_ENDS = {"13.3": 2e4, "13.4": 1.5e5, "13.5": 1e4}
_WIDE_RADIUS = (
    "The printed radius θ stays above many arms' costs for most of a run, and OPBM then plays "
    "those arms whatever they earn. The chapter's experiments may have used a smaller one."
)


def chapter_claims(cells: Sequence[Cell], timings: Sequence[Timing]) -> list[PaperClaim]:
    """Every claim that the chapter's experiments make."""
    sets, singles, matroids = (
        [cell for cell in cells if cell.panel.figure == figure] for figure in _AXIS_ENDS
    )
    claims = [
        _beats(sets, "MRCB", _WIDE_RADIUS + " Our MRCB is also a reconstruction."),
        _more_arms(sets),
        _beats(
            singles,
            "DP-UCB-INT",
            "DP-UCB-INT's ε is nominal, so it sees far less noise. Our version is also optimistic "
            "about costs, which the chapter's may not be. " + _WIDE_RADIUS,
        ),
        _less_epsilon(singles),
        *_growth(matroids),
    ]
    claims += [_size(own) for own in (sets, singles, matroids) if own[0].budget == 1e5]
    return [*claims, _speed(timings)]


def budget_growth(curves: np.ndarray) -> MeanEstimate:
    """The power of the budget with which regret grows, from a tenth of the budget to all of it."""
    steps = np.arange(1, 11) * curves.shape[-1] // 10
    return growth_rate(steps, np.atleast_2d(curves)[:, steps - 1])


def _mean(cell: Cell, label: str) -> float:
    return float(cell.entries[label].regret.mean())


def _beats(cells: Sequence[Cell], rival: str, reason: str) -> PaperClaim:
    plain, tuned = (
        span_of([_mean(cell, label) / _mean(cell, rival) for cell in cells], ".2f")
        for label in ("OPBM", TUNED)
    )
    return PaperClaim(
        f"Figure {cells[0].panel.figure}",
        f"OPBM has lower regret than {rival} at every size and ε.",
        [lower(cell.entries["OPBM"].lost, cell.entries[rival].lost) for cell in cells],
        f"OPBM's regret is {plain} times {rival}'s; tuned, {tuned} times.",
        reason,
    )


def _more_arms(cells: Sequence[Cell]) -> PaperClaim:
    ends = zip(cells[: len(EPSILONS)], cells[-len(EPSILONS) :], strict=True)
    pairs = [(few.entries[p], many.entries[p]) for few, many in ends for p in ("OPBM", "MRCB")]
    factors = [many.regret.mean() / few.regret.mean() for few, many in pairs]
    return PaperClaim(
        "Figure 13.3",
        "The regret of OPBM and of MRCB rises with the number of arms.",
        [lower(few.regret, many.regret) for few, many in pairs],
        f"From 10 arms to 50, regret is multiplied by {span_of(factors, '.2f')}.",
        "A policy that does little better than chance loses a like share at every size.",
    )


def _less_epsilon(cells: Sequence[Cell]) -> PaperClaim:
    panels = list(zip(cells[::2], cells[1::2], strict=True))
    labels = ("OPBM", "DP-UCB-INT")
    factors = [
        f"{span_of([_mean(tight, p) / _mean(loose, p) for loose, tight in panels], '.2f')} for {p}"
        for p in labels
    ]
    return PaperClaim(
        "Figure 13.4",
        "The regret of every algorithm rises as ε falls.",
        [lower(a.entries[p].lost, b.entries[p].lost) for a, b in panels for p in labels],
        f"From ε = 1 to 0.1, regret is multiplied by {', and by '.join(factors)}.",
        "DP-UCB-INT's noise does not depend on ε. A smaller ε only makes it pull each arm more "
        "often before its first estimate, which can help.",
    )


def _growth(cells: Sequence[Cell]) -> list[PaperClaim]:
    rates = [budget_growth(cell.entries["OPBM"].curves) for cell in cells]
    default = [budget_growth(cell.entries["Default"].curves.mean(axis=0)).mean for cell in cells]
    measured = (
        f"Regret grows like the budget to the power {span_of([r.mean for r in rates], '.2f')}; "
        f"the default's, to the power {span_of(default, '.2f')}."
    )
    texts = {
        1.0: "On general matroids, OPBM's regret grows more slowly as the budget rises.",
        0.5: "OPBM's regret is logarithmic in the budget (taken as any power below 0.5).",
    }
    reason = "The bound may hold for far larger budgets. " + _WIDE_RADIUS
    return [
        PaperClaim(
            "Figure 13.5", text, [within(rate, high=most) for rate in rates], measured, reason
        )
        for most, text in texts.items()
    ]


def _size(cells: Sequence[Cell]) -> PaperClaim:
    end = _AXIS_ENDS[cells[0].panel.figure]
    plain, tuned = (span_of([_mean(cell, p) for cell in cells], ",.0f") for p in ("OPBM", TUNED))
    return PaperClaim(
        f"Figure {cells[0].panel.figure}",
        f"OPBM's regret fits on the figure's axes, whose highest tick is {end:,.0f}.",
        [within(mean_of(cell.entries["OPBM"].regret), high=end) for cell in cells],
        f"OPBM's regret is {plain}; tuned, {tuned}.",
        _WIDE_RADIUS + " It also does not say how it truncates its distributions.",
    )


def _speed(timings: Sequence[Timing]) -> PaperClaim:
    early = [row.mrcb_lp / row.opbm_early for row in timings]
    settled = [row.mrcb_lp / row.opbm_parametric for row in timings]
    fast = [row.mrcb_lp / row.opbm_fast for row in timings]
    return PaperClaim(
        "Table 13.2",
        "MRCB, solved as a linear program, is more than 20 times slower than OPBM.",
        [factor > 20 for factor in early + settled],
        f"It takes {span_of(early, ',.0f')} times as long as OPBM early in a run, and "
        f"{span_of(settled)} times as long once OPBM must run its parametric search. Against our "
        f"fast search it takes {span_of(fast, ',.0f')} times as long.",
        "The parametric search takes cubic time at least. The chapter's times grow about linearly, "
        "which suggests rounds in which some cost may be zero, so that no search is run.",
    )
