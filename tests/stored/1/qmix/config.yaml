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
  seconds: 60
algo:
  name: qmix
  _target_: evomarl.learning.q_learning.QSettings
  mixer: monotonic
  episodes_per_round: 8
  updates_per_round: 1
  batch: 64
  chunk: 4
  buffer: 100
  warm_up: 10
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
  validation_episodes: 8
