"""The built-in checks, and running a list of checks as an audit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from quietarm._checks import whole
from quietarm.algorithms.contextual.setup import Setup
from quietarm.audit.privacy import (
    budgeted_live,
    campaigns,
    contextual,
    devices,
    limits,
    lists,
    logistic,
    metrics,
    stored,
)
from quietarm.audit.privacy.budgeted_live import design_of, new_bandit
from quietarm.audit.privacy.budgeted_parts import releases_check, stop_check
from quietarm.audit.privacy.checks import Check, CheckOutcome, run_check, run_with_power
from quietarm.audit.privacy.leaks import known_leaks
from quietarm.audit.privacy.samplers import SCALES, SamplerOutcome, check_sampler
from quietarm.federation.sharing import Sharing
from quietarm.privacy.noise import SecureNoise
from quietarm.privacy.settings import Privacy
from quietarm.releases.linear import ModelShape

EPSILONS = (0.1, 1.0, 4.0)
FULL_EFFORT = 4


def default_checks(epsilon: float) -> list[Check]:
    """Every default, in parts that can be run often and whole through its public methods."""
    privacy = Privacy(epsilon)
    counter = new_bandit(privacy, policy="opbm", cost_range=(1, 1))
    stopping = new_bandit(privacy, 2, budget=5_000 / epsilon)

    def plan(sharing: Sharing) -> Setup:
        return Setup(shape=ModelShape(1, 2), privacy=privacy, decisions=100_000, sharing=sharing)

    return [
        devices.laplace_check(epsilon),
        budgeted_live.learning_check("budgeted", privacy, policy="auto"),
        releases_check("budgeted, 2 arms a round", design_of(new_bandit(privacy, 2))),
        releases_check("budgeted, 20 arms a round", design_of(new_bandit(privacy, 20))),
        stop_check("budgeted, private stop", design_of(stopping)),
        budgeted_live.campaign_check(
            "budgeted, whole campaign", privacy, policy="auto", half_life=200 / epsilon
        ),
        releases_check(
            "batched sums", design_of(new_bandit(privacy, 20, policy="batched-thompson"))
        ),
        releases_check("hybrid counter", design_of(counter)),
        contextual.live_check("contextual", privacy),
        contextual.live_check("federated", privacy, sites=2),
        contextual.messages_check("federated, all syncs", plan(Sharing(sites=4))),
        contextual.messages_check(
            "federated, secure", plan(Sharing(sites=4, aggregation="secure"))
        ),
        stored.handles_check("stored, two handles", privacy),
        stored.added_arm_check("stored, added arm", privacy),
        # The extra half puts one of the meter's tests between the two inputs.
        stored.stop_check("stored, top-ups", privacy, lambda bandit: bandit.top_up(0.5)),
        stored.contextual_check("stored, contextual", privacy),
        contextual.messages_check("logistic, all releases", logistic.vectors(privacy)),
        contextual.messages_check("logistic, secure", logistic.vectors(privacy, secure=True)),
        contextual.messages_check("logistic, few categories", logistic.categories(privacy)),
        contextual.messages_check("logistic, sets and costs", logistic.sets(privacy)),
        *(
            contextual.messages_check(
                name, logistic.vectors(privacy), partial(contextual.through_frames, batch=batch)
            )
            for batch, name in enumerate(["logistic, the pilot", "logistic, a frame's end"])
        ),
        logistic.live_check("logistic", privacy),
        *campaigns.campaign_checks(privacy),
        *limits.limit_checks(privacy),
        *lists.list_checks(privacy),
        *metrics.metric_checks(privacy),
        devices.report_check("perturber", epsilon),
        devices.report_check("perturber, bins", epsilon, bins=3),
        devices.stream_check(epsilon),
    ]


def built_in_checks(*, quick: bool) -> list[Check]:
    """The defaults and the known leaks. A quick audit has the defaults at ε = 1 only."""
    epsilons = (1.0,) if quick else EPSILONS
    return [check for epsilon in epsilons for check in default_checks(epsilon)] + known_leaks()


@dataclass(frozen=True)
class Audit:
    """What an audit found. Only a full one measures each check's power."""

    outcomes: list[CheckOutcome]
    samplers: list[SamplerOutcome]
    quick: bool

    @property
    def passed(self) -> bool:
        """Whether everything was as expected."""
        return all(each.as_expected for each in self.outcomes) and all(
            each.as_expected for each in self.samplers
        )


def run_audit(
    checks: Sequence[Check],
    *,
    quick: bool,
    seed: int = 0,
    progress: Callable[[], object] = lambda: None,
) -> Audit:
    """Run the checks on seeded noise, and test the live sampler. Calls `progress` after each."""
    seed, outcomes = whole(seed, "seed", least=0), []
    for check in checks:
        outcomes.append(
            run_check(check, seed=seed)
            if quick
            else run_with_power(check, effort=FULL_EFFORT, seed=seed)
        )
        progress()
    noise, draws = SecureNoise(), 20_000 * (1 if quick else FULL_EFFORT)
    samplers = [
        check_sampler(noise, kind, scale, draws)
        for kind in ("laplace", "gaussian")
        for scale in SCALES
    ]
    return Audit(outcomes, samplers, quick)
