# @package _global_
# Table 1 of the thesis, as modDE runs it. Every setting is pinned.
assist: false
default_budget: {episodes: 5000d}
algo:
  name: modde
  _target_: evomarl.evolution.DESettings
  popsize: 5d
  F: 0.7
  CR: 0.9
  bounds: 7
  base: rand
  reference: rand
  pbest: null
  differences: 1
  weighted_F: false
  dither: 0
  archive: modde
  archive_rate: 2
  crossover: binomial
  eigenvector: false
  correction: saturate
  adapt_F: none
  adapt_CR: none
  memory_size: 6
  jso_caps: false
  final_popsize: 5
  horizon: null
  sampler: uniform
  oversampling: 0
  opposite_start: false
  opposite_rate: 0
  patience: null
  min_diversity: 0
  on_stall: stop
