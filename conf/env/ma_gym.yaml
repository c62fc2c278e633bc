# The real ma-gym package, as in env.id=Checkers-v0.
defaults: [gymnasium, _self_]
name: ma_gym
library: ma_gym
