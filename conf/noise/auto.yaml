name: auto
_target_: evomarl.evolution.noise.auto.Auto
