# A pretrained model's view of the whole photo, visual words over its patches, and tags.
# It needs the `deep` extra. docs/guides/deep.md has its cost and its accuracy.
pretrained:
  model: facebook/dinov2-small
  precision: int8
  grid: 14
features:
  photo:
    kind: pretrained
    pooling: [summary, mean, max]
  patches:
    descriptor: {type: pretrained}
    encoder: localized-soft
    words: 384
    neighbours: 32
    pooling: max
  tags:
    kind: tags
    weight: 0.5
graph:
  neighbours: 25
  dimensions: 100
learner:
  eigenmap_weight: 0.1
