name: pca
_target_: evomarl.learning.encoding.PCA
episodes: 500
size: null  # 16, or all the inputs if there are fewer
