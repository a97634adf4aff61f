"""Encode: a vector for each photo and feature, from its pixels, its tags or the user's own file."""
