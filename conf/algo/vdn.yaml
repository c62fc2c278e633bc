# @package _global_
# VDN, tuned for time to a good team.
defaults:
  - override /policy: q_mlp
  - _self_
default_budget: {seconds: 60}
algo:
  name: vdn
  _target_: evomarl.learning.q_learning.QSettings
  mixer: sum
  episodes_per_round: 8
  updates_per_round: 8
  batch: 64
  chunk: 4
  buffer: 100_000
  warm_up: 2000
  learning_rate: 0.002
  max_gradient_norm: 10
  loss: huber
  discount: 0.99
  trace: 0.5
  double: true
  truncation: bootstrap
  target_every: 3
  epsilon_start: 1.0
  epsilon_end: 0.1
  epsilon_share: 0.1
  horizon: null
  validate_every: 2
