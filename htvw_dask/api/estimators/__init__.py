"""The methods of the job as scikit-learn estimators, for data that fits in one process."""
