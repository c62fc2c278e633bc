# @package _global_
# L-SHADE (Tanabe and Fukunaga 2014): where it differs from the pinned modde preset.
defaults: [modde, _self_]
assist: true
algo:
  name: lshade
  popsize: 18d
  F: 0.5
  CR: 0.5
  base: target
  reference: pbest
  pbest: 0.11
  archive: jade
  archive_rate: 2.6
  correction: midpoint
  adapt_F: shade
  adapt_CR: lshade
  final_popsize: 4
