# DE, CMA-ES and VDN at their defaults, for 20 s on one core each. About 10 minutes.
jobs: 2
grids:
  all:
    sweep: >
      env=predator_prey5x5,predator_prey7x7,lumberjacks,traffic_junction4,traffic_junction10,combat
      algo=de,cmaes,vdn budget.seconds=20 seed=range(3)
