name: uh
_target_: evomarl.evolution.noise.uncertainty.Uncertainty
theta: 0.2  # the share of chance rank changes that is tolerated
again: 0.1  # the share of candidates scored twice
max_episodes: 50
share: none
