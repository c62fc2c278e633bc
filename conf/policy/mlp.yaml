# The thesis's type B.
defaults: [linear, _self_]
name: mlp
hidden: [14]
activation: sigmoid  # or tanh, relu
