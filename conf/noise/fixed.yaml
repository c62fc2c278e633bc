name: fixed
_target_: evomarl.evolution.noise.fixed.Fixed
episodes: 10
share: all  # who plays the same episodes: all, rivals or none
