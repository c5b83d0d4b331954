"""The spectral method: the impedance at each frequency, and a parametric fit over a band that is weighted by the noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armid.arrays import Array, Pair
from armid.estimation.methods.linear import linear_remedy
from armid.estimation.methods.result import MethodResult
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.instruments import command_instrument, has_command, make_instrument, model_instrument
from armid.estimation.solving.moments import cross_products, jackknife, solve
from armid.results.traces import Response

# In s. The method needs one unbroken stretch of perturbation this long.
_SHORTEST_TRIAL = 3.0
# In s. Welch's frames for the impedance take the first of these lengths that serves. A multisine has separate lines on
# each axis, and needs frames so short that one bin holds a line of each.
_FRAME_LENGTHS = (4.0, 2.0, 1.0)
# In s. The frames for the residual's spectrum are short, since weights need a steady estimate more than a fine one.
_NOISE_FRAME_LENGTH = 1.0
# A frame is no longer than the data over this number, and starts a third of its length after the last.
_FEWEST_FRAMES = 5
_HOPS_PER_FRAME = 3

# A frequency is excited where the reference has this share of its peak power.
_EXCITED = 0.01
# The impedance needs every axis excited at this share of the excited frequencies, and at so many at least.
_SHARE_ON_EVERY_AXIS = 0.5
_FEWEST_FREQUENCIES = 4
# Without [fit] band, the impedance is sought up to this multiple of the cutoff, and the parameters are fitted up to so
# many Hz beyond the last frequency at which it was measured.
_HIGHEST_OVER_CUTOFF = 1.5
_BAND_MARGIN = 0.5

# White noise is added to the residual's spectrum, so that no frequency gets an unbounded weight: this share of that
# spectrum's mean, and for noise-free data this share of the load's variance.
_NOISE_FLOOR = 1e-4
_ROUNDING_FLOOR = 1e-7
# In s. A taper this long keeps the jump between a segment's two ends from leaking over the band.
_TAPER = 0.2


class _Spectra(NamedTuple):
    """The cross-spectral matrices `density` (frequencies, channels, channels) at each `frequency` in Hz, unnormalised."""

    frequency: Array
    density: Array


def spectral(problem: Problem) -> MethodResult:
    """Solve Σ_f Zᴴ S⁻¹ (τ − W θ) = 0 over the band.

    Z holds the first-stage fitted values from the command, and S is the spectrum of an unweighted fit's residual.
    """
    _check_suitable(problem)
    layout = problem.layout
    unweighted = [trial_set.equations.data for trial_set in problem.trial_sets]
    fitted_values = [_first_stage(trial_set) for trial_set in problem.trial_sets]
    start = solve(cross_products(problem, fitted_values, unweighted), layout)
    responses = {cell: _measure_response(problem, cell) for cell in layout.columns}

    data = []
    instruments = []
    for trial_set, fitted in zip(problem.trial_sets, fitted_values, strict=True):
        equations = trial_set.equations
        band = problem.options.band or (0.0, responses[trial_set.cell].frequency[-1] + _BAND_MARGIN)
        weights = _inverse_root_spectrum(equations, equations.residual(start[layout.columns[trial_set.cell]]))
        weighted = _filter_in_band(np.concatenate([equations.data, fitted], axis=2), equations, weights, band)
        weighted_data, weighted_fitted = np.split(weighted, 2, axis=2)
        data.append(weighted_data)
        source = "motion" if trial_set.motion_is_imposed else "command"
        instruments.append(make_instrument(source, weighted_fitted, weighted_data))
    moments = cross_products(problem, [instrument.predicted for instrument in instruments], data)
    return MethodResult(jackknife(moments, layout), tuple(instruments), responses=tuple(responses.values()))


def _check_suitable(problem: Problem) -> None:
    remedy = linear_remedy(problem)
    for trial_set in problem.trial_sets:
        equations = trial_set.equations
        if not (trial_set.motion_is_imposed or has_command(trial_set)):
            cause = f"needs {problem.model.limb.commands} as its reference, which the trials{trial_set.where} lack"
            raise problem.refusal("spectral", cause, remedy)
        longest = equations.segments.length.max() * equations.interval
        if equations.mean_subtracted or longest < _SHORTEST_TRIAL:
            cause = f"needs continuous perturbation of one posture for over {_SHORTEST_TRIAL:g} s"
            raise problem.refusal("spectral", cause, remedy)


def _first_stage(trial_set: TrialSet) -> Array:
    """Return the trial set's data as the command predicts them. An imposed motion is its own instrument."""
    data = trial_set.equations.data
    if trial_set.motion_is_imposed:
        return data
    return model_instrument(trial_set, data, first_stage=command_instrument).predicted


