# A good start for any collection: texture, visual words under their topology, colour, and tags.
features:
  fisher:
    descriptor: {bins: [4, 6, 8], step: 6}
    encoder: fisher
    words: 128
    pca: 64
    position: true
  words:
    descriptor: {bins: [4, 6, 8], step: 6}
    encoder: localized-soft
    words: 512
    pca: 64
    topology: {order: 3}
    pooling: max
    pyramid: [1x1, 2x2, 3x1]
  colour:
    descriptor: {type: colour, bins: [4, 8], step: 8}
    encoder: fisher
    words: 64
    pca: 32
    position: true
    weight: 0.5
  tags:
    kind: tags
