"""Reflexes: loads that follow the motion one delay d later. Each form of reflex is a term with nonlinear parameters."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.errors import Notice
from armid.mechanics.regressor import Column, Motion, diagonal_columns
from armid.model.terms import NonlinearParameter, Start, Term, Values, regressor_of

# How far back the load depends on the motion, in s. A stretch reflex's twitch outlasts its delay by far.
MEMORY = 0.15
STRETCH_MEMORY = 0.4
_LONGEST_TWITCH = 1.5  # s
_TWITCH_END = 1e-6  # The twitch is cut off where it has fallen to this share of its peak.

REFLEX_DELAY = NonlinearParameter(
    name="reflex_delay",
    unit="s",
    usual=0.04,
    bounds=(0.012, 0.3),
    longest_step=0.008,
    starts=(0.025, 0.04, 0.055, 0.075, 0.1, 0.14),
    noun="delay",
)


class _StretchDelay(NonlinearParameter):
    """A sluggish twitch hardly shows where it starts, so any misfit of its shape can carry the delay off."""

    def can_be_fixed_at(self, value: float) -> bool:
        return REFLEX_DELAY.can_be_fixed_at(value)

    def assumption(self, reached: float) -> Notice | None:
        return Notice(
            "assumed",
            f"The stretch reflex's delay ran to {1000 * reached:.0f} ms, the end of its range, so the data do not give it. "
            f"It was fixed at the usual {1000 * self.usual:.0f} ms; give the latency of the EMG as [model] fixed "
            "reflex_delay.",
        )


STRETCH_DELAY = _StretchDelay(
    name=REFLEX_DELAY.name,
    unit=REFLEX_DELAY.unit,
    usual=REFLEX_DELAY.usual,
    bounds=(0.02, 0.1),  # Nerves allow no shorter delay, and the filter after it could stand in for one.
    longest_step=REFLEX_DELAY.longest_step,
    starts=(0.03, 0.05),
    noun=REFLEX_DELAY.noun,
)
_STRETCH_FREQUENCY = NonlinearParameter(
    name="stretch_frequency", unit="rad/s", usual=20.0, bounds=(3.0, 150.0), longest_step=6.0, starts=(10.0, 25.0, 60.0)
)
_STRETCH_DAMPING = NonlinearParameter(name="stretch_damping", unit="1", usual=0.9, bounds=(0.1, 4.0), longest_step=0.3)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Repeat(Term):
    """A reflex that makes the `repeated` stiffness or damping act again, one delay later."""

    repeated: Term
    nonlinear: tuple[NonlinearParameter, ...] = (REFLEX_DELAY,)
    memory: float = MEMORY
    per_cell: bool = True
    phrase: str = "reflex"

    def _one_delay_ago(self, motion: Motion, values: Values) -> Motion:
        """Return a motion for the repeated term, which reads only the derivative of its own order."""
        assert motion.past and self.repeated.order is not None
        earlier = motion.past.delayed(motion.derivative(self.repeated.order), values[REFLEX_DELAY.name])
        return Motion(earlier, earlier, earlier)


class MatrixReflex(_Repeat):
    """A reflex with a matrix of gains of its own: load = Rk q(t − d), or Rb q̇(t − d)."""

    def columns_at(self, motion: Motion, values: Values) -> Sequence[Column]:
        return self.repeated.columns(self._one_delay_ago(motion, values))


class ScaledReflex(_Repeat):
    """A reflex that is a share r of the limb's own matrix: load = r K q(t − d), or r B q̇(t − d)."""

    def columns_at(self, motion: Motion, values: Values) -> Sequence[Column]:
        return [self.repeated.load(self._one_delay_ago(motion, values), values)]

    def columns_of_other_terms(self, motion: Motion, values: Values) -> dict[str, Array]:
        (share,) = self.names
        columns = values[share] * regressor_of(self.repeated, self._one_delay_ago(motion, values), values)
        return dict(zip(self.repeated.names, columns, strict=True))


