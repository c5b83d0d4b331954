"""What a fit keeps of the data: each trial's load beside its prediction, and the measured impedance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armid.arrays import Array


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """One trial's smoothed load, less its mean, beside the load that the fit predicts.

    Attributes:
        time: (rows,) in s from the trial's alignment.
        measured: (rows, axes): torque in N m, or force in N.
        predicted: (rows, axes).
        reflex: (rows, axes): the part of the prediction that is due to a reflex, if one was fitted.
    """

    trial: str
    cell: str
    perturbation: str
    time: Array
    measured: Array
    predicted: Array
    reflex: Array | None = None

    def __repr__(self) -> str:
        return f"<Trace of trial {self.trial}: {len(self.time)} rows>"


@dataclass(frozen=True, eq=False, repr=False)
class Stretch:
    """One trial of a joint that was moved far. Unlike a `Trace`, it keeps the torque's level. All is smoothed, and in SI.

    Attributes:
        angle: (rows,).
        speed: (rows,).
        torque: (rows,) the measured torque, less that of the inertia and of any fitted weight.
        viscous: (rows,) the part of it that the fit puts down to damping and friction.
        reflex: (rows,) the reflex's part.
        offset: The mean of the torque that the whole model leaves unexplained.
        mean_columns: (the cell's parameters,) the means of the regressor's columns, by which the offset depends on those.
    """

    trial: str
    cell: str
    perturbation: str
    angle: Array
    speed: Array
    torque: Array
    viscous: Array
    reflex: Array
    offset: float
    mean_columns: Array


@dataclass(frozen=True, eq=False, repr=False)
class Response:
    """One cell's measured impedance, from the spectral method (Perreault, Kirsch and Acosta, 1999).

    Attributes:
        frequency: (frequencies,) in Hz.
        impedance: (frequencies, axes, axes), complex: load over position, in N m/rad or N/m.
        coherence: (frequencies, axes), from 0 to 1: of each load with all positions.
        partial_coherence: (frequencies, axes, axes): of each load with one position, given the rest.
    """

    cell: str
    frequency: Array
    impedance: Array
    coherence: Array
    partial_coherence: Array

    def __repr__(self) -> str:
        band = f"{self.frequency[0]:.3g} to {self.frequency[-1]:.3g} Hz"
        return f"<Response: {len(self.frequency)} frequencies from {band}>"

    def to_dict(self) -> dict[str, Any]:
        """Return its form in a saved fit. JSON has no complex numbers, so the impedance is in two parts."""
        return {
            "cell": self.cell,
            "frequency": self.frequency.tolist(),
            "real": self.impedance.real.tolist(),
            "imag": self.impedance.imag.tolist(),
            "coherence": self.coherence.tolist(),
            "partial_coherence": self.partial_coherence.tolist(),
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Response":
        """Build it from what `to_dict` returned."""
        return cls(
            cell=saved["cell"],
            frequency=np.array(saved["frequency"]),
            impedance=np.array(saved["real"]) + 1j * np.array(saved["imag"]),
            coherence=np.array(saved["coherence"]),
            partial_coherence=np.array(saved["partial_coherence"]),
        )


def variance_accounted_for(traces: Sequence[Trace]) -> float:
    """Return 1 − Σ (measured − predicted)² / Σ measured², with the sums over all trials, rows and axes."""
    measured = np.concatenate([trace.measured for trace in traces])
    predicted = np.concatenate([trace.predicted for trace in traces])
    return float(1 - np.square(measured - predicted).sum() / np.square(measured).sum())
