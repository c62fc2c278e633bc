# The thesis's Table 1, over many seeds. About 5 minutes.
common: budget.episodes=5000d
grids:
  switch2:
    sweep: algo=modde env=switch2 seed=range(50)
    threshold: 8.1
  compressed:
    sweep: algo=modde env=compressed_checkers seed=range(50)
    threshold: 83.4
  checkers:
    sweep: algo=modde env=checkers seed=range(50)
    threshold: 83.4
