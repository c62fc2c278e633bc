name: auto
_target_: evomarl.learning.encoding.Auto
