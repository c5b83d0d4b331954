"""numba, set up so that its cache on disk notices every edit."""

import hashlib
import pickle
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

from armid.arrays import Array
from armid.errors import ArmidWarning
from armid.mechanics import equations, muscles

# numba's cache looks only at the file of the function that it compiles, not at those it calls, so the cached
# function's name is made to depend on them all.
_SOURCES = [Path(equations.__file__), Path(muscles.__file__), *sorted(Path(__file__).parent.glob("*.py"))]
_FINGERPRINT = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


class CacheWarning(ArmidWarning):
    """Compiled code could not be kept."""


class _OptionalCache(FunctionCache):
    """A cache that is damaged, or on a full disk, costs the time to compile and not the result."""

    _FAULTS = (OSError, EOFError, ValueError, pickle.UnpicklingError)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except self._FAULTS:
            self._forget()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except self._FAULTS:
            self._forget()
            advice = "so each run compiles it again. Free some space, or set NUMBA_CACHE_DIR to another folder."
            warnings.warn(CacheWarning(f"{self.cache_path}: compiled code cannot be kept here, {advice}"), stacklevel=1)

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


def cached(function: Callable[..., Any]) -> Any:
    """Compile an entry point, and keep it on disk where a folder can be written."""
    function.__qualname__ += f"_{_FINGERPRINT}"
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):
        compiled._cache = _OptionalCache(function)  # what cache=True does, with numba's own class
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function for other compiled code to call."""
    return numba.njit(forceinline=True, **_OPTIONS)(function)


def template(function: Callable[..., Any]) -> Any:
    """A function that takes a compiled function. It is pasted into its caller, which can then be cached."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def stack_room(count: int) -> Any:
    """A compiled function that gives a pointer to so many floats on its caller's stack, where no other array can be."""

    @intrinsic
    def on_the_stack(_: Any) -> Any:
        def allocate(context: Any, builder: Any, *_: Any) -> Any:
            return cgutils.alloca_once(builder, context.get_value_type(numba.float64), count)

        return numba.types.CPointer(numba.float64)(), allocate

    return on_the_stack


@helper
def four_rows(work: Array, first: int, lane: int) -> tuple[float, float, float, float]:
    return work[first, lane], work[first + 1, lane], work[first + 2, lane], work[first + 3, lane]


coupling_terms = helper(equations.coupling_terms)
inertia_entries = helper(equations.inertia_entries)
numba.extending.register_jitable(equations.coriolis_entries)
velocity_torque = helper(equations.velocity_torque)
newton_euler = helper(equations.newton_euler)
muscle_state = helper(muscles.muscle_state)
