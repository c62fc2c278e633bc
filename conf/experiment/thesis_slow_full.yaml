# The thesis's VDN and type C runs, at its own budgets. It takes hours.
grids:
  vdn_switch2:  # Figures 27 and 29
    sweep: algo=vdn_thesis env=switch2 env.full_observable=false budget.episodes=20000 seed=range(5)
    threshold: 8.1
  vdn_checkers:  # Figures 25 and 30
    sweep: algo=vdn_thesis env=checkers budget.episodes=250000 seed=range(5)
    threshold: 79.85
  type_c:  # The thesis had no time for it.
    sweep: algo=modde env=compressed_checkers policy=lstm budget.episodes=5000d seed=range(5)
    threshold: 79.85
