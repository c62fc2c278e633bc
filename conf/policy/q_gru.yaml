# The VDN network that the thesis ran.
defaults: [gru, _self_]
name: q_gru
bias: true
hidden: [64, 32]
activation: relu
cell_size: 32
