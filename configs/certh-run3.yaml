# CERTH's run 3 at ImageCLEF 2012, its best: runs 1 and 2 together, and topics over both kinds of topics.
extends: [certh-run1, certh-run2]
features:
  hybrid-plsa: {kind: topics, of: [gist-plsa, plsa-toptags]}
