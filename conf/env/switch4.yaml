# ma-gym's Switch4-v1.
defaults: [switch2, _self_]
name: switch4
n_agents: 4
