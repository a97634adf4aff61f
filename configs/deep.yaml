# `default` with a finer grid of patches. It takes a third longer, and sees a little more detail.
extends: default
pretrained:
  grid: 16
