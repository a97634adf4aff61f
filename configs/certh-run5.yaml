# CERTH's run 5 at ImageCLEF 2012: run 3 without the features that need pLSA or WordNet.
extends: certh-run2
features:
  gist-plsa: null
  top-tags: {kind: tags, size: 5000, weighting: counts}
  tags-bow: {kind: tags, unit: stems, size: 5000, select: chi2, weighting: counts}
