"""From a rig's files to a `Recording`. `reading.py` takes the steps in order, and `formats/` has the file readers."""
