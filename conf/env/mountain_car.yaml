name: mountain_car
_target_: evomarl.envs.mountain_car.mountain_car
observation_variance: 0
max_steps: 500
