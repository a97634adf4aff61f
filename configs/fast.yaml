# For a first look: a coarser grid, smaller vocabularies, and no graph.
features:
  fisher:
    descriptor: {bins: [4, 8], step: 8, colour: true}
    encoder: fisher
    words: 64
    pca: 46
    position: true
  patches:
    descriptor: {type: patch, bins: [2, 4], step: 7, colour: true}
    encoder: fisher
    words: 64
    pca: 30
    position: true
  tags:
    kind: tags
sample:
  photos: 300
  descriptors: 50000
learner:
  inputs: features
  feature_weights: given
