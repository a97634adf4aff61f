# `default`, and a second model that reads words as well as pictures, so that a concept can start from its name.
# docs/guides/deep.md has its cost and its accuracy.
extends: default
features:
  meaning:
    kind: pretrained
    pretrained: {model: google/siglip2-base-patch16-224, precision: int8}
    pooling: [summary, mean]
    text: true
    weight: 2
