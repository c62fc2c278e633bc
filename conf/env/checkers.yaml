# ma-gym's Checkers-v0.
name: checkers
_target_: evomarl.envs.checkers.checkers
compressed: false
full_observable: false
clock: false
step_cost: -0.01
max_steps: 100
