# CERTH's run 1 at ImageCLEF 2012: seven text features, learned from their graph eigenmaps. Needs WordNet.
features:
  top-tags: {kind: tags, size: 5000, weighting: counts}
  tags-bow: {kind: tags, unit: stems, size: 5000, select: chi2, weighting: counts}
  tags-wnet-top500: {kind: tags, size: 500, wordnet: filter, weighting: counts}
  tags-wnet-top5712: {kind: tags, size: 5712, wordnet: filter, weighting: counts}
  tags-wnet-krn-top500: {kind: tags, size: 500, wordnet: kernel, weighting: counts}
  top-10000-tags: {kind: tags, size: 10000, weighting: counts, weight: 0}
  plsa-top10000tags: {kind: topics, of: top-10000-tags}
  plsa-toptags: {kind: topics, of: top-tags}
graph:
  neighbours: [100, 200, 500, 1000, 1500, 2000]
  dimensions: [10, 50, 100, 200, 400, 500]
  scaling: raw
learner:
  inputs: eigenmaps
  feature_weights: given
  c: 5
  hints: false
