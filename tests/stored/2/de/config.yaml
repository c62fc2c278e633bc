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
  episodes: 240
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
