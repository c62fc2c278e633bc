# DE, CMA-ES and VDN at their defaults, for 30 s on one core each. About 25 minutes.
jobs: 2
grids:
  all:
    sweep: >
      env=predator_prey5x5,predator_prey7x7,lumberjacks,traffic_junction4,traffic_junction10,combat
      algo=de,cmaes,vdn budget.seconds=30 seed=range(5)
      evaluation.curve_episodes=50 evaluation.final_episodes=500 checkpoint_seconds=60
