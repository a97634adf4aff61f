# The visual-word paper alone: one feature under the word topology, and no graph.
features:
  words:
    descriptor: {bins: [4, 6], step: 8}
    encoder: localized-soft
    words: 1024
    topology: {order: 3}
    pooling: max
    pyramid: [1x1, 2x2, 3x1]
learner:
  kind: cross-validated
  inputs: features
