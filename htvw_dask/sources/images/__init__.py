"""From a photo's location to its bytes, and from those to pixels."""
