"""Settings: their schema, and loading them from presets, files and overrides."""
