# ma-gym's TrafficJunction4-v0.
name: traffic_junction4
_target_: evomarl.envs.traffic_junction.traffic_junction
n_max: 4
grid_size: 14
arrive_prob: 0.5
collision_reward: -10
step_cost: -0.01
full_observable: false
max_steps: 100
