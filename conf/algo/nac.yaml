# @package _global_
default_budget: {episodes: 100_000, seconds: 60}
algo:
  name: nac
  _target_: evomarl.learning.nac.NACSettings
  episodes: 50  # per update, or twice the regression's unknowns if that is more
  sigma: 1
  divergence: 5
