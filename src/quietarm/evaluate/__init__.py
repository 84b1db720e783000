"""Estimating what a policy would earn, from the logged decisions of another."""

from quietarm.evaluate.intervals import Estimate
from quietarm.evaluate.result import Evaluation
from quietarm.evaluate.run import evaluate

__all__ = ["Estimate", "Evaluation", "evaluate"]
