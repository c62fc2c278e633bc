# The thesis's type A.
name: linear
_target_: evomarl.policies.Network
shared: false
bias: false
