format: 1
seed: 0
device: cpu
engine: auto
threads: null
workers: 0
ray:
  address: null
budget:
  episodes: 240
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
  episodes: 5000d
algo:
  name: lshade
  _target_: evomarl.evolution.DESettings
  popsize: 12
  F: 0.5
  CR: 0.5
  bounds: 7
  base: target
  reference: pbest
  pbest: 0.11
  differences: 1
  weighted_F: false
  dither: 0
  archive: jade
  archive_rate: 2.6
  crossover: binomial
  eigenvector: false
  correction: midpoint
  adapt_F: shade
  adapt_CR: lshade
  memory_size: 6
  jso_caps: false
  final_popsize: 4
  horizon: null
  sampler: uniform
  oversampling: 0
  opposite_start: false
  opposite_rate: 0
  patience: null
  min_diversity: 0
  on_stall: stop
