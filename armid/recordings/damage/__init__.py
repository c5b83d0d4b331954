"""Finds signals that a sensor or a logger damaged, names their channel and time, and leaves them out where that is safe.

`repair.py` runs the searches whose samples can be left out. `dead_axes.py` and `prefiltering.py` only warn. After changing
a threshold, run scripts/damage_alarms.py, which counts the false alarms on clean recordings.
"""
