# ma-gym's Lumberjacks-v0.
name: lumberjacks
_target_: evomarl.envs.lumberjacks.lumberjacks
grid_shape: [5, 5]
n_agents: 2
n_trees: 12
agent_view: [1, 1]
step_cost: -1
tree_cutdown_reward: 10
full_observable: false
max_steps: 100
