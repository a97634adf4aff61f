# The same as `default`.
extends: default
