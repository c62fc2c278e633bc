# @package _global_
default_budget: {episodes: 1_000_000, seconds: 60}
algo:
  name: pgpe
  _target_: evomarl.evolution.gaussian.GaussianSettings
  method: pgpe
  popsize: 100
  sigma: null  # 1, or 0.5 for a team that samples; with init, one that stays near that team
  center_learning_rate: 0.5
  stdev_learning_rate: 0.1
