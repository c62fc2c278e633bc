name: none
_target_: evomarl.learning.encoding.Identity
