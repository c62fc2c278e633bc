# @package _global_
defaults: [pgpe, _self_]
algo:
  name: snes
  method: snes
  center_learning_rate: 1
  stdev_learning_rate: 1  # a multiple of SNES's own default
