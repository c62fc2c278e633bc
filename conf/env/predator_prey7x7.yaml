# ma-gym's PredatorPrey7x7-v0.
defaults: [predator_prey5x5, _self_]
name: predator_prey7x7
grid_shape: [7, 7]
n_agents: 4
n_preys: 2
