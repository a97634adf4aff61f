extends: default
