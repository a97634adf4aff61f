"""A regular package, since ppi-python installs one of this name."""
