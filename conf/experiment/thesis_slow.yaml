# The thesis's VDN and type C runs, shortened. thesis_slow_full has its own budgets.
grids:
  vdn_switch2:  # Figures 27 and 29
    sweep: algo=vdn_thesis env=switch2 env.full_observable=false budget.episodes=1500 seed=range(5)
    threshold: 8.1
  vdn_checkers:  # Figures 25 and 30
    sweep: algo=vdn_thesis env=checkers budget.episodes=1000 seed=range(5)
    threshold: 79.85
  type_c:  # The thesis had no time for it.
    sweep: algo=modde env=compressed_checkers policy=lstm budget.episodes=200d seed=range(5)
    threshold: 79.85
