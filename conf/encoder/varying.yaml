name: varying
_target_: evomarl.learning.encoding.Varying
episodes: 500
