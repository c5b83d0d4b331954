"""Identify a human arm's inertia, stiffness and damping from robot perturbations.

Names load on first use, so that importing armid, and `armid --help`, stay instant.
"""

import lazy_loader

# The public names are listed in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
