# @package _global_
default_budget: {episodes: 1_000_000, seconds: 60}
algo:
  name: cmaes
  _target_: evomarl.evolution.cmaes.CMASettings
  popsize: null  # 4 + 3 ln d, or 100 for a team that samples
  sigma: null  # 1, or 0.5 for a team that samples; with init, one that stays near that team
  covariance: auto  # or full, separable
  patience: 200  # flat generations before a restart, on a deterministic game