@dataclass(frozen=True, eq=False, kw_only=True)
class StretchReflex(Term):
    """A muscle's answer to its own lengthening, on each axis. With the Laplace variable s,

        load = gain × ω² / (s² + 2 ζ ω s + ω²) × side × max(side × q̇(t − d), 0).

    Attributes:
        sides: For each axis, 1 if the reflex answers a rising position and −1 if it answers a falling one.
    """

    sides: tuple[int, ...]
    nonlinear: tuple[NonlinearParameter, ...] = (_STRETCH_FREQUENCY, _STRETCH_DAMPING, STRETCH_DELAY)
    memory: float = STRETCH_MEMORY
    per_cell: bool = True
    phrase: str = "reflex"

    def columns_at(self, motion: Motion, values: Values) -> Sequence[Column]:
        assert motion.past
        sides = np.expand_dims(self.sides, tuple(range(1, motion.velocity.ndim)))
        stretch = sides * np.maximum(sides * motion.velocity, 0)
        delayed_stretch = motion.past.delayed(stretch, values[STRETCH_DELAY.name])
        taps = twitch(values[_STRETCH_FREQUENCY.name], values[_STRETCH_DAMPING.name], motion.past.step)
        return diagonal_columns(motion.past.filtered(delayed_stretch, taps))

    def choose_start(self, explained: Callable[[Term, Values], Array]) -> Start | None:
        """Take the delay, the frequency and each axis's side whose columns explain most."""
        rising = replace(self, sides=(1,) * len(self.sides))
        falling = replace(self, sides=(-1,) * len(self.sides))
        best_start, most_explained = None, -np.inf
        for delay, frequency in itertools.product(STRETCH_DELAY.starts, _STRETCH_FREQUENCY.starts):
            values = {
                STRETCH_DELAY.name: delay,
                _STRETCH_FREQUENCY.name: frequency,
                _STRETCH_DAMPING.name: _STRETCH_DAMPING.usual,
            }
            by_rising = explained(rising, values)
            by_falling = explained(falling, values)
            total = np.maximum(by_rising, by_falling).sum()
            if total > most_explained:
                sides = np.where(by_rising >= by_falling, 1, -1)
                best_start, most_explained = Start(values, {"sides": tuple(sides.tolist())}), total
        return best_start


def twitch(frequency: float, damping: float, step: float) -> Array:
    """Return the impulse response of ω² / (s² + 2 ζ ω s + ω²) every `step` s, scaled to a sum of 1.

    It is proportional to (exp((r − ζ ω) t) − exp(−(r + ζ ω) t)) / r with r = ω √(ζ² − 1), where ω is the `frequency` in
    rad/s and ζ the `damping`. A tiny imaginary part makes that hold for ζ ≤ 1 too.
    """
    time = np.arange(0, _LONGEST_TWITCH, step)
    root = frequency * np.sqrt(damping**2 - 1 + 1e-9j)
    decay = damping * frequency
    taps = ((np.exp((root - decay) * time) - np.exp(-(root + decay) * time)) / root).real
    last = np.flatnonzero(np.abs(taps) > _TWITCH_END * np.abs(taps).max())[-1]
    return taps[: last + 1] / taps[: last + 1].sum()


def matrix_reflex(repeated: Term) -> Term:
    """Return the reflex with a gain for each entry of this stiffness or damping, such as rk12 for k12."""
    entries = {"r" + name: entry for name, entry in repeated.entries.items()}
    return MatrixReflex(
        name="reflex_" + repeated.name,
        names=tuple(entries),
        unit=repeated.unit,
        columns=repeated.columns,
        cure=repeated.cure,
        entries=entries,
        repeated=repeated,
    )


def scaled_reflex(repeated: Term) -> Term:
    name = {"stiffness": "reflex_k", "damping": "reflex_b"}[repeated.name]
    return ScaledReflex(name=name, names=(name,), unit="1", repeated=repeated)


def stretch_reflex(indices: str, unit: str, sides: Sequence[int]) -> Term:
    """Return the stretch reflex of a limb whose axes have these `indices`. Until `sides` are known, all are rising."""
    names = tuple("stretch_gain" + index for index in indices) if len(indices) > 1 else ("stretch_gain",)
    return StretchReflex(name="stretch_gain", names=names, unit=unit, sides=tuple(sides) or (1,) * len(indices))
