"""Catalog: know each photo by its content, through renames, rewrites and deletions."""
