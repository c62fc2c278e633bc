name: pca
_target_: evomarl.learning.encoding.PCA
episodes: 500
size: 16
