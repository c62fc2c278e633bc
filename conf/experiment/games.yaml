# A minute of CMA-ES on each of ma-gym's random games, on one core, and its best team in the real
# ma-gym. The bars are 5, 22, -47, -25, -80 and -8.5, for the mean of the seeds. About 12 minutes.
grids:
  all:
    sweep: >
      algo=cmaes budget.seconds=60 seed=range(3) evaluation.final_episodes=10000
      env=predator_prey5x5,predator_prey7x7,lumberjacks,traffic_junction4,traffic_junction10,combat
    real_episodes: 300
