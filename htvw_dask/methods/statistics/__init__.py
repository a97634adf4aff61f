"""Cross-validation folds, calibration, accuracy measures and label noise."""
