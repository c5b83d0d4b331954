"""The Recording and its setup, with one reader per file format."""
