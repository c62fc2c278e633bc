# The thesis's type C.
defaults: [mlp, _self_]
name: lstm
hidden: [8]
cell: lstm
cell_size: 8
