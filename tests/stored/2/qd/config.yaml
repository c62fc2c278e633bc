format: 2
assist: true
acting: auto
leniency: auto
seed: 0
device: cpu
engine: auto
threads: null
workers: 0
ray:
  address: null
budget:
  episodes: 400
  env_steps: null
  seconds: null
  target: null
evaluation:
  curve_episodes: 4
  final_episodes: 20
checkpoint_seconds: 30
init: null
trust: false
env:
  name: mountain_car
  _target_: evomarl.envs.mountain_car.mountain_car
  observation_variance: 0
  max_steps: 500
policy:
  name: linear
  _target_: evomarl.policies.Network
  shared: auto
  numbered: true
  bias: auto
encoder:
  name: normalise
  _target_: evomarl.learning.encoding.Normalise
  episodes: 7
noise:
  name: auto
  _target_: evomarl.evolution.noise.auto.Auto
default_budget:
  episodes: 100000000
  seconds: 60
algo:
  name: qd
  _target_: evomarl.evolution.qd.QDSettings
  popsize: 16
  litter: 32
  cells: 16
  bounds: 7
  most_redrawn: 40
  de_share: 0.1
  F: 0.7
  CR: 0.1
  focus: 2
  greed: 3
  descriptor: null
  resolution: 0.1
  episodes: 2
