# A pretrained model's view of the whole photo, visual words over its patches under their topology, and tags.
# docs/guides/deep.md has its cost and its accuracy.
pretrained:
  model: facebook/dinov2-small
  precision: int8
  grid: 16
features:
  photo:
    kind: pretrained
    pooling: [summary, mean, max]
  patches:
    descriptor: {type: pretrained}
    encoder: localized-soft
    words: 384
    neighbours: 32
    topology: {order: 2, cap: 4, weight: 0.05}
    pooling: max
  cells:  # only for saying where each find is
    kind: regions
    encoder: hard
    words: 32
    weight: 0
  tags:
    kind: tags
    weight: 0.5
graph:
  neighbours: 25
  dimensions: 100
learner:
  eigenmap_weight: 0.1
