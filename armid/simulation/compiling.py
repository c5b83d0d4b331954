"""The decorators that compile the simulator with numba.

Compiling takes seconds, so the entry points are kept on disk by numba's own cache (`cache=True`).

Edits. numba compiles a cached function again only when its own file changes, and misses an edit to a function that it
calls in another file. So each cached function's name ends in a hash of all the files that hold compiled code. Such code
must stay in this folder or in `_SHARED_MODULES`.

Read-only installs. numba keeps its cache in NUMBA_CACHE_DIR if that is set, else in `__pycache__` beside the source,
else in the user's cache folder. It takes the first that it can write to.

Not handled. If it can write to none of them, importing the simulator raises numba's RuntimeError ("no locator
available"). A full disk raises an OSError, and a damaged cache file the error of unpickling it. The remedy for all three
is to set NUMBA_CACHE_DIR to an empty folder. The files left by earlier edits are never read again, nor deleted.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from armid.mechanics import equations, muscles

# A division by zero gives inf or NaN as in NumPy, and a multiplication may fuse with an addition.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}

# `_nrt=False` turns off numba's memory management. Counting the references to each array that a function is passed
# would double the time of an integration.
_INLINE_OPTIONS = _OPTIONS | {"forceinline": True, "_nrt": False}

# Plain Python that compiled code calls too, so that each equation is stated once.
_SHARED_MODULES = (equations, muscles)
_SHARED_FUNCTIONS = (
    equations.inertia_entries,
    equations.coriolis_entries,
    equations.velocity_torque,
    equations.newton_euler,
    muscles.active_force,
    muscles.passive_force,
    muscles.tendon_force,
    muscles.fastest_shortening,
    muscles.fibre_velocity,
    muscles.path_at,
    muscles.muscle_state,
)
for _function in _SHARED_FUNCTIONS:
    register_jitable(**_INLINE_OPTIONS)(_function)


def _hash_sources() -> str:
    """Return a short hash of every file that holds compiled code."""
    paths = sorted(Path(__file__).parent.glob("*.py"))
    paths += [Path(str(module.__file__)) for module in _SHARED_MODULES]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]


_SOURCE_HASH = _hash_sources()


def compile_cached(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep it on disk."""
    function.__qualname__ += f"_{_SOURCE_HASH}"  # numba names the cache's files after this
    return numba.njit(cache=True, **_OPTIONS)(function)


def compile_inline(function: Callable[..., Any]) -> Any:
    """Compile a function that other compiled code calls. It is inlined there, so the call costs nothing.

    It may read and write the arrays that it is passed, but cannot make or return one.
    """
    return numba.njit(**_INLINE_OPTIONS)(function)


def compile_template(function: Callable[..., Any]) -> Any:
    """Compile a function that takes another compiled function as an argument.

    numba cannot cache a call that passes a function, so this one is pasted into its caller before that is compiled.
    """
    return numba.njit(inline="always", **_OPTIONS)(function)


def make_stack_allocator(layout: np.dtype) -> Any:
    """Return a function for compiled code, which gives an uninitialised record of floats with this layout.

    The record lies on the stack, and must not outlive the function that asked for it. Unlike `np.empty` it costs no
    time, and the compiler can see that it overlaps no other array, which it must know to vectorise a loop.
    """
    record_type = numba.from_dtype(layout)
    float_count = layout.itemsize // np.dtype(float).itemsize

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = cgutils.alloca_once(builder, context.get_value_type(numba.float64), float_count)
        return builder.bitcast(floats, context.get_value_type(record_type))

    @intrinsic
    def allocate(typing_context: Any) -> Any:
        return record_type(), emit_code

    return allocate
