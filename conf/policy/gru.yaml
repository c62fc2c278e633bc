defaults: [lstm, _self_]
name: gru
cell: gru
