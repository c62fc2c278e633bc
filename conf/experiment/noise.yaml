# noise=auto against fixed counts, on seeds that it was not tuned on. About 15 minutes.
# With shared seeds, each algorithm gets the two counts that did best in tuning.
jobs: 2
plain: true
savings: true
grids:
  grid_independent:
    sweep: >
      algo=cmaes,de noise=fixed noise.share=none noise.episodes=1,10,100
      env=predator_prey5x5,lumberjacks budget.episodes=100000
      seed=range(20) evaluation.curve_episodes=400 evaluation.final_episodes=400
  grid_shared_cmaes:
    sweep: >
      algo=cmaes noise=fixed noise.episodes=10,100
      env=predator_prey5x5,lumberjacks budget.episodes=100000
      seed=range(20) evaluation.curve_episodes=400 evaluation.final_episodes=400
  grid_shared_de:
    sweep: >
      algo=de noise=fixed noise.episodes=1,10
      env=predator_prey5x5,lumberjacks budget.episodes=100000
      seed=range(20) evaluation.curve_episodes=400 evaluation.final_episodes=400
  grid_auto:
    sweep: >
      algo=cmaes,de noise=auto
      env=predator_prey5x5,lumberjacks budget.episodes=100000
      seed=range(20) evaluation.curve_episodes=400 evaluation.final_episodes=400
  car_independent:
    sweep: >
      algo=cmaes,de noise=fixed noise.share=none noise.episodes=1,10,100
      env=mountain_car_noisy budget.episodes=50000
      seed=range(20) evaluation.curve_episodes=400 evaluation.final_episodes=400
  car_shared_cmaes:
    sweep: >
      algo=cmaes noise=fixed noise.episodes=10,100
      env=mountain_car_noisy budget.episodes=50000
      seed=range(20) evaluation.curve_episodes=400 evaluation.final_episodes=400
  car_shared_de:
    sweep: >
      algo=de noise=fixed noise.episodes=1,10
      env=mountain_car_noisy budget.episodes=50000
      seed=range(20) evaluation.curve_episodes=400 evaluation.final_episodes=400
  car_auto:
    sweep: >
      algo=cmaes,de noise=auto
      env=mountain_car_noisy budget.episodes=50000
      seed=range(20) evaluation.curve_episodes=400 evaluation.final_episodes=400
