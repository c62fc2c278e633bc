name: bernstein
_target_: evomarl.evolution.noise.races.Race
bound: bernstein
delta: 0.05
max_episodes: 50
share: none
