# @package _global_
# The thesis's random search.
assist: false
default_budget: {episodes: 5000d}
algo:
  name: random
  _target_: evomarl.evolution.random_search.RandomSettings
  popsize: 500
  bounds: 7
