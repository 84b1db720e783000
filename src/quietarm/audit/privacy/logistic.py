"""The logistic policy's worst neighbours, in its sums and through the live bandit."""

from dataclasses import replace
from typing import Any

import numpy as np

from quietarm.algorithms.contextual.kernels import learn_records
from quietarm.algorithms.contextual.setup import Setup
from quietarm.algorithms.logistic.learner import LogisticLearner
from quietarm.algorithms.logistic.releases import CostModel
from quietarm.audit.privacy.checks import GAUSSIAN_GROUP, AuditNoise, Check, checkpoint, group_size
from quietarm.constraints import Uniform
from quietarm.federation.sharing import Sharing
from quietarm.federation.traffic import Traffic
from quietarm.live.contextual.bandit import ContextualBandit
from quietarm.privacy.noise import SecureNoise
from quietarm.privacy.settings import Privacy
from quietarm.settings.inputs import Inputs


def _setup(inputs: Inputs, privacy: Privacy, sharing: Sharing) -> Setup:
    public: dict[str, Any] = {"privacy": privacy, "decisions": 10_000, "sharing": sharing}
    return Setup(shape=inputs.shape, layout=inputs.layout, **public)


def vectors(privacy: Privacy, *, secure: bool = False) -> Setup:
    """A campaign whose sums get Gaussian noise that is carried from batch to batch."""
    sharing = Sharing(sites=4, aggregation="secure") if secure else Sharing()
    return _setup(Inputs(1, ["only"], None, (0, 1), 1.0, None), privacy, sharing)


def categories(privacy: Privacy) -> Setup:
    """A campaign whose counts get Laplace noise."""
    inputs = Inputs(None, ["only"], {"group": ["a", "b"]}, (0, 1), 1.0, None)
    return _setup(inputs, privacy, Sharing())


def sets(privacy: Privacy) -> Setup:
    """A campaign in which each person gets two arms, and their costs are learnt."""
    setup = vectors(privacy)
    costs = CostModel(np.zeros(2), np.zeros(2), np.ones(2))
    pair: dict[str, Any] = {"constraint": Uniform(range(2), size=2), "costs": costs}
    return replace(setup, shape=setup.shape._replace(models=2), **pair)


def furthest_record(setup: Setup, side: int) -> np.ndarray:
    """The sums of one of two people who lie as far apart as any can.

    Both get the highest reward. Their u are opposite and of length 1, or they are in two cells.
    """
    learner = LogisticLearner(setup, SecureNoise(), 0)
    layout, sums = learner.layout, np.zeros((1, learner.size), np.int64)
    rows = np.zeros((setup.plays, layout.width))
    if layout.cells is None:
        z = np.zeros(len(learner.frames[0]))
        z[:2] = 1, 2 * side - 1
        rows[:, layout.columns] = np.linalg.solve(learner.frames[0], z)[1:]
    else:
        rows[:, layout.columns] = layout.cells[side - 1]
    rewards, costs = np.full(setup.plays, layout.rewards[1]), np.ones(setup.plays)
    learn_records(
        learner.arrays._replace(unsent=sums), np.arange(setup.plays), rows, rewards, costs
    )
    return sums[0]


def live_check(name: str, privacy: Privacy) -> Check:
    """People with opposite features and rewards beyond the range come first, and a release follows.

    The release is read where a coordinator would read it, and what it leads to is skipped, since
    that is worked out from the release alone.
    """
    people = group_size(privacy.epsilon, GAUSSIAN_GROUP)

    def experiment(side: int, runs: int, noise: AuditNoise) -> np.ndarray:
        bandit = ContextualBandit(
            dim=1, arms=[0, 1], privacy=privacy, horizon=100 * people, seed=0, _noise=noise
        )
        learner, rows = bandit._chooser.learner, []
        assert isinstance(learner, LogisticLearner)
        learner.skip_pilot()  # in whose frame people lie closer together
        restore, contexts = checkpoint(learner), np.full((people, 1), 9.0 * (2 * side - 1))
        for _ in range(runs):
            learner.traffic = Traffic()
            restore()
            made = bandit.decide_many(contexts=contexts, allowed=[0])
            bandit.feedback_many(made.ids, np.full(people, 9.0))
            bystander = bandit.probabilities(contexts=np.ones((1, 1)))[0, 0]
            rows.append([bystander, learner.next_sync, *learner.close(last=True)[0]])
        return np.array(rows)

    return Check(
        name,
        "others' chances, and a release that keeps nothing back",
        experiment,
        privacy,
        runs=1_000,
        people=people,
        gaussian=True,
    )
