defaults:
  - _self_
  - env: switch2
  - policy: linear
  - encoder: auto
  - noise: auto
  - algo: de
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# On a random game, each auto here, in the policy and in the encoder turns on what helps learning.
assist: true  # false turns them all off
acting: auto  # or greedy, sample
leniency: auto  # the share of the run over which penalties are phased in; 0 is none

seed: 0
device: auto  # the faster for this job; or cpu, cuda, cuda:N
engine: auto  # batched plays even a built-in policy through torch
precision: auto  # of the networks in training: float32 on a card, and float64 on a CPU
threads: null  # null is the cores that other processes leave free
workers: 0  # Ray actors that play the episodes
ray:
  address: null  # of a cluster to join; null starts a private, local Ray

# The first limit reached ends the run. With none of the first three, the algorithm's
# default_budget applies.
budget:
  episodes: null
  env_steps: null
  seconds: null
  target: null

# Fresh episodes that score the team on a random game. Null is 200 and 2000, or 10 and 100 on a
# Python environment, where a time limit may lower them.
evaluation:
  curve_episodes: null
  final_episodes: null

checkpoint_seconds: 30
init: null  # a run folder whose team to start from
trust: false  # let that folder name a class to import

hydra:
  output_subdir: null
  job:
    name: evomarl
    chdir: false
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}-${algo.name}-${env.name}-${unique:}
  sweep:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}-sweep-${unique:}
    subdir: ${hydra.job.num}
  callbacks:
    plan:
      _target_: evomarl.cli.planning.PlanSweep
  help:
    template: |
      Evolve, or train, a team of agents.

        evomarl compare env=A,B               which algorithm is better on these games?
        evomarl tune env=A algo=B             search an algorithm's settings
        evomarl [SETTING=VALUE ...]           one run
        evomarl -m algo.F=0.5,0.7 seed=0,1    a sweep
        evomarl resume|evaluate|replay|export|report DIR   (each has its own --help)
        evomarl solve ENV

      Groups, chosen as in algo=de:

      $APP_CONFIG_GROUPS
      Settings, changed as in algo.F=0.5:

      $CONFIG
