# For things that are small in the frame: `default`, with visual words over tiles too, and a detector for each concept.
# docs/guides/detail.md has its cost and its accuracy.
extends: default
features:
  cells:
    tile: 336
    encoder: localized-soft
    words: 384
    neighbours: 32
    topology: {order: 2, cap: 4, weight: 0.05}
    pooling: max
    power: 1
    weight: 1
