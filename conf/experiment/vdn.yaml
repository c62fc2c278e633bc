# Time to a good team for the default VDN. Each run stops at its threshold, and has one core.
grids:
  switch2:
    sweep: algo=vdn env=switch2 budget.seconds=60 budget.target=8.1 seed=range(10)
    threshold: 8.1
    real_episodes: 2
  checkers:
    sweep: algo=vdn env=checkers budget.seconds=600 budget.target=79.85 seed=range(5)
    threshold: 79.85
    real_episodes: 2
  evolution:  # Each with its preset's budget.
    sweep: env=checkers seed=range(5)
    variants:
      - algo=de budget.episodes=3e6 budget.seconds=60
      - algo=modde,random budget.episodes=5000d
      - algo=qd budget.episodes=1e8 budget.seconds=60
    threshold: 79.85
