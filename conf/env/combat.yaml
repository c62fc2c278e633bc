# ma-gym's Combat-v0.
name: combat
_target_: evomarl.envs.combat.combat
grid_shape: [15, 15]
n_agents: 5
n_opponents: 5
init_health: 3
step_cool: 1
step_cost: 0
max_steps: 100
