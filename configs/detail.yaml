# For things that are small in the frame: `default`, with its visual words over tiles, and a detector for each concept.
# docs/guides/detail.md has its cost and its accuracy.
extends: default
features:
  photo:
    weight: 0.5
  patches: null
  cells:
    tile: 336
    encoder: localized-soft
    words: 384
    neighbours: 32
    topology: {order: 2, cap: 4, weight: 0.05}
    pooling: max
    weight: 1
