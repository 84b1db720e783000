"""The demo's report: one chapter for each job."""

from quietarm.report.budgeted import budgeted_report
from quietarm.report.contextual import contextual_report
from quietarm.report.page import Report
from quietarm.simulate.budgeted import study as budgeted
from quietarm.simulate.contextual import study as contextual


def demo_report(pricing: budgeted.BudgetedRuns, federation: contextual.FederationRuns) -> Report:
    """Each job's own report, under the first sentence of its answer."""
    priced, federated = budgeted_report(pricing), contextual_report(federation)
    answer = [
        f"Pricing tasks for {pricing.spec.horizon:,} crowd workers. {priced.answer[0]}",
        f"Choosing offers at sites that cannot share records. {federated.answer[0]}",
        "To try your own table, run quietarm init FILE, then quietarm simulate SPEC.",
    ]
    report = Report("What privacy costs: two simulated campaigns", answer, {})
    return report.include(priced, name="budgeted").include(federated, name="contextual")
