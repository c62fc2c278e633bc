# @package _global_
default_budget: {episodes: 100_000_000, seconds: 60}
algo:
  name: qd
  _target_: evomarl.evolution.qd.QDSettings
  popsize: null  # 8,192 episodes' worth, or less on a Python environment or a large network
  litter: 32
  cells: 32768
  bounds: 7
  most_redrawn: 40
  de_share: 0.1
  F: 0.7
  CR: 0.1
  focus: 2
  greed: 3
  descriptor: null  # a function from Outcomes to behaviours; null is the final state
  resolution: 0.1
  episodes: 10
