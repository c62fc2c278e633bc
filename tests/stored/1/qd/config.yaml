format: 1
seed: 0
device: cpu
engine: auto
threads: null
workers: 0
ray:
  address: null
budget:
  episodes: 160
  env_steps: null
  seconds: null
  target: null
evaluation:
  curve_episodes: null
  final_episodes: null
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
  shared: false
  bias: false
encoder:
  name: none
  _target_: evomarl.learning.encoding.Identity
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
  litter: 4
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
  episodes: 10
