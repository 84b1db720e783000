"""One site of a simulated campaign: it asks its bandit about people, and answers for them."""

import math
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from quietarm.errors import BudgetExhausted, BudgetReserved, HorizonReached
from quietarm.simulate.campaign.judge import Judge
from quietarm.simulate.campaign.respondents import Respondents, Stratum
from quietarm.simulate.campaign.scenario import Scenario
from quietarm.simulate.campaign.timeline import DAY


class Answers(NamedTuple):
    """An entry for each arm of each decision, and the day on which it is reported."""

    ids: np.ndarray
    arms: np.ndarray
    rewards: np.ndarray
    costs: np.ndarray
    due: np.ndarray

    def where(self, kept: np.ndarray) -> "Answers":
        """Some of the entries."""
        return Answers(*(column[kept] for column in self))


class SimulatedSite:
    """`begin` and `finish` enclose each hundredth of the campaign."""

    def __init__(
        self,
        bandit: Any,
        scenario: Scenario,
        respondents: Respondents,
        people: int,
        luck: np.random.Generator,
    ) -> None:
        self._bandit, self._scenario, self._respondents = bandit, scenario, respondents
        self._records, self._people, self._met = scenario.records, people, 0
        self._arrivals, self._luck = luck.spawn(2)
        self._places = {arm: place for place, arm in enumerate(self._records.arms)}
        self._in_sets = "constraint" in scenario.arguments
        self._budget, costs = bandit.settings.budget, bandit.settings.costs
        self._dearest = costs and self._records.constraint.largest_total(costs.high)
        self._waiting = Answers(*np.zeros((2, 0), np.int64), *np.zeros((3, 0)))
        self.arm_spent, self.late, self._choked = np.zeros(len(self._places)), 0, 0

    def begin(self, point: int, stratum: Stratum, sample: np.ndarray) -> None:
        """Start a hundredth, and note what the policy would give a sample of the judged rows."""
        self._point, self._stratum, self._sample = point, stratum, sample
        self.pulls, self._counts = np.zeros(len(self._places)), np.zeros(3, int)
        self._chances, self._stopped = None, self._bandit.progress().stopped
        if self._records.features:
            self._chances = self._bandit.probabilities(**self._inputs(stratum.judged[sample]))

    def _inputs(self, rows: np.ndarray) -> dict[str, Any]:
        records = self._records
        contexts = {name: values[rows] for name, values in records.features.items()}
        predicted = {} if records.predicted is None else {"predicted": records.predicted[rows]}
        return {"contexts": contexts, **predicted}

    def share_affordable(self) -> float:
        """A share of the site's people whose worst costs are well within the money left."""
        if self._stopped or not (self._dearest and self._people):
            return math.inf
        left = max(self._budget - self.arm_spent.sum(), self._budget / 20)
        return left / (3 * self._dearest * self._people)

    def serve(self, progress: float, day: float) -> None:
        """Decide for those who have come by this share of the campaign."""
        if not (count := round(progress * self._people) - self._met):
            return
        self._met += count
        # Each person takes the same draws whatever the batches, so that runs are paired.
        luck = self._arrivals.random((count, 3))
        people = (luck[:, 0] * len(self._stratum.people)).astype(np.int64)
        ids, sets = self._decide(people)
        sizes = (
            np.array(list(map(len, sets)), np.int64) if self._in_sets else np.ones(len(ids), int)
        )
        names = chain.from_iterable(sets) if self._in_sets else sets
        arms = np.fromiter(map(self._places.__getitem__, names), np.int64)
        own = np.repeat(np.arange(len(ids)), sizes)
        control = self._records.control
        others = len(ids) if control is None else len(np.unique(own[control[arms] == 0]))
        self.pulls += np.bincount(arms, minlength=len(self.pulls))
        self._counts += count, len(ids) - others, count - len(ids)
        if len(ids):
            draws = luck[own, 1] if sizes.max() == 1 else self._luck.random(len(own))
            rewards, costs = self._outcomes(people[own], arms, draws)
            timeline, waits = self._scenario.timeline, np.zeros(len(own))
            if timeline is not None:
                waits = timeline.delays[(luck[own, 2] * len(timeline.delays)).astype(np.int64)]
            answers = self._in_time(Answers(ids[own], arms, rewards, costs, day + waits), waits)
            self._waiting = Answers(*map(np.append, self._waiting, answers))

    def _decide(self, people: np.ndarray) -> tuple[np.ndarray, list[Any]]:
        """The ids, and the arm or the set, of as many as are not refused."""
        try:
            if self._records.features:
                batch = self._bandit.decide_many(**self._inputs(self._stratum.people[people]))
                return batch.ids, list(batch.arms)
            decisions = self._bandit.decide_many(len(people))
            return np.array([each.id for each in decisions]), [each.arms for each in decisions]
        except (BudgetExhausted, BudgetReserved, HorizonReached):
            return np.zeros(0, np.int64), []

    def _outcomes(self, people: np.ndarray, arms: np.ndarray, luck: np.ndarray) -> tuple[Any, Any]:
        """Rewards and costs, after any drift."""
        sources, kept = (table[self._point] for table in self._scenario.drift)
        rewards, costs = self._respondents.answers(self._stratum, people, arms, luck)
        if (sources[arms] != arms).any():
            rewards, _ = self._respondents.answers(self._stratum, people, sources[arms], luck)
        if (kept < 1).any():
            rewards = rewards * (self._luck.random(len(arms)) < kept[arms])
        rates = self._records.rates
        return rewards, costs if rates is None else rewards * rates[arms]

    def _in_time(self, answers: Answers, waits: np.ndarray) -> Answers:
        """With a deadline, those who do nothing send no answer, and a late one is lost."""
        settings = self._bandit.settings
        if settings.deadline is None:
            return answers
        acted = answers.rewards != settings.default_reward
        acted |= answers.costs != settings.default_cost
        acted, late = np.isin(answers.ids, answers.ids[acted]), waits * DAY > settings.deadline
        self.late += len(np.unique(answers.ids[acted & late]))
        return answers.where(acted & ~late)

    def answer(self, until: float) -> None:
        """Report the answers that fall due by this day."""
        if not (due := self._waiting.due <= until).any():
            return
        (ids, arms, rewards, costs, _), self._waiting = map(self._waiting.where, (due, ~due))
        self.arm_spent += np.bincount(arms, costs, len(self.arm_spent))
        values = {"rewards": rewards}
        if self._budget is not None and self._records.rates is None:
            values["costs"] = costs
        if self._in_sets and (self._records.features or self._records.constraint.max_size > 1):
            names = [self._records.arms[arm] for arm in arms.tolist()]
            ids, sizes = np.unique(ids, return_counts=True)
            values = {key: _by_arm(names, own, sizes) for key, own in values.items()}
        self._bandit.feedback_many(ids, **values)

    def finish(self, judge: Judge) -> np.ndarray:
        """Have the hundredth scored. Gives its column of the campaign's course."""
        people, control, refused = self._counts.tolist()
        if people:
            judge.score(self._point, self._stratum, self._sample, self._chances, people, self.pulls)
        spent, held, choked = self.arm_spent.sum(), 0.0, 0
        if self._budget is not None and self._scenario.timeline is not None:
            view = self._bandit.operator_view()
            held, choked, self._choked = view.reserved, view.choked - self._choked, view.choked
            # The bandit does not count refusals.
            choked += refused * (2 * held > self._budget - spent)
        return np.array([people, spent, held, control, refused, choked])


def _by_arm(names: list[Any], values: np.ndarray, sizes: np.ndarray) -> Any:
    pairs = zip(names, values.tolist(), strict=True)
    return [dict(islice(pairs, size)) for size in sizes.tolist()]
