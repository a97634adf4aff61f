"""Reads what the user has: photos' paths, labels, tags, judgements and vectors."""
