"""The full privacy audit as a table: each bound, and the cut in noise that the check notices."""

from benchmarks.common import print_table
from quietarm.audit.privacy.checks import CheckOutcome
from quietarm.audit.privacy.suite import EPSILONS, built_in_checks, run_audit


def cell(outcome: CheckOutcome) -> str:
    text = f"{outcome.epsilon_lower_bound / outcome.epsilon_claimed:.0%}"
    if outcome.epsilon_if_gaussian is not None:
        text += f" ({outcome.epsilon_if_gaussian / outcome.epsilon_claimed:.0%})"
    if outcome.refuted:
        return f"{text}, refuted"
    return f"{text}, 1/{1 / outcome.caught_at:g}" if outcome.caught_at else f"{text}, no power"


def main() -> None:
    audit = run_audit(built_in_checks(quick=False), quick=False)
    rows: dict[str, list[str]] = {}
    for outcome in audit.outcomes:
        if outcome.expected == "private":
            rows.setdefault(outcome.name, [outcome.name, outcome.sees]).append(cell(outcome))
    print_table(["Check", "Sees", *(f"ε = {epsilon:g}" for epsilon in EPSILONS)], rows.values())
    print("\nTargets: at most 100% everywhere, and at least 80% for plain Laplace.")
    leaks = [outcome for outcome in audit.outcomes if outcome.expected == "leak"]
    print_table(
        ["Leak", "Sees", "ε found (target: above 1)"],
        ([leak.name, leak.sees, f"{leak.epsilon_lower_bound:.1f}"] for leak in leaks),
    )
    print(f"\nAll as expected: {audit.passed}")


if __name__ == "__main__":
    main()
