format: 1
seed: 0
device: cpu
engine: auto
threads: null
workers: 0
ray:
  address: null
budget:
  episodes: 30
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
  name: ma_gym
  _target_: evomarl.envs.adapters.hosted
  library: ma_gym
  id: Switch2-v0
  kwargs: {}
  max_steps: 60
  deterministic: true
  return_range: null
  idle_action: null
policy:
  name: linear
  _target_: evomarl.policies.Network
  shared: false
  bias: false
encoder:
  name: none
  _target_: evomarl.learning.encoding.Identity
noise:
  name: auto
  _target_: evomarl.evolution.noise.auto.Auto
default_budget:
  episodes: 1000000
  seconds: 60
algo:
  name: cmaes
  _target_: evomarl.evolution.cmaes.CMASettings
  popsize: null
  sigma: 1
  covariance: auto
  patience: 200
