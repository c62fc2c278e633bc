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
  episodes: 80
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
  name: switch2
  _target_: evomarl.envs.switch.switch
  n_agents: 2
  full_observable: true
  clock: false
  step_cost: -0.1
  max_steps: 50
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
  episodes: 1000000
  seconds: 60
algo:
  name: pgpe
  _target_: evomarl.evolution.gaussian.GaussianSettings
  method: pgpe
  popsize: 8
  sigma: null
  center_learning_rate: 0.5
  stdev_learning_rate: 0.1
