# Any module with a parallel_env function, as in env.id=mpe2.simple_spread_v4.
defaults: [gymnasium, _self_]
name: pettingzoo
library: pettingzoo
