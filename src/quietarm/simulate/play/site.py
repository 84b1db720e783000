"""One site of a simulated campaign: it asks its bandit about people, and answers for them."""

import math
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from quietarm.errors import (
    BudgetExhausted,
    BudgetReserved,
    HorizonReached,
    LimitReached,
    VisitsUsed,
)
from quietarm.simulate.play.log import (
    CONTROL,
    HELD,
    PEOPLE,
    REFUSED,
    REGRET,
    SPENT,
    UNFUNDED,
    RunLog,
    Scored,
)
from quietarm.simulate.respondents import ArmRespondents, Strata, Stratum
from quietarm.simulate.scenario import Scenario
from quietarm.simulate.timeline import DAY, POINTS


class Answers(NamedTuple):
    """An entry for each arm of each decision, and the day on which it is reported."""

    ids: np.ndarray
    arms: np.ndarray
    rewards: np.ndarray
    costs: np.ndarray
    due: np.ndarray
    metrics: np.ndarray  # with a column for each

    def where(self, kept: np.ndarray) -> "Answers":
        """Some of the entries."""
        return Answers(*(column[kept] for column in self))


class SimulatedSite:
    """`begin` and `finish` enclose a hundredth of the campaign, or a list, for the `log`."""

    def __init__(
        self,
        bandit: Any,
        scenario: Scenario,
        respondents: ArmRespondents | Strata,
        log: RunLog,
        place: int,
        people: int,
        seed: int,
    ) -> None:
        self._bandit, self._scenario, self._respondents = bandit, scenario, respondents
        self._population, self._log, self._place = scenario.population, log, place
        self.people, self.met = people, 0
        self._arrivals, self._luck = np.random.default_rng([seed, 7, place]).spawn(2)
        # Someone who comes back is the same row each time.
        self._own_luck = np.random.default_rng([seed, 8, place]).random(
            min(scenario.different or 0, people)
        )
        self._places = {arm: place for place, arm in enumerate(self._population.arms)}
        self._in_sets = "constraint" in scenario.arguments
        self._budget, costs = bandit.settings.budget, bandit.settings.costs
        self._dearest = costs and self._population.constraint.largest_total(costs.high)
        self._metrics, self._guarded = (
            list(bandit.settings.metrics or ()),
            bandit.settings.guardrails,
        )
        none = np.zeros((0, len(self._metrics)))
        self._waiting = Answers._make([*np.zeros((2, 0), np.int64), *np.zeros((3, 0)), none])
        self.arm_spent, self._unfunded = np.zeros(len(self._places)), 0

    def begin(self, start: float, end: float) -> None:
        """Start a stretch, in hundredths, and note what the policy would give some judged rows."""
        self._points, self._ended = slice(int(start), math.ceil(end)), slice(int(start), int(end))
        edges = np.arange(self._points.start, self._points.stop + 1).clip(start, end)
        self._shares = np.diff(edges) / (end - start)  # of its people, at each of its points
        self._point = point = int((start + end) / 2)
        self._stopped = self._bandit.progress().stopped
        self._pulls, self._counts = np.zeros(len(self._places)), np.zeros(3, int)
        if isinstance(self._respondents, ArmRespondents):
            self._now: ArmRespondents | Stratum = self._respondents
            return
        self._now = stratum = self._respondents.at(point, self._place)
        self._sample = stratum.sample(len(self._shares))
        rows = np.append(stratum.judged[self._sample], stratum.typical())
        inputs = stratum.population.inputs(rows)
        self._chances = self._bandit.probabilities(**inputs) if inputs else None

    def share_affordable(self) -> float:
        """A share of the site's people whose worst costs are well within the money left."""
        if self._stopped or not (self._budget and self._dearest and self.people):
            return math.inf
        left = max(self._budget - self.arm_spent.sum(), self._budget / 20)
        return left / (3 * self._dearest * self.people)

    def serve_until(self, spent: float) -> None:
        """Meet people, who answer at once, until so much is spent or the bandit takes no more."""
        while self.arm_spent.sum() < spent:
            most = self.people * min(self.share_affordable(), 1 / (4 * POINTS))
            served = self.serve(math.ceil(min(max(self.met / 8, 16), most)), 0.0)
            self.answer(0.0)
            if not served:
                break
        self._counts -= self._counts[2], 0, self._counts[2]  # the campaign ended before they came

    def serve(self, count: int, day: float) -> int:
        """Decide for so many people. Gives the number who were not refused."""
        if not count:
            return 0
        # Each person takes the same draws whatever the batches, so that runs are paired.
        luck, people = self._arrivals.random((count, 3)), self.met + 1 + np.arange(count)
        names = None
        if len(self._own_luck):
            names = (people - 1) % len(self._own_luck)
            luck[:, 0] = self._own_luck[names]
        if isinstance(self._now, Stratum):
            people = (luck[:, 0] * len(self._now.people)).astype(np.int64)
        if self._guarded and self._log.halted_after is None and self._bandit.progress().halted:
            self._log.halted_after = self.met
        self.met += count
        ids, sets = self._decide(people, None if names is None else names.tolist())
        sizes = (
            np.array(list(map(len, sets)), np.int64) if self._in_sets else np.ones(len(ids), int)
        )
        given = chain.from_iterable(sets) if self._in_sets else sets
        arms = np.fromiter(map(self._places.__getitem__, given), np.int64)
        own, control = np.repeat(np.arange(len(ids)), sizes), self._population.control
        others = len(ids) if control is None else len(np.unique(own[control[arms] == 0]))
        self._pulls += np.bincount(arms, minlength=len(self._pulls))
        self._counts += count, len(ids) - others, count - len(ids)
        if len(ids):
            draws = luck[own, 1] if sizes.max() == 1 else self._luck.random(len(own))
            rewards, costs = self._outcomes(people[own], arms, draws)
            self._log.drawn_reward += rewards.sum()
            timeline, waits = self._scenario.timeline, np.zeros(len(own))
            if timeline is not None:
                waits = timeline.delays[(luck[own, 2] * len(timeline.delays)).astype(np.int64)]
            metrics = self._metrics_of(people[own], arms, draws)
            answers = self._in_time(
                Answers(ids[own], arms, rewards, costs, day + waits, metrics), waits
            )
            self._waiting = Answers(*map(np.concatenate, zip(self._waiting, answers, strict=True)))
        return len(ids)

    def _decide(self, people: np.ndarray, names: Any) -> tuple[np.ndarray, list[Any]]:
        """The ids, and the arm or the set, of as many as are not refused."""
        now = self._now
        try:
            if isinstance(now, Stratum) and (inputs := now.population.inputs(now.people[people])):
                batch = self._bandit.decide_many(**inputs, people=names)
                return batch.ids, list(batch.arms)
            decisions = self._bandit.decide_many(len(people), people=names)
            return np.array([each.id for each in decisions]), [each.arms for each in decisions]
        except (BudgetExhausted, BudgetReserved, HorizonReached, LimitReached, VisitsUsed):
            return np.zeros(0, np.int64), []

    def _outcomes(self, people: np.ndarray, arms: np.ndarray, luck: np.ndarray) -> tuple[Any, Any]:
        """Rewards and costs, after any drift."""
        rewards, costs = self._now.answers(people, arms, luck)
        if self._scenario.drift is not None:
            sources, kept = (table[self._point] for table in self._scenario.drift)
            if (sources[arms] != arms).any():
                rewards, _ = self._now.answers(people, sources[arms], luck)
            if (kept < 1).any():
                rewards = rewards * (self._luck.random(len(arms)) < kept[arms])
        rates = self._population.rates
        return rewards, costs if rates is None else rewards * rates[arms]

    def _metrics_of(self, people: np.ndarray, arms: np.ndarray, luck: np.ndarray) -> np.ndarray:
        """Those of the rows that gave the rewards. They do not drift."""
        if isinstance(now := self._now, Stratum) and now.population.metrics is not None:
            return now.population.metrics[now.donors(people, arms, luck)]
        return np.zeros((len(arms), 0))

    def _in_time(self, answers: Answers, waits: np.ndarray) -> Answers:
        """With a deadline, those who do nothing send no answer, and a late one is lost."""
        settings = self._bandit.settings
        if settings.deadline is None:
            return answers
        acted = answers.rewards != settings.default_reward
        acted |= answers.costs != settings.default_cost
        acted |= answers.metrics.any(axis=1)
        acted = np.isin(answers.ids, answers.ids[acted])
        late = waits * DAY > (settings.window or settings.deadline)
        self._log.late += len(np.unique(answers.ids[acted & late]))
        return answers.where(acted & ~late)

    def answer(self, until: float) -> None:
        """Report the answers that fall due by this day."""
        if not (due := self._waiting.due <= until).any():
            return
        (ids, arms, rewards, costs, _, metrics), self._waiting = map(
            self._waiting.where, (due, ~due)
        )
        self.arm_spent += np.bincount(arms, costs, len(self.arm_spent))
        population, values = self._population, {"rewards": rewards}
        if self._dearest is not None and population.rates is None:
            values["costs"] = costs
        if self._in_sets and (self._scenario.contextual or population.constraint.max_size > 1):
            names = [population.arms[arm] for arm in arms.tolist()]
            ids, sizes = np.unique(ids, return_counts=True)
            metrics = np.add.reduceat(metrics, sizes.cumsum() - sizes)
            values = {key: _by_arm(names, own, sizes) for key, own in values.items()}
        more = dict(zip(self._metrics, metrics.T, strict=True)) or None
        self._bandit.feedback_many(ids, **values, metrics=more)

    def finish(self) -> None:
        """Write the stretch to the log."""
        (people, _, refused), spent = self._counts.tolist(), self.arm_spent.sum()
        course, points, shares = self._log.course, self._points, self._shares
        course[[PEOPLE, CONTROL, REFUSED], points] += np.outer(self._counts, shares)
        course[SPENT, self._ended] += spent
        self._log.pulls[points] += np.outer(shares, self._pulls)
        if self._budget is not None and self._scenario.timeline is not None:
            view = self._bandit.operator_view()
            unfunded, self._unfunded = view.choked - self._unfunded, view.choked
            # The bandit does not count refusals.
            unfunded += refused * (2 * view.reserved > self._budget - spent)
            course[HELD, self._ended] += view.reserved
            course[UNFUNDED, points] += unfunded * shares
        if people and isinstance(self._now, Stratum):
            self._score(self._now, people)

    def _score(self, stratum: Stratum, people: int) -> None:
        """Let the sample of judged rows stand for the stretch's people.

        The pulls say how often each arm was given, after any holdout, cap or lack of money. The
        policy's chances say how much more a judged row gets it than the people who came.
        """
        log, point, chances = self._log, self._point, self._chances
        rows, weight = stratum.judged[self._sample], people / len(self._sample)
        scenario, rates, control = self._scenario, self._population.rates, self._population.control
        scores = rewards = scenario.drifted(stratum.scores[self._sample], point)
        if scenario.value:
            costs = stratum.costs[self._sample] if rates is None else rewards * rates
            scores = scenario.score(rewards, costs)
        given = shares = self._pulls / people
        if chances is not None:
            chances, usual = chances[: len(rows)], chances[len(rows) :].mean(axis=0)
            paid = 1 - (0 * shares if control is None else control)
            served = min(shares @ paid / max(usual @ paid, 1e-9), 2)
            given = shares + served * (chances - usual)
            if log.second_half is not None and 2 * point >= POINTS:
                log.second_half[rows] += weight * chances
        if scenario.sign < 0:
            given = given + scenario.for_everyone(shares, 1) - shares
        earned = weight * (given * scores).sum(axis=1)
        each = np.full(len(rows), weight)
        raw = weight * (given * rewards).sum(axis=1)
        log.scored.append(Scored(self._points, rows, each, earned, scores, raw))
        regret = weight * scores.max(axis=1).sum() - earned.sum()
        log.course[REGRET, self._points] += regret * self._shares
        assert log.site_rewards is not None
        log.site_rewards[self._place] += earned.sum()
        if scenario.value:
            without = scenario.for_everyone(0 * shares if control is None else control, 1)
            log.site_rewards[self._place] -= weight * (scores @ without).sum()


def _by_arm(names: list[Any], values: np.ndarray, sizes: np.ndarray) -> Any:
    pairs = zip(names, values.tolist(), strict=True)
    return [dict(islice(pairs, size)) for size in sizes.tolist()]
