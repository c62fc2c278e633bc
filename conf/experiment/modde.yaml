# The thesis's Table 1, beside an independent prototype of it. About 5 minutes.
jobs: 2
grids:
  switch2:
    sweep: algo=modde env=switch2 seed=range(50)
    threshold: 8.1
    prototype: [18, 50]
  compressed:
    sweep: algo=modde env=compressed_checkers seed=range(50)
    threshold: 83.4
    prototype: [20, 20]
  checkers:
    sweep: algo=modde env=checkers seed=range(50)
    threshold: 83.4
    prototype: [9, 20]
