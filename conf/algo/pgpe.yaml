# @package _global_
default_budget: {episodes: 1_000_000, seconds: 60}
algo:
  name: pgpe
  _target_: evomarl.evolution.gaussian.GaussianSettings
  method: pgpe
  popsize: 100
  sigma: 1
  center_learning_rate: 0.5
  stdev_learning_rate: 0.1
