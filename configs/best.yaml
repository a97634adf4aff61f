# As far as it goes without a pretrained model: more scales, larger mixtures, a pyramid, colour SIFT and stems.
extends: classic
features:
  fisher:
    descriptor: {bins: [4, 6, 8]}
    words: 256
    pca: 78
  patches:
    descriptor: {step: 4}
    words: 256
  words:
    descriptor: {bins: [4, 6, 8]}
    words: 512
  layout:
    descriptor: {bins: [4, 6, 8], step: 4, colour: true, mirror: true}
    words: 48
    pca: 62
    position: true
    pyramid: [2x2, 3x1]
    weight: 0.5
  fine:
    descriptor: {bins: 2, step: 4, mirror: true}
    pca: 62
    position: true
    weight: 0.5
  opponent:
    descriptor: {type: opponent-sift, bins: [4, 8], step: 4, mirror: true}
    pca: 94
    position: true
    weight: 0.5
  tags:
    weight: 1
  stems:
    kind: tags
    unit: stems
sample:
  descriptors: 250000
