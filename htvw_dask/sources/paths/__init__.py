"""List the files of a folder, and find those that a table names."""
