# Every DE and random search run of the thesis at its full budget, but for type C.
common: budget.episodes=5000d
grids:
  switch2:  # Figure 27
    sweep: algo=modde,random env=switch2 seed=range(5)
    threshold: 8.1
  checkers:  # Figures 24 to 26 and 28
    sweep: algo=modde,random env=checkers,compressed_checkers seed=range(5)
    threshold: 79.85
  type_b:  # Figure 20
    sweep: algo=modde env=compressed_checkers policy=mlp seed=range(5)
    threshold: 79.85
  bias:  # Figure 21
    sweep: algo=modde env=compressed_checkers policy.bias=true seed=range(5)
    threshold: 79.85
  bounds:  # Figure 22, and with bounds 7 one line of Figure 23
    sweep: algo=modde env=compressed_checkers algo.F=0.5 algo.CR=0.5 algo.bounds=1,7,10 seed=range(5)
    threshold: 79.85
  f_and_cr:  # Figure 23
    sweep: algo=modde env=compressed_checkers algo.F=0.9 algo.CR=1 seed=range(5)
    threshold: 79.85
  own_observation:  # The thesis names observability, but never varies it.
    sweep: algo=modde env=switch2 env.full_observable=false seed=range(5)
    threshold: 8.1
  full_observation:
    sweep: algo=modde env=checkers env.full_observable=true seed=range(5)
    threshold: 79.85
