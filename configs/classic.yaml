# Without a pretrained model, and so without a download: gradients, pixels, visual words under their topology, and tags.
features:
  fisher:
    descriptor: {bins: [4, 8], step: 4, colour: true, mirror: true}
    encoder: fisher
    words: 128
    pca: 62
    position: true
  patches:
    descriptor: {type: patch, bins: [2, 4, 8], step: 6, colour: true, mirror: true}
    encoder: fisher
    words: 128
    pca: 46
    position: true
  words:
    descriptor: {bins: [4, 8], step: 4, colour: true, mirror: true}
    encoder: localized-soft
    words: 256
    pca: 64
    topology: {order: 3}
    pooling: max
    pyramid: [1x1, 2x2, 3x1]
    weight: 0.5
  tags:
    kind: tags
    weight: 1.25
learner:
  feature_weights: learned
  hints: true
