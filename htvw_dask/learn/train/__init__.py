"""Train: a classifier for each concept, scattered over the workers, with its calibration and threshold."""
