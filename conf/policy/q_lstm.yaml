# The original VDN network (Sunehag et al. 2018).
defaults: [lstm, _self_]
name: q_lstm
bias: true
hidden: [32]
activation: relu
cell_size: 32
relu_after_cell: true
dueling: true
