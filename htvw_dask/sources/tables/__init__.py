"""Parse tables, and decide what their columns hold."""
