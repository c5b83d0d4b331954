"""The warnings of a fit. `checklist.py` lists the diagnostics, and `context.py` holds what they look at."""
