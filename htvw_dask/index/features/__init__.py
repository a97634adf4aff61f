"""A class for each kind of feature. base.py has the interface, and settings/recipes.py the table of kinds."""
