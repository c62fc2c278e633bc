defaults: [mountain_car, _self_]
name: mountain_car_noisy
observation_variance: 0.01
