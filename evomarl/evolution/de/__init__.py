"""Differential evolution, with the modules of modDE."""

from evomarl.evolution.de.searcher import DESettings, DifferentialEvolution

__all__ = ["DESettings", "DifferentialEvolution"]
