"""The routes of a contextual bandit."""

from typing import TYPE_CHECKING, Any

from fastapi import FastAPI, Response

from quietarm.service import messages
from quietarm.service.base import KeyHeader, Service, one_key, reply

if TYPE_CHECKING:
    from quietarm.live.contextual.bandit import ContextualBandit


def add_routes(app: FastAPI, service: Service) -> None:
    """Add the routes that decide, take feedback and add arms."""
    bandit: ContextualBandit = service.bandit

    @app.post("/decide", response_model=messages.ArmDecision)
    async def decide(body: messages.AskWithFeatures, header: KeyHeader = None) -> Response:
        """Choose an arm for a context, or one of the actions."""
        arguments: dict[str, Any] = vars(body) | {"key": one_key(body.key, header)}
        decision = await service.decide(lambda: bandit.decide(**arguments))
        return reply(messages.ArmDecision(**decision._asdict()))

    @app.post("/decide/batch", response_model=messages.ArmDecisions)
    async def decide_many(body: messages.AskManyWithFeatures, header: KeyHeader = None) -> Response:
        """A decision for each context, or for each list of actions."""
        service.check_batch(len(body.contexts or body.actions or ()))
        arguments: dict[str, Any] = vars(body) | {"key": one_key(body.key, header)}
        columns = await service.decide(lambda: bandit.decide_many(**arguments))
        decisions = [
            messages.ArmDecision(id=id, arm=arm, probability=probability)
            for id, arm, probability in zip(*(each.tolist() for each in columns), strict=True)
        ]
        return reply(messages.ArmDecisions(decisions=decisions))

    @app.post("/feedback", status_code=204)
    async def feedback(body: messages.RewardFeedback) -> Response:
        """Report a decision's reward. A repeat does nothing."""
        return await service.acknowledge(lambda: bandit.feedback(body.id, reward=body.reward))

    @app.post("/feedback/batch", status_code=204)
    async def feedback_many(body: messages.RewardFeedbackBatch) -> Response:
        """Feedback for several decisions, taken all together or not at all."""
        service.check_batch(len(items := body.feedback))
        ids, rewards = [item.id for item in items], [item.reward for item in items]
        return await service.acknowledge(lambda: bandit.feedback_many(ids, rewards))

    @app.post("/operator/add-arms", status_code=204)
    async def add_arms(body: messages.NewArmNames, header: KeyHeader = None) -> Response:
        """Add arms, which start knowing nothing."""
        return await service.change_once(body, header, lambda: bandit.add_arms(body.arms))
