# A small grid for each of the slides' methods, on seeds that slides.yaml does not use.
common: assist=false
grids:
  car_fixed:
    sweep: >
      env=mountain_car,mountain_car_noisy budget.episodes=10000
      algo=cmaes noise=fixed noise.share=none noise.episodes=1,5,25 algo.sigma=1,10
      seed=100,101,102 evaluation.curve_episodes=50 evaluation.final_episodes=300
  car_races:
    sweep: >
      env=mountain_car,mountain_car_noisy budget.episodes=10000
      algo=cmaes noise=hoeffding,bernstein algo.sigma=1,10
      seed=100,101,102 evaluation.curve_episodes=50 evaluation.final_episodes=300
  car_random:
    sweep: >
      env=mountain_car,mountain_car_noisy budget.episodes=10000
      algo=random algo.popsize=20 noise=fixed noise.share=none noise.episodes=1,10 algo.bounds=1,10,100
      seed=100,101,102 evaluation.curve_episodes=50 evaluation.final_episodes=300
  car_nac:
    sweep: >
      env=mountain_car,mountain_car_noisy budget.episodes=10000
      algo=nac algo.sigma=0.3,1 algo.divergence=0.5,5,50
      seed=100,101,102 evaluation.curve_episodes=50 evaluation.final_episodes=300
  swimmer_fixed:
    sweep: >
      env=swimmer budget.episodes=2000
      algo=cmaes noise=fixed noise.share=none noise.episodes=1,5,25 algo.sigma=1,10
      seed=100,101,102 evaluation.curve_episodes=50 evaluation.final_episodes=300
  swimmer_races:
    sweep: >
      env=swimmer budget.episodes=2000
      algo=cmaes noise=hoeffding,bernstein algo.sigma=1,10
      seed=100,101,102 evaluation.curve_episodes=50 evaluation.final_episodes=300
  swimmer_random:
    sweep: >
      env=swimmer budget.episodes=2000
      algo=random algo.popsize=20 noise=fixed noise.share=none noise.episodes=1,10 algo.bounds=1,10,100
      seed=100,101,102 evaluation.curve_episodes=50 evaluation.final_episodes=300
  swimmer_nac:
    sweep: >
      env=swimmer budget.episodes=2000
      algo=nac algo.sigma=0.3,1 algo.divergence=0.5,5,50
      seed=100,101,102 evaluation.curve_episodes=50 evaluation.final_episodes=300
