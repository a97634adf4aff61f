"""Writers of results: htvw's own tables, and other programs' formats."""
