# The default DE within the thesis's budgets. About 2 minutes.
grids:
  switch2:
    sweep: algo=de env=switch2 budget.episodes=200000 seed=range(20)
    threshold: 8.1
    real_episodes: 2
  checkers:
    sweep: algo=de env=compressed_checkers,checkers budget.episodes=5000d seed=range(20)
    threshold: 83.4
    real_episodes: 2
