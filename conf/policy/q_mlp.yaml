# The default of vdn, qmix and iql.
defaults: [mlp, _self_]
name: q_mlp
bias: true
hidden: [64, 64]
activation: relu
dueling: true
