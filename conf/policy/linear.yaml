# The thesis's type A.
name: linear
_target_: evomarl.policies.Network
shared: auto  # like agents share one network; auto is on a random game
numbered: true  # and each is told its number
bias: auto
