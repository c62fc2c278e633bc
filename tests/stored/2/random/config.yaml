format: 2
assist: false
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
  episodes: 1000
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
  name: auto
  _target_: evomarl.learning.encoding.Auto
noise:
  name: auto
  _target_: evomarl.evolution.noise.auto.Auto
default_budget:
  episodes: 5000d
algo:
  name: random
  _target_: evomarl.evolution.random_search.RandomSettings
  popsize: 6
  bounds: 7
