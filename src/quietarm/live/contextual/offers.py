"""A contextual campaign's money: its price, what its decisions hold, and its lists."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from quietarm.algorithms.logistic.policy.fitting import FIRST_RATE
from quietarm.algorithms.logistic.policy.pricing import PricedPeople, own_doubts
from quietarm.design.shares import spend_exposure
from quietarm.live.contextual import kernels
from quietarm.live.tickets import DecisionRequest
from quietarm.money import blocks, lists
from quietarm.money.blocks import BASE, CEILING, FLOOR, OFFSET, SLOPE, HoldBlocks, HoldForecast
from quietarm.money.budget import Budget
from quietarm.money.funds import RATIONED
from quietarm.money.lists import ListTerms
from quietarm.money.pacer import Pacer
from quietarm.money.total_spend import CostPlan, TotalSpend
from quietarm.policies.contextual.votes import VOTERS
from quietarm.privacy.totals import GRID, Total, total_mechanism
from quietarm.settings.limits import guesses_for

if TYPE_CHECKING:
    from quietarm.live.contextual.chooser import ContextualChooser

# How far real people's holds may be from those of made-up people, after a release and before.
_OFF_FORECAST, _OFF_FIRST_FORECAST = 0.3, 0.5
_CELLS = 2**17  # people times arms that are priced at a time


class Offers:
    """It reads releases only, but for `_search`, whose result is hidden by noise."""

    def __init__(self, chooser: "ContextualChooser", pacer: Pacer) -> None:
        settings, terms, costs = chooser.settings, chooser.terms, chooser.costs
        assert terms is not None
        assert costs is not None
        self._chooser, self._costs, self._worst = chooser, costs, terms.worst_cost or 1.0
        self._expected = settings.expects_costs
        self._guesses = guesses_for(settings.expected_cost, costs)
        self._list_price: float | None = None
        privacy, exposure, mechanism = settings.privacy, spend_exposure(settings, terms), None
        if privacy and chooser.shares.spend:
            epsilon = privacy.epsilon * chooser.shares.spend
            mechanism = total_mechanism("the spend", epsilon, exposure)
        self._visits = privacy.visits if privacy else 1
        first = self._forecast(None, np.ones(len(costs.high), bool), 0.0)[0]
        self.spend = TotalSpend(
            terms,
            pacer,
            Total(mechanism, spread=not settings.per_person),
            HoldBlocks(
                first,
                privacy.epsilon * chooser.shares.lists if privacy else math.inf,
                1 / math.ceil(exposure),
            ),
            guess=settings.largest(self._guesses),
            flat=settings.hold == "flat",
            in_order=settings.deadline is not None,
        )

    def _informed(self, people: PricedPeople | None) -> bool:
        return people is not None and people.fitted.informed

    def _rates(self, people: PricedPeople | None) -> np.ndarray:
        """What each arm holds: its largest cost, the user's guess, or a cautious prediction."""
        costs, layout = self._costs, self._chooser.inputs.layout
        rates = np.zeros((len(costs.high), layout.width - OFFSET))
        rates[:, FLOOR], rates[:, CEILING] = (
            self._guesses if self._expected else costs.high,
            costs.high,
        )
        if people and self._expected and (self._informed(people) or layout.predictions):
            rates[:, [OFFSET, *layout.columns]] = people.fitted.weights[-1]
            rates[:, BASE], rates[:, SLOPE] = costs.low, costs.high - costs.low
        if people and self._expected and self._informed(people):
            # The guess stands until an arm's own evidence shows that it costs less.
            usual = people.costs.mean(axis=0)
            doubts = rates[:, SLOPE] * own_doubts(people.fitted, -1, people.outcomes.mean(axis=0))
            rates[:, BASE] += np.minimum(2 * doubts, np.maximum(self._guesses - usual, usual / 6))
            rates[:, FLOOR] = costs.low
        return rates

    def _forecast(
        self, people: PricedPeople | None, available: np.ndarray, price: float
    ) -> tuple[HoldForecast, np.ndarray]:
        """What people will hold at a price, and what each arm would hold for each made-up one."""
        rates, settings = self._rates(people), self._chooser.settings
        holds = blocks.holds_at(rates, people.outcomes if people else np.zeros((1, len(rates))))
        usual = holds.mean(axis=0)
        mean = dearest = settings.largest(usual * available)
        if people:
            mean = people.spend(holds, price, available, settings.constraint)
        deviation = np.sqrt(np.square(holds - usual).mean(axis=0))
        most = np.minimum(usual + 3 * deviation, holds.max(axis=0))
        unit = min(settings.largest(most), self._worst) or self._worst
        doubt = _OFF_FORECAST if self._informed(people) else _OFF_FIRST_FORECAST
        return HoldForecast(rates, mean, dearest, unit, doubt), holds

    def pace(
        self, budget: Budget, available: np.ndarray, target: float
    ) -> tuple[PricedPeople | None, float]:
        """Price money for a target a person, unless a list has a price, and tell the budget."""
        chooser, spend = self._chooser, self.spend
        learner, site = chooser.learner, chooser.site
        target *= self._boost() / spend.blocks.correction
        people, price = learner.pace(site, target, spend.report(), available)
        if people and self._list_price is not None:
            price = learner.pricer.set_price(site, people, self._list_price)
        (forecast, holds), fitted, share = (
            self._forecast(people, available, price),
            math.nan,
            math.nan,
        )
        if people and self._informed(people):
            fitted = people.spend(people.costs, price, available, chooser.constraint)
            share = (
                fitted / forecast.mean if forecast.mean else people.costs.sum() / (holds.sum() or 1)
            )
        ratio = learner.pricer.ratio(site) if people else 1.0
        plan = CostPlan(fitted, ratio, 1.0 if budget.terms.known_costs else share, forecast)
        spend.plan(budget, plan, learner.noise)
        return people, price

    def _boost(self) -> float:
        """Until a release, the policy takes offers to be taken up at a fixed rate. Where the user's
        guess makes them cheaper than that, it may plan to spend that much more."""
        learner: Any = self._chooser.learner
        if not learner.pricer or learner.fit_of(self._chooser.site).informed:
            return 1.0
        return max(FIRST_RATE * self._worst / (self.spend.guess or math.inf), 1.0)

    def terms(self, budget: Budget, people: int, decisions: int) -> ListTerms | None:
        """The terms of a list, or None if it can be served as single decisions are."""
        settings, spend, part = self._chooser.settings, self.spend, 1 / self._visits
        if spend.flat or not budget.terms.capped or people < lists.LEAST_LIST:
            return None
        if settings.per_person:
            part = lists.part_of_epsilon(budget, people, self._visits) or spend.blocks.usual_part
        # Without a control, those for whom there is no money get no decision, and may be asked
        # about again. So nothing of theirs may be read.
        part *= settings.control is not None
        return lists.terms_for(
            budget, spend, people, decisions, part, priced=bool(self._chooser.learner.pricer)
        )

    def begin_list(
        self,
        budget: Budget,
        available: np.ndarray,
        terms: ListTerms,
        request: DecisionRequest,
        mask: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        """Set a list's price. Only its `rows` may be read."""
        spend, constraint, target = self.spend, self._chooser.constraint, terms.money / terms.people
        spend.begin_block(budget, self._chooser.learner.noise, terms.part / (1 + terms.searched))
        people, paced = self.pace(budget, available, target)
        if people is None:
            return
        holds = blocks.holds_at(self._rates(people), people.outcomes)
        room = terms.room / terms.people
        fitting = people.prices_around(
            holds, room / spend.blocks.correction, available, constraint
        )[1]
        # A list that has no room at all waits or stops, as single decisions do.
        rationed = terms.room > spend.blocks.unit and fitting > paced
        held = (
            not budget.pacer.people
            and paced > self._chooser.learner.setup.least_price
            and not budget.terms.known_costs
        )
        budget.counts[RATIONED] += terms.people * (rationed or held)
        if terms.searched and len(rows):
            self._list_price = self._search(people, terms, request, mask, rows)
        elif rationed:
            self._list_price = fitting
        else:
            return
        self.pace(budget, available, target)

    def end_list(self, budget: Budget) -> None:
        """Go back to single decisions. The campaign must then be planned afresh."""
        self._list_price = None
        self.spend.begin_block(budget, self._chooser.learner.noise)

    def _search(
        self,
        made_up: PricedPeople,
        terms: ListTerms,
        request: DecisionRequest,
        mask: np.ndarray,
        rows: np.ndarray,
    ) -> float:
        """About the least price at which a list's own people fit its money and its room."""
        chooser, spend = self._chooser, self.spend
        curves = np.zeros((2, len(made_up.list_prices)), np.int64)
        layout, rates, steps = chooser.inputs.layout, self._rates(made_up), GRID / spend.blocks.unit
        predicted = self._informed(made_up) or layout.predictions
        size = VOTERS * max(_CELLS // (VOTERS * len(rates)), 1)
        for part in np.split(rows, range(size, len(rows), size)):
            padded = np.resize(part, -(-len(part) // VOTERS) * VOTERS)
            scaled = np.zeros((len(padded), len(rates) if layout.predictions else 1, layout.width))
            kernels.scale_people(
                chooser.arrays().rules, request.features, request.predicted, padded, scaled
            )
            own = np.insert(scaled[..., layout.columns], 0, 1, axis=2).swapaxes(0, 1)
            people = PricedPeople(made_up.fitted, made_up.voters, own)
            holds = blocks.holds_at(rates, people.outcomes)
            costs = people.costs if predicted or not self._expected else holds
            tables, allowed = (
                np.array([costs, holds])[:, : len(part)] * steps,
                mask[part % len(mask)],
            )
            curves += people.curves(tables, allowed, GRID, chooser.constraint)
        money = terms.money / chooser.learner.pricer.ratio(chooser.site)
        money *= 1.0 if predicted or self._expected else self._boost()
        limits = np.array([money, terms.room]) * steps * len(rows) / terms.people
        epsilon = spend.blocks.epsilon * terms.part / 2
        return made_up.list_prices.item(
            lists.least_price(curves, limits, epsilon, chooser.learner.noise)
        )
