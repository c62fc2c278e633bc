# ma-gym's Switch2-v1. full_observable=false is v0, and clock=true gives v2 and v3.
name: switch2
_target_: evomarl.envs.switch.switch
n_agents: 2
full_observable: true
clock: false
step_cost: -0.1
max_steps: 50
