# @package _global_
# Independent Q-learning, with the settings of vdn.
defaults: [vdn, _self_]
algo:
  name: iql
  mixer: independent
