"""Evolution on EvoTorch: the multi-agent Problem, the searchers, and selection under noise."""

from evomarl.evolution.de import DESettings, DifferentialEvolution
from evomarl.evolution.problem import TeamProblem

__all__ = ["DESettings", "DifferentialEvolution", "TeamProblem"]
