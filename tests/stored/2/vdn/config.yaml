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
  episodes: 100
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
  name: predator_prey5x5
  _target_: evomarl.envs.predator_prey.predator_prey
  grid_shape:
  - 5
  - 5
  n_agents: 2
  n_preys: 1
  prey_move_probs:
  - 0.175
  - 0.175
  - 0.175
  - 0.175
  - 0.3
  penalty: -0.5
  prey_capture_reward: 5
  step_cost: -0.01
  full_observable: false
  max_steps: 100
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
  seconds: 60
algo:
  name: vdn
  _target_: evomarl.learning.q_learning.QSettings
  mixer: sum
  episodes_per_round: 8
  updates_per_round: 8
  batch: 64
  chunk: 4
  buffer: 100
  warm_up: 50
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
