"""Simulating, planning and serving the campaign that a spec describes."""

from quietarm.study.result import Result
from quietarm.study.study import Study

__all__ = ["Result", "Study"]
