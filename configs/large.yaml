# For hundreds of thousands of photos and more: short vectors that are cheap to make, store and learn from.
# docs/guides/scale.md has its cost, and docs/methods/figures.md its accuracy.
features:
  fisher:
    descriptor: {bins: [4, 8], step: 8, colour: true}
    encoder: fisher
    words: 48
    pca: 46
    position: true
  patches:
    descriptor: {type: patch, bins: [2, 4], step: 7, colour: true}
    encoder: fisher
    words: 48
    pca: 30
    position: true
  tags:
    kind: tags
sample:
  descriptors: 100000
learner:
  max_rows: 5000  # with vectors this short, streaming is the quicker well before memory calls for it
