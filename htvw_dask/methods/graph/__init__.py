"""The similarity graph of photos and its eigenmaps. Arrays in, arrays out."""
