# @package _global_
# QMIX, with the settings of vdn.
defaults: [vdn, _self_]
algo:
  name: qmix
  mixer: monotonic
