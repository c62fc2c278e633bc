# The slides' comparison. Each method has the settings with the best mean in slides_tuning.yaml.
# noise=auto is not in the slides, and borrows the races' step size.
common: assist=false
grids:
  car_fixed:
    sweep: >
      env=mountain_car budget.episodes=10000
      algo=cmaes noise=fixed noise.share=none noise.episodes=5 algo.sigma=10
      seed=range(20) evaluation.curve_episodes=50 evaluation.final_episodes=300
    at: [1000, 3000]
  car_races:
    sweep: >
      env=mountain_car budget.episodes=10000
      algo=cmaes noise=hoeffding,bernstein,auto algo.sigma=10
      seed=range(20) evaluation.curve_episodes=50 evaluation.final_episodes=300
    at: [1000, 3000]
  car_random:
    sweep: >
      env=mountain_car budget.episodes=10000
      algo=random algo.popsize=20 algo.bounds=100 noise=fixed noise.share=none noise.episodes=10
      seed=range(20) evaluation.curve_episodes=50 evaluation.final_episodes=300
    at: [1000, 3000]
  car_nac:
    sweep: >
      env=mountain_car budget.episodes=10000
      algo=nac algo.sigma=1 algo.divergence=0.5
      seed=range(20) evaluation.curve_episodes=50 evaluation.final_episodes=300
    at: [1000, 3000]
  noisy_car_fixed:
    sweep: >
      env=mountain_car_noisy budget.episodes=10000
      algo=cmaes noise=fixed noise.share=none noise.episodes=5 algo.sigma=10
      seed=range(20) evaluation.curve_episodes=50 evaluation.final_episodes=300
    at: [1000, 3000]
  noisy_car_races:
    sweep: >
      env=mountain_car_noisy budget.episodes=10000
      algo=cmaes noise=hoeffding,auto algo.sigma=10
      seed=range(20) evaluation.curve_episodes=50 evaluation.final_episodes=300
    at: [1000, 3000]
  noisy_car_bernstein:
    sweep: >
      env=mountain_car_noisy budget.episodes=10000
      algo=cmaes noise=bernstein algo.sigma=1
      seed=range(20) evaluation.curve_episodes=50 evaluation.final_episodes=300
    at: [1000, 3000]
  noisy_car_random:
    sweep: >
      env=mountain_car_noisy budget.episodes=10000
      algo=random algo.popsize=20 algo.bounds=100 noise=fixed noise.share=none noise.episodes=10
      seed=range(20) evaluation.curve_episodes=50 evaluation.final_episodes=300
    at: [1000, 3000]
  noisy_car_nac:
    sweep: >
      env=mountain_car_noisy budget.episodes=10000
      algo=nac algo.sigma=1 algo.divergence=5
      seed=range(20) evaluation.curve_episodes=50 evaluation.final_episodes=300
    at: [1000, 3000]
  swimmer_fixed:
    sweep: >
      env=swimmer budget.episodes=2000
      algo=cmaes noise=fixed noise.share=none noise.episodes=5 algo.sigma=1
      seed=range(20) evaluation.curve_episodes=50 evaluation.final_episodes=300
    at: [500, 1000]
  swimmer_races:
    sweep: >
      env=swimmer budget.episodes=2000
      algo=cmaes noise=hoeffding,bernstein,auto algo.sigma=10
      seed=range(20) evaluation.curve_episodes=50 evaluation.final_episodes=300
    at: [500, 1000]
  swimmer_random:
    sweep: >
      env=swimmer budget.episodes=2000
      algo=random algo.popsize=20 algo.bounds=100 noise=fixed noise.share=none noise.episodes=1
      seed=range(20) evaluation.curve_episodes=50 evaluation.final_episodes=300
    at: [500, 1000]
  swimmer_nac:
    sweep: >
      env=swimmer budget.episodes=2000
      algo=nac algo.sigma=1 algo.divergence=5
      seed=range(20) evaluation.curve_episodes=50 evaluation.final_episodes=300
    at: [500, 1000]
