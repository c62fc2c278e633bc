# How near the exact optima the defaults get. A run has both cores, and stops at its target.
# About 15 minutes.
common: threads=null
grids:
  switch2:
    sweep: algo=de env=switch2 budget.seconds=15 budget.target=8.3 seed=range(10)
    threshold: 8.3
    real_episodes: 2
  checkers:
    sweep: algo=qd env=checkers budget.seconds=60 budget.target=86.26 seed=range(10)
    threshold: 86.26
    real_episodes: 2
  type_b:
    sweep: >
      algo=qd env=compressed_checkers policy=mlp budget.seconds=60 budget.target=83.4 seed=range(10)
    threshold: 83.4
    real_episodes: 2
  switch4:  # With an agent left out, a team earns under 10.
    sweep: algo=qd,de env=switch4 budget.seconds=60 budget.target=16.1 seed=range(10)
    threshold: 16.1
    real_episodes: 2
