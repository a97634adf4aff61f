# For hundreds of thousands of photos and more: short vectors that are cheap to make, store and learn from.
# docs/scale.md has its cost and its accuracy.
images:
  size: 192
  enlarge: 1
features:
  fisher:
    descriptor: {bins: [4, 6], step: 6}
    encoder: fisher
    words: 48
    pca: 48
    position: true
  colour:
    descriptor: {type: colour, bins: [4, 8], step: 8}
    encoder: fisher
    words: 16
    pca: 24
    position: true
    weight: 0.5
  tags:
    kind: tags
sample:
  descriptors: 100000
learner:
  c: [0.25, 1]
  folds: 3
  max_rows: 5000  # with vectors this short, streaming is the quicker well before memory calls for it
resources:
  descriptors_gb: 0
