"""How much of the measured acceleration is noise of the position sensor."""

import numpy as np

from armid.estimation.preparation.equations import Equations
from armid.signals.smoothing import noise_level


def noise_in_acceleration(equations: Equations) -> float:
    """Return the share of the acceleration's variance that is the position's white noise, on the worst axis.

    Least squares loses as large a share of the inertia. Noise of variance σ² is averaged over m samples by the
    decimation, and passes the taps h of the second derivative and the smoother. That leaves σ² Σ h² / m.
    """
    decimated = equations.decimated
    taps = np.convolve(decimated.kernel, decimated.stencils[2])
    noise_variance = noise_level(equations.signals.position.T) ** 2 * (taps @ taps) / decimated.factor
    segment_of = equations.segments.segment_of
    within_segment = segment_of[2:] == segment_of[:-2]
    acceleration = np.diff(equations.position, 2)[:, within_segment] / equations.interval**2
    return float((noise_variance / np.maximum(acceleration.var(axis=1), 1e-300)).max())
