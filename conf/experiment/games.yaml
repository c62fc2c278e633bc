# A minute of DE on each random game, on one core, checked in the real ma-gym. About 7 minutes.
jobs: 2
grids:
  ma_gym:
    sweep: >
      algo=de budget.seconds=60 seed=0
      env=predator_prey5x5,predator_prey7x7,lumberjacks,traffic_junction4,traffic_junction10,combat
    real_episodes: 200
  control:
    sweep: algo=de budget.seconds=60 seed=0 env=mountain_car,mountain_car_noisy,swimmer
