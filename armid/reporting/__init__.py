"""Figures and saved results. Each `plot_` function draws on the axes it is given, or on new ones, and returns them."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, since matplotlib is slow to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
