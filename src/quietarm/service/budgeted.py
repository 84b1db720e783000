"""The routes of a budgeted bandit."""

from typing import TYPE_CHECKING, Any

from fastapi import FastAPI, Response

from quietarm.service import messages
from quietarm.service.base import KeyHeader, Service, one_key, reply
from quietarm.spec.common import ConstraintSection
from quietarm.spec.load import validated
from quietarm.spec.service import ranges_by_arm

if TYPE_CHECKING:
    from quietarm.constraints import Constraint
    from quietarm.live.budgeted.bandit import BudgetedBandit


class _Arms:
    """The keys of a JSON object are text, so this finds the arm 7 behind "7"."""

    def __init__(self, bandit: "BudgetedBandit") -> None:
        self._bandit = bandit
        self._constraint: Constraint | None = None
        self._by_text: dict[str, Any] = {}

    def named(self, tables: list[Any]) -> list[Any]:
        # Another replica may have added arms.
        if (constraint := self._bandit.constraint) is not self._constraint:
            self._constraint = constraint
            self._by_text = {str(arm): arm for arm in constraint.arms if not isinstance(arm, str)}
        if not (by_text := self._by_text):
            return tables
        return [{by_text.get(arm, arm): value for arm, value in each.items()} for each in tables]


def add_routes(app: FastAPI, service: Service) -> None:
    """Add the routes that decide, take feedback and change the campaign."""
    bandit: BudgetedBandit = service.bandit
    arms = _Arms(bandit)

    @app.post("/decide", response_model=messages.ArmsDecision)
    async def decide(body: messages.Ask | None = None, header: KeyHeader = None) -> Response:
        """Choose arms for one person, and reserve the most that they can cost."""
        asked = body or messages.Ask()
        key = one_key(asked.key, header)
        id, chosen = await service.decide(lambda: bandit.decide(key=key, person=asked.person))
        return reply(messages.ArmsDecision(id=id, arms=chosen))

    @app.post("/decide/batch", response_model=messages.ArmsDecisions)
    async def decide_many(body: messages.AskMany, header: KeyHeader = None) -> Response:
        """Up to `count` decisions: fewer if the money or the horizon runs out midway."""
        service.check_batch(body.count)
        key = one_key(body.key, header)
        made = await service.decide(
            lambda: bandit.decide_many(body.count, key=key, people=body.people)
        )
        decisions = [{"id": id, "arms": chosen} for id, chosen in made]
        return reply(messages.ArmsDecisions.model_validate({"decisions": decisions}))

    @app.post("/feedback", status_code=204)
    async def feedback(body: messages.ArmsFeedback) -> Response:
        """Report what each arm of a decision earned and cost. A repeat does nothing."""

        def take() -> None:
            rewards, costs = arms.named([body.rewards, body.costs])
            bandit.feedback(body.id, rewards=rewards, costs=costs)

        return await service.acknowledge(take)

    @app.post("/feedback/batch", status_code=204)
    async def feedback_many(body: messages.ArmsFeedbackBatch) -> Response:
        """Feedback for several decisions, taken all together or not at all."""
        service.check_batch(len(items := body.feedback))
        return await service.acknowledge(
            lambda: bandit.feedback_many(
                [item.id for item in items],
                rewards=arms.named([item.rewards for item in items]),
                costs=arms.named([item.costs for item in items]),
            )
        )

    @app.post("/operator/add-arms", status_code=204)
    async def add_arms(body: messages.NewArms, header: KeyHeader = None) -> Response:
        """Move to a constraint that holds every present arm and some new ones."""
        constraint = validated(body.constraint, ConstraintSection, source="constraint").build()
        ranges = ranges_by_arm(constraint.arms, body.reward_range, body.cost_range)
        return await service.change_once(
            body, header, lambda: bandit.add_arms(constraint, **ranges)
        )

    @app.post("/operator/top-up", status_code=204)
    async def top_up(body: messages.TopUp, header: KeyHeader = None) -> Response:
        """Add money. Give a key, or a retry adds it twice."""
        return await service.change_once(body, header, lambda: bandit.top_up(body.amount))
