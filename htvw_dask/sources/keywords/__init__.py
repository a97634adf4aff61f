"""Keywords in photos and their sidecars, as labels or tags."""