def _welch(segments: Sequence[Array], interval: float, frame_length: float) -> _Spectra:
    """Estimate cross-spectra by Welch's method, with Hann windows, and with each frame's mean removed.

    Args:
        segments: Unbroken signals, each (channels, rows). One that is shorter than a frame is passed over.
        interval: The time between rows in s.
        frame_length: In s, if the segments are long enough for that.
    """
    lengths = [segment.shape[1] for segment in segments]
    size = min(round(frame_length / interval), max(lengths), sum(lengths) // _FEWEST_FRAMES)
    frames_by_segment = []
    for segment in segments:
        if segment.shape[1] >= size:
            frames_by_segment.append(sliding_window_view(segment, size, axis=1)[:, :: size // _HOPS_PER_FRAME])
    frames = np.concatenate(frames_by_segment, axis=1)  # (channels, frames, size)
    window = np.hanning(size + 2)[1:-1]  # without its two zeros
    transforms = np.fft.rfft((frames - frames.mean(axis=2, keepdims=True)) * window)
    density = np.einsum("isf,jsf->fij", transforms, transforms.conj()) / frames.shape[1]
    return _Spectra(np.fft.rfftfreq(size, interval), density)


def _measure_response(problem: Problem, cell: str) -> Response:
    """Measure one cell's impedance S_τr S_qr⁻¹, from the cross-spectra of load τ and position q with the reference r.

    The reference holds none of the subject's noise, so a robot that yields does not bias the result.
    """
    trial_sets = [trial_set for trial_set in problem.trial_sets if trial_set.cell == cell]
    segments = []
    for trial_set in trial_sets:
        equations = trial_set.equations
        channels = np.vstack([equations.position, equations.load, _reference(trial_set)])
        segments += equations.segments.split(channels, axis=1)
    axes = len(problem.model.limb.axes)
    positions = slice(0, axes)
    loads = slice(axes, 2 * axes)
    references = slice(2 * axes, None)

    frequency, density = _excited_spectra(problem, segments, trial_sets[0].equations.interval, references)
    impedance = density[:, loads, references] @ np.linalg.pinv(density[:, positions, references])
    multiple_coherence, partial_coherence = _coherences(density, axes)
    return Response(cell, frequency, impedance, multiple_coherence, partial_coherence)


def _reference(trial_set: TrialSet) -> Array:
    """Return the command (channels, rows) or, where the motion is imposed, the position's change from row to row.

    The position itself would not do, since its spectrum falls too steeply to pick a band by.
    """
    equations = trial_set.equations
    if not trial_set.motion_is_imposed and equations.command is not None:
        return equations.command[:, equations.command_rows]
    by_segment = equations.segments.split(equations.position, axis=1)
    return np.hstack([np.diff(position, prepend=position[:, :1]) for position in by_segment])


def _excited_spectra(problem: Problem, segments: Sequence[Array], interval: float, references: slice) -> _Spectra:
    """Return the spectra at the frequencies where the `references` among the channels excite every axis independently.

    They do where as many eigenvalues of their spectral matrix stand out as the limb has axes.
    """
    axes = len(problem.model.limb.axes)
    low, high = problem.options.band or (0.0, _HIGHEST_OVER_CUTOFF * problem.options.cutoff)
    for frame_length in _FRAME_LENGTHS:
        frequency, density = _welch(segments, interval, frame_length)
        reference_density = density[:, references, references]
        sizes = np.sqrt(np.einsum("fii->i", reference_density).real) + 1e-100
        powers = np.linalg.eigvalsh(reference_density / np.outer(sizes, sizes))  # in ascending order
        threshold = _EXCITED * powers.max()
        in_band = (frequency > 0) & (frequency >= low) & (frequency <= high)
        on_some_axis = in_band & (powers[:, -1] > threshold)
        on_every_axis = in_band & (powers[:, -axes] > threshold)
        if on_every_axis.sum() >= max(_SHARE_ON_EVERY_AXIS * on_some_axis.sum(), _FEWEST_FREQUENCIES):
            return _Spectra(frequency[on_every_axis], density[on_every_axis])
    cause = (
        f"needs an independent input on every axis, with power between {low:g} and {high:g} Hz, and finds too little"
    )
    raise problem.refusal("spectral", cause, "another [fit] band, or method iv")


def _coherences(density: Array, axes: int) -> tuple[Array, Array]:
    """Return the multiple coherence (frequencies, loads) and the partial coherence (frequencies, loads, positions).

    Let S be the spectral matrix of all positions and one load τ, and P its inverse. The multiple coherence is
    1 − 1 / (S_ττ P_ττ), and the partial coherence with position j is |P_τj|² / (P_jj P_ττ).
    """
    multiple = np.empty((len(density), axes))
    partial = np.empty((len(density), axes, axes))
    for axis in range(axes):
        channels = [*range(axes), axes + axis]
        matrix = density[:, channels][:, :, channels]
        inverse = np.linalg.inv(matrix * (1 + 1e-12 * np.eye(axes + 1)))  # noise-free data would make it singular
        diagonal = np.einsum("fii->fi", inverse).real
        multiple[:, axis] = 1 - 1 / (matrix[:, -1, -1].real * diagonal[:, -1])
        partial[:, axis] = np.abs(inverse[:, -1, :-1]) ** 2 / (diagonal[:, :-1] * diagonal[:, -1:])
    return np.clip(multiple, 0, 1), np.clip(partial, 0, 1)


def _inverse_root_spectrum(equations: Equations, residual: Array) -> _Spectra:
    """Return S^(−1/2) at each frequency, for the spectrum S of the `residual` (axes, rows)."""
    frequency, noise = _welch(equations.segments.split(residual, axis=1), equations.interval, _NOISE_FRAME_LENGTH)
    noise[0] = noise[1].real  # each frame's mean was removed, so 0 Hz has no estimate
    mean_power = np.einsum("fii->i", noise).real / len(noise)
    noise += np.diag(_NOISE_FLOOR * mean_power + _ROUNDING_FLOOR * equations.load.var(axis=1))
    powers, directions = np.linalg.eigh(noise)
    return _Spectra(frequency, (directions / np.sqrt(powers)[:, None]) @ directions.conj().swapaxes(1, 2))


def _filter_in_band(data: Array, equations: Equations, weights: _Spectra, band: Pair) -> Array:
    """Multiply the transform of `data` (axes, rows, columns) by the `weights` inside the band, and by 0 outside it.

    The result is transformed back to time, where the jackknife can leave blocks out.
    """
    axes = len(data)
    entries = weights.density.reshape(len(weights.frequency), -1).T  # (axes², frequencies)
    filtered = []
    for segment in equations.segments.split(data, axis=1):
        length = segment.shape[1]
        frequency = np.fft.rfftfreq(length, equations.interval)
        gain = np.array([np.interp(frequency, weights.frequency, entry) for entry in entries]).reshape(axes, axes, -1)
        in_band = (frequency > 0) & (frequency >= band[0]) & (frequency <= band[1])
        gain[..., ~in_band] = 0
        transform = np.fft.rfft(segment * _taper(length, equations.interval)[:, None], axis=1)
        filtered.append(np.fft.irfft(np.einsum("ijf,jfc->ifc", gain, transform), length, axis=1))
    return np.concatenate(filtered, axis=1)


def _taper(length: int, interval: float) -> Array:
    """Return a window for so many rows that is 1, apart from a rise like sin² at each end."""
    rows_from_start = np.arange(1, length + 1)
    time_from_edge = np.minimum(rows_from_start, rows_from_start[::-1]) * interval
    return np.sin(np.pi / 2 * np.minimum(time_from_edge / _TAPER, 1)) ** 2
