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
  episodes: 200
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
  name: bernstein
  _target_: evomarl.evolution.noise.races.Race
  bound: bernstein
  delta: 0.05
  max_episodes: 50
  share: none
default_budget:
  episodes: 1000000
  seconds: 60
algo:
  name: cmaes
  _target_: evomarl.evolution.cmaes.CMASettings
  popsize: null
  sigma: null
  covariance: auto
  patience: 200
