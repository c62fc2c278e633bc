name: hoeffding
_target_: evomarl.evolution.noise.races.Race
bound: hoeffding
delta: 0.05
max_episodes: 50
share: none
