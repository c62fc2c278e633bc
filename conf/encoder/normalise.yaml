name: normalise
_target_: evomarl.learning.encoding.Normalise
episodes: 100
