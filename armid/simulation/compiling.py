"""numba, set up so that its cache on disk notices every edit."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from armid.mechanics import equations, muscles

# numba's cache looks only at the file of the function that it compiles, not at those it calls, so the cached
# function's name is made to depend on them all.
_SOURCES = [Path(equations.__file__), Path(muscles.__file__), *sorted(Path(__file__).parent.glob("*.py"))]
_FINGERPRINT = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


def cached(function: Callable[..., Any]) -> Any:
    """Compile an entry point, and keep it on disk where a folder can be written."""
    function.__qualname__ += f"_{_FINGERPRINT}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function for other compiled code to call."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)


def template(function: Callable[..., Any]) -> Any:
    """A function that takes a compiled function. It is pasted into its caller, which can then be cached."""
    return numba.njit(inline="always", **_OPTIONS)(function)


coupling_terms = helper(equations.coupling_terms)
inertia_entries = helper(equations.inertia_entries)
numba.extending.register_jitable(equations.coriolis_entries)
velocity_torque = helper(equations.velocity_torque)
newton_euler = helper(equations.newton_euler)
muscle_state = helper(muscles.muscle_state)
