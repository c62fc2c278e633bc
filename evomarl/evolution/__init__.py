"""Evolution on EvoTorch: the multi-agent Problem, the searchers, and selection under noise."""

import os

# EvoTorch reads this on import, and otherwise announces every object that it makes.
os.environ.setdefault("EVOTORCH_VERBOSE_LEVEL", "0")

from evomarl.evolution.de import DESettings, DifferentialEvolution
from evomarl.evolution.problem import TeamProblem

__all__ = ["DESettings", "DifferentialEvolution", "TeamProblem"]
