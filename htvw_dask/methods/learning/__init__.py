"""From vectors and labels to a calibrated classifier for each concept."""
