format: 1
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
  shared: false
  bias: false
encoder:
  name: none
  _target_: evomarl.learning.encoding.Identity
noise:
  name: auto
  _target_: evomarl.evolution.noise.auto.Auto
default_budget:
  episodes: 3000000
  seconds: 60
algo:
  name: de
  _target_: evomarl.evolution.DESettings
  popsize: 6
  F: 0.5
  CR: 0.1
  bounds: 7
  base: rand
  reference: none
  pbest: null
  differences: 1
  weighted_F: false
  dither: 0.9
  archive: none
  archive_rate: 2
  crossover: binomial
  eigenvector: false
  correction: saturate
  adapt_F: none
  adapt_CR: none
  memory_size: 6
  jso_caps: false
  final_popsize: null
  horizon: null
  sampler: uniform
  oversampling: 0
  opposite_start: false
  opposite_rate: 0
  patience: 1000
  min_diversity: 0
  on_stall: restart
