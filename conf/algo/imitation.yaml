# @package _global_
default_budget: {episodes: 200}  # one after each round
algo:
  name: imitation
  _target_: evomarl.learning.imitation.ImitationSettings
  only: null  # the one agent that moves in the plan; null is all
  learning_rate: 0.05
  updates_per_round: 50
