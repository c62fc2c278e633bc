# ma-gym's PredatorPrey5x5-v0.
name: predator_prey5x5
_target_: evomarl.envs.predator_prey.predator_prey
grid_shape: [5, 5]
n_agents: 2
n_preys: 1
prey_move_probs: [0.175, 0.175, 0.175, 0.175, 0.3]
penalty: -0.5
prey_capture_reward: 5
step_cost: -0.01
full_observable: false
max_steps: 100
