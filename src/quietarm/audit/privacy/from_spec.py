"""The checks for a user's own spec: one that is simulated, or one that is served."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from quietarm.algorithms.budgeted.registry import policy_named
from quietarm.algorithms.contextual.registry import LINEAR, LOGISTIC
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.contextual.start import start_learner
from quietarm.audit.privacy.budgeted_live import design_of
from quietarm.audit.privacy.budgeted_parts import releases_check, stop_check
from quietarm.audit.privacy.checks import Check
from quietarm.audit.privacy.contextual import messages_check
from quietarm.design.budgeted import Design
from quietarm.errors import InvalidInput, QuietarmWarning
from quietarm.federation.sharing import Sharing
from quietarm.live.budgeted.bandit import BudgetedBandit
from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.live.contextual.remote import RemoteSite
from quietarm.privacy.noise import SecureNoise
from quietarm.privacy.settings import Privacy
from quietarm.simulate.budgeted import from_spec as budgeted
from quietarm.simulate.budgeted.run import design_for
from quietarm.simulate.contextual import from_spec as contextual
from quietarm.simulate.sources import source_of
from quietarm.spec.budgeted import BudgetedSpec
from quietarm.spec.jobs import read_spec

# Below the first, runs take too long. Above the second, not even a certain leak can be shown.
LEAST_EPSILON, MOST_EPSILON = 1e-3, 7.0
# From a manifest's path to the arguments of its sites. Manifests belong to a higher layer.
SiteSettings = Callable[[Path], dict[str, Any]]
# The service's own store is never opened.
_IN_MEMORY: dict[str, Any] = {"store": None, "allow_leaks": True}


def checks_for(path: Path, site_settings: SiteSettings) -> tuple[list[Check], list[str]]:
    """The checks of each private policy and ε in a spec, and warnings about what they leave out."""
    checks: list[Check] = []
    notes = []
    spec = read_spec(path)
    for setting in _served(spec, site_settings) if spec.problem is None else _simulated(spec):
        if not isinstance(privacy := setting.privacy, Privacy):
            continue
        if isinstance(setting, Design):
            name, guarantee = setting.policy.name, setting.guarantee()
        else:
            name, guarantee = setting.policy, start_learner(setting, SecureNoise(), 0).guarantee
        if guarantee.leaks:
            notes.append(f"{name} is not audited, as it declares a leak: {guarantee.leaks[0]}")
        elif not LEAST_EPSILON <= privacy.epsilon <= MOST_EPSILON:
            notes.append(
                f"ε = {privacy.epsilon:g} is not audited: sampling can test an ε from "
                f"{LEAST_EPSILON:g} to {MOST_EPSILON:g}."
            )
        else:
            checks += _checks(f"{name} at ε = {privacy.epsilon:g}", setting)
    notes = list(dict.fromkeys(notes))
    if not checks:
        why = " ".join(notes) or "It needs a [privacy] section and a private policy."
        raise InvalidInput(f"{path} has no claim to audit. {why}")
    return checks, notes


def _checks(name: str, setting: Design | Setup) -> Iterator[Check]:
    if isinstance(setting, Setup):
        yield messages_check(f"{name}, releases", setting)
        return
    if (setting.high > setting.low).any():
        yield releases_check(f"{name}, releases", setting)
    if setting.exposure and setting.exposure.money:
        yield stop_check(f"{name}, {setting.stop} stop", setting)


def _simulated(spec: Any) -> Iterator[Design | Setup]:
    if isinstance(campaign := spec, BudgetedSpec):
        names = [name for name in campaign.policy if policy_named(name).releases != "exact"]
        problem = budgeted.problem_from(campaign).problem
        for name in names:
            for privacy in campaign.privacies():
                yield design_for(problem, policy=name, privacy=privacy, stop=campaign.stop)
        return
    if not spec.asks_about_federating():
        arguments = spec.arguments(**source_of(spec).arguments)
        for privacy in spec.privacies():
            yield _setup_of(arguments | {"privacy": privacy})
        return
    sites = contextual.problem_from(spec)
    chosen = spec.federation.model_dump(include={"aggregation", "colluders"})
    chosen["quorum"] = spec.federation.quorum_of(sites.sites)
    for name in [name for name in spec.policy if name not in ("linucb", "random")]:
        for privacy in spec.privacies():
            yield Setup(
                shape=sites.shape,
                layout=sites.layout,
                privacy=privacy,
                decisions=int(sites.horizons().sum()),
                sharing=Sharing(
                    sites=sites.sites, **(chosen if name in ("auto", *LOGISTIC, LINEAR) else {})
                ),
                policy=name,
                options=spec.options_of(name),
            )


def _served(spec: Any, site_settings: SiteSettings) -> Iterator[Design | Setup]:
    if spec.site():
        yield RemoteSite(**site_settings(spec.federation.manifest))._chooser.learner.setup
    elif missing := spec.undeclared():
        raise InvalidInput(f"The spec has no {missing[0]}. Add it.")
    elif isinstance(spec, BudgetedSpec):
        with warnings.catch_warnings(action="ignore", category=QuietarmWarning):
            design = design_of(BudgetedBandit(**spec.arguments() | _IN_MEMORY))
        yield design
    else:
        yield _setup_of(spec.arguments())


def _setup_of(arguments: dict[str, Any]) -> Setup:
    return ContextualBandit(**arguments | _IN_MEMORY)._chooser.learner.setup
