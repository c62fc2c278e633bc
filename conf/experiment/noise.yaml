# noise=auto against fixed counts, on seeds that it was not tuned on. About 10 minutes.
common: algo=cmaes,de seed=range(10) evaluation.curve_episodes=400 evaluation.final_episodes=400
grids:
  independent:
    sweep: noise=fixed noise.share=none noise.episodes=1,10,100
    variants: &games
      - env=predator_prey7x7,lumberjacks budget.episodes=100000
      - env=mountain_car_noisy budget.episodes=50000
  shared:
    sweep: noise=fixed noise.episodes=1,10
    variants: *games
  auto:
    sweep: noise=auto
    variants: *games
