"""What a stage is, and the runner that does its work."""

from compose.job.job import Job
from compose.job.stage import Stage
from compose.job.work import Chunk, Cost, JobWork, Outcome, Work

__all__ = ["Chunk", "Cost", "Job", "JobWork", "Outcome", "Stage", "Work"]
