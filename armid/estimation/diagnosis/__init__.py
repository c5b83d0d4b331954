"""The warnings of a fit. `checklist.py` lists the diagnostics, and `evidence.py` holds what they look at."""
