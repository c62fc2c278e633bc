name: vae
_target_: evomarl.learning.encoding.VAE
episodes: 500
size: 16
hidden: 32
beta: 0.05
predict: false  # also decode the next observation
updates: 1000
