"""The ways in which a real rig differs from its setup. Each is an `Effect`, and `registry.py` lists them."""
