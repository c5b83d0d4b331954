"""One trial's signals, and those of several trials laid end to end."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from armid.arrays import Array, Pair
from armid.columns import UNPERTURBED, VERTICAL
from armid.errors import ArmidError
from armid.mechanics.arm import Arm
from armid.mechanics.spatial_chain import SpatialChain
from armid.signals import resampling

MIN_WRAP_JUMP = 5.5  # rad: a jump between samples this near to 2π is a wrap at ±π, and no movement
_MIN_WRAPPED_RANGE = 6  # rad: an angle that wraps spans nearly 2π
MAX_TYPICAL_ANGLE = 4 * np.pi  # rad: no joint stays beyond two turns, so such angles are in degrees
_ANGLE_CHECK_STRIDE = 10  # every tenth sample is enough to tell degrees from radians

_FINGERPRINT_SAMPLES = 16
_FINGERPRINT_SCALE = 1e4  # keeps four decimals, which survive being written as text


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """One trial in SI, with force on the hand and relative angles.

    Attributes:
        time: (samples,), in s.
        signals: An array (samples, channels) for each key of `SIGNALS` that was recorded.
        labels: The trial's subject, condition, perturbation and so on.
        events: The time of each event, on the clock of `time`.
        source: The file that the trial came from.
        others: The file's other numeric columns, each as its times (on the clock of `time`) and its values.
        measured_posture: The mean recorded joint angles in rad by which the arm's shoulder was placed, if it was.
        number: Its place in the experiment, from 1, once a fit has counted the trials.
        chain: The limb's joints and nominal masses, if `[arm] chain` gives them.
    """

    name: str
    time: Array
    signals: Mapping[str, Array]
    arm: Arm
    labels: Mapping[str, str] = field(default_factory=dict)
    events: Mapping[str, float] = field(default_factory=dict)
    source: str = ""
    others: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)
    measured_posture: Pair | None = None
    number: int = 0
    chain: SpatialChain | None = None

    def __repr__(self) -> str:
        return f"<Trial {self.name}: {len(self.time)} samples of {', '.join(self.signals)}>"

    @property
    def place(self) -> str:
        """How a message refers to this trial."""
        return f"{self.source}, trial {self.name}" if self.source else f"trial {self.name}"

    @functools.cached_property
    def _even_step(self) -> float | None:
        return resampling.even_step(self.time) if len(self.time) > 1 else None

    @functools.cached_property
    def step(self) -> float:
        """The sampling interval in s."""
        return self._even_step or resampling.typical_step(self.time)

    @functools.cached_property
    def unperturbed(self) -> bool:
        """Whether the trial is labelled as one without a push."""
        return self.labels.get("perturbation", "").casefold() == UNPERTURBED

    @property
    def fingerprint(self) -> bytes:
        """A few rounded samples, which are the same for a copy of this trial, even after a trip through text."""
        stride = len(self.time) // _FINGERPRINT_SAMPLES + 1
        names = sorted(self.signals.keys() - {"command", *VERTICAL})
        samples = np.concatenate([self.signals[name][::stride] for name in names], axis=1)
        rounded = np.rint(samples * _FINGERPRINT_SCALE) + 0.0  # adding zero turns −0.0 into 0.0, whose bytes differ
        return rounded.tobytes()

    def having(self, **signals: Array) -> "Trial":
        """Return this trial with these signals added or replaced."""
        return replace(self, signals={**self.signals, **signals})

    def on_the_same_clock(self, name: str, signals: Mapping[str, Array], labels: Mapping[str, str]) -> "Trial":
        """Return another trial with these times and this arm."""
        return Trial(name, self.time, signals, self.arm, labels)

    def part(self, samples: slice | Array) -> "Trial":
        """Return this trial with only these samples, given as a slice, a mask or indices."""
        signals = {name: values[samples] for name, values in self.signals.items()}
        return replace(self, time=self.time[samples], signals=signals)

    def at(self, time: Array) -> "Trial":
        """Return this trial interpolated to other times."""
        signals = {name: resampling.interpolate(self.time, values, time) for name, values in self.signals.items()}
        return replace(self, time=time, signals=signals)

    def even_pieces(self, step: float) -> list["Trial"]:
        """Split the trial at its long gaps, and return the pieces, each sampled every `step` s."""
        if self._even_step == step or resampling.is_even(self.time, step):
            return [self]
        pieces = []
        for run in resampling.unbroken_runs(self.time, self.step):
            piece = self.part(run)
            if not resampling.is_even(piece.time, step):
                piece = piece.at(resampling.even_times(piece.time, step))
            pieces.append(piece)
        return pieces


def concatenate_signal(pieces: Sequence[Trial], signal: str) -> Array | None:
    """Lay one signal of the pieces end to end, as (channels, samples). Return None unless every piece has it."""
    if any(signal not in piece.signals for piece in pieces):
        return None
    parts = [piece.signals[signal].T for piece in pieces]
    # Without `out`, the result would keep the parts' transposed layout, and a channel would not be contiguous.
    result = np.empty((len(parts[0]), sum(part.shape[1] for part in parts)))
    return np.concatenate(parts, axis=1, out=result)


def recorded_angles(pieces: Sequence[Trial]) -> Array | None:
    """Return the pieces' unwrapped angles, (joints, samples) in rad, and refuse any that look like degrees."""
    angle = concatenate_signal(pieces, "angle")
    if angle is None:
        return None
    typical = np.median(np.abs(angle[:, ::_ANGLE_CHECK_STRIDE]), axis=1).max()
    if typical > MAX_TYPICAL_ANGLE:
        raise ArmidError(
            f"{pieces[0].source or pieces[0].place}: the angles are around {typical:.3g} rad, which looks like degrees. "
            'Set [units] angle = "deg".'
        )
    return unwrap_angles(angle, pieces)


def unwrap_angles(angle: Array, pieces: Sequence[Trial]) -> Array:
    """Remove from each piece of `angle` (joints, samples) the jumps of 2π that an encoder or an arctangent makes."""
    if np.ptp(angle, axis=1).max() < _MIN_WRAPPED_RANGE:
        return angle
    ends = np.cumsum([len(piece.time) for piece in pieces])
    parts = np.split(angle, ends[:-1], axis=1)
    return np.concatenate([np.unwrap(part, discont=MIN_WRAP_JUMP) for part in parts], axis=1)
