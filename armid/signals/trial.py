"""One trial's signals, and those of several laid end to end."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from armid.arrays import Array
from armid.columns import UNPERTURBED, VERTICAL
from armid.errors import ArmidError
from armid.mechanics.arm import Arm
from armid.signals import resampling

_LARGEST_ANGLE = 4 * np.pi


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """One trial in SI, with force on the hand and relative angles.

    `signals` maps keys of SIGNALS to arrays (samples, channels). Events are on the clock of `time`, and so are
    the `others`: the file's other numeric columns, each as its own times and values.
    """

    name: str
    time: Array
    signals: Mapping[str, Array]
    arm: Arm
    labels: Mapping[str, str] = field(default_factory=dict)
    events: Mapping[str, float] = field(default_factory=dict)
    source: str = ""
    others: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Trial {self.name}: {len(self.time)} samples of {', '.join(self.signals)}>"

    @property
    def place(self) -> str:
        """How a message refers to this trial."""
        return f"{self.source}, trial {self.name}".removeprefix(", ")

    @functools.cached_property
    def _even_step(self) -> float | None:
        return resampling.even_step(self.time) if len(self.time) > 1 else None

    @functools.cached_property
    def step(self) -> float:
        """The sampling interval in s."""
        return self._even_step or resampling.typical_step(self.time)

    @functools.cached_property
    def unperturbed(self) -> bool:
        return self.labels.get("perturbation", "").casefold() == UNPERTURBED

    @property
    def fingerprint(self) -> bytes:
        """The same for a copy of this trial, even after a trip through text."""
        spaced = slice(None, None, len(self.time) // 16 + 1)
        measured = [
            values[spaced] for name, values in sorted(self.signals.items()) if name not in ("command", *VERTICAL)
        ]
        return (np.rint(np.concatenate(measured, axis=1) * 1e4) + 0.0).tobytes()

    def having(self, **signals: Array) -> "Trial":
        return replace(self, signals={**self.signals, **signals})

    def on_the_same_clock(self, name: str, signals: Mapping[str, Array], labels: Mapping[str, str]) -> "Trial":
        """Another trial with these times and this arm, which need not check again that they are even."""
        other = Trial(name, self.time, signals, self.arm, labels)
        vars(other).update(_even_step=self._even_step, step=self.step)
        return other

    def part(self, samples: slice | Array) -> "Trial":
        return replace(self, time=self.time[samples], signals={k: v[samples] for k, v in self.signals.items()})

    def at(self, time: Array) -> "Trial":
        """This trial interpolated to other times."""
        signals = {key: resampling.interpolate(self.time, values, time) for key, values in self.signals.items()}
        return replace(self, time=time, signals=signals)

    def even_pieces(self, step: float) -> list["Trial"]:
        """The stretches between long gaps, each sampled every `step` s."""
        if self._even_step == step or resampling.is_even(self.time, step):
            return [self]
        pieces = [self.part(run) for run in resampling.unbroken_runs(self.time, self.step)]
        return [
            piece if resampling.is_even(piece.time, step) else piece.at(resampling.even_times(piece.time, step))
            for piece in pieces
        ]


def joined(pieces: Sequence[Trial], signal: str) -> Array | None:
    """(channels, samples), each row contiguous; None unless every piece has the signal."""
    parts = [piece.signals[signal].T for piece in pieces if signal in piece.signals]
    if len(parts) < len(pieces):
        return None
    return np.concatenate(parts, axis=1, out=np.empty((len(parts[0]), sum(part.shape[1] for part in parts))))


def recorded_angles(pieces: Sequence[Trial]) -> Array | None:
    """The angles as `joined` gives them, unwrapped, once it is known that they are not in degrees."""
    if (angle := joined(pieces, "angle")) is None:
        return None
    if (typical := np.median(np.abs(angle[:, ::10]), axis=1).max()) > _LARGEST_ANGLE:
        raise ArmidError(
            f"{pieces[0].source or pieces[0].place}: the angles are around {typical:.3g} rad, which looks like degrees. "
            'Set [units] angle = "deg".'
        )
    return unwrapped(angle, pieces)


def unwrapped(angle: Array, pieces: Sequence[Trial]) -> Array:
    """Angles without the jumps of 2π that an encoder or an arctangent makes at ±π."""
    if np.ptp(angle, axis=1).max() < 6:
        return angle
    parts = np.split(angle, np.cumsum([len(piece.time) for piece in pieces])[:-1], axis=1)
    return np.concatenate([np.unwrap(part, discont=5.5) for part in parts], axis=1)
