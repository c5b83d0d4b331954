"""The frequency domain: the measured impedance, and a parametric fit over a band, weighted by the noise."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armid.arrays import Array
from armid.estimation.methods.linear import linear_remedy
from armid.estimation.methods.solution import MethodResult
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.command_filter import from_command
from armid.estimation.solving.instruments import Instrument, has_command, model_instrument, scored
from armid.estimation.solving.moments import cross_products, jackknife, solve
from armid.results.traces import Response

SHORTEST_TRIAL = 3.0  # s
_SEGMENTS = (4.0, 2.0, 1.0)  # s; a multisine's two axes need one short enough to hold a line of each
_NOISE_SEGMENT = 1.0  # s
_FEWEST_SEGMENTS = 5
_EXCITED = 0.01  # of the command's peak power


def spectral(problem: Problem) -> MethodResult:
    """Solves Σ_f Zᴴ S⁻¹ (τ − W θ) = 0 over the band, where S is the residual's spectrum and Z comes from the command."""
    instead = linear_remedy(problem)
    for trial_set in problem.trial_sets:
        if not (trial_set.motion_is_imposed or has_command(trial_set)):
            cause = f"needs {problem.model.limb.commands} as its reference, which the trials{trial_set.where} lack"
            raise problem.refusal("spectral", cause, instead)
        if (
            trial_set.equations.mean_subtracted
            or trial_set.equations.segments.length.max() * trial_set.equations.interval < SHORTEST_TRIAL
        ):
            raise problem.refusal(
                "spectral", f"needs continuous perturbation of one posture for over {SHORTEST_TRIAL:g} s", instead
            )
    layout, plain = problem.layout, [trial_set.equations.data for trial_set in problem.trial_sets]
    predictions = [
        own if g.motion_is_imposed else model_instrument(g, own, best=_from_command).predicted
        for g, own in zip(problem.trial_sets, plain, strict=True)
    ]
    start = solve(cross_products(problem, predictions, plain), layout)
    responses = [_response(problem, [g for g in problem.trial_sets if g.cell == cell]) for cell in layout.columns]
    data, instruments = [], []
    for trial_set, prediction in zip(problem.trial_sets, predictions, strict=True):
        measured = next(response.frequency for response in responses if response.cell == trial_set.cell)
        residual = trial_set.equations.residual(start[layout.columns[trial_set.cell]])
        band = problem.options.band or (0.0, measured[-1] + 0.5)
        weighted = _weighted(
            np.concatenate([trial_set.equations.data, prediction], axis=2), trial_set.equations, residual, band
        )
        own, predicted = np.split(weighted, 2, axis=2)
        data.append(own)
        instruments.append(scored("motion" if trial_set.motion_is_imposed else "command", predicted, own))
    estimate = jackknife(cross_products(problem, [instrument.predicted for instrument in instruments], data), layout)
    return MethodResult(estimate, tuple(instruments), responses=tuple(responses))


def _from_command(trial_set: TrialSet, data: Array) -> Instrument:
    return scored("command", from_command(trial_set, data), data)


def _cross_spectra(signals: Sequence[tuple[Array, Equations]], seconds: float) -> tuple[Array, Array]:
    """Welch's estimate (frequencies, channels, channels) for signals (channels, rows), with Hann windows."""
    segments = [run for values, rows in signals for run in np.split(values, rows.segments.start[1:], axis=1)]
    lengths, interval = [run.shape[1] for run in segments], signals[0][1].interval
    size = min(round(seconds / interval), max(lengths), sum(lengths) // _FEWEST_SEGMENTS)
    frames = np.concatenate(
        [sliding_window_view(run, size, axis=1)[:, :: size // 3] for run in segments if run.shape[1] >= size], axis=1
    )
    spectra = np.fft.rfft((frames - frames.mean(axis=2, keepdims=True)) * np.hanning(size + 2)[1:-1])
    return np.fft.rfftfreq(size, interval), np.einsum("isf,jsf->fij", spectra, spectra.conj()) / frames.shape[1]


def _reference(trial_set: TrialSet) -> Array:
    """The command or, where the motion is imposed, the velocity: a position's spectrum falls too steeply to pick a band by."""
    rows = trial_set.equations
    if trial_set.motion_is_imposed or rows.command is None:
        return np.hstack(
            [np.diff(run, prepend=run[:, :1]) for run in np.split(rows.position, rows.segments.start[1:], axis=1)]
        )
    return rows.command[:, rows.command_rows]


def _response(problem: Problem, trial_sets: list[TrialSet]) -> Response:
    """Z = S_τr S_qr⁻¹. The command r holds none of the subject's noise, so a robot that yields does not bias it."""
    signals = [(np.vstack([g.equations.position, g.equations.load, _reference(g)]), g.equations) for g in trial_sets]
    axes = len(problem.model.limb.axes)
    positions, loads, commands = slice(axes), slice(axes, 2 * axes), slice(2 * axes, None)
    low, high = problem.options.band or (0.0, 1.5 * problem.options.cutoff)
    for seconds in _SEGMENTS:
        frequency, spectra = _cross_spectra(signals, seconds)
        size = np.sqrt(np.einsum("fii->i", spectra[:, commands, commands]).real) + 1e-100
        weakest, strongest = np.linalg.eigvalsh(spectra[:, commands, commands] / np.outer(size, size)).T[[-axes, -1]]
        excited = (strongest > _EXCITED * strongest.max()) & (frequency >= max(low, 1e-9)) & (frequency <= high)
        kept = excited & (weakest > _EXCITED * strongest.max())
        if kept.sum() >= max(excited.sum() / 2, 4):
            break
    else:
        cause = f"needs an independent input on every axis, with power between {low:g} and {high:g} Hz, and finds too little"
        raise problem.refusal("spectral", cause, "another [fit] band, or method iv")
    spectra = spectra[kept]
    multiple, partial = np.empty((len(spectra), axes)), np.empty((len(spectra), axes, axes))
    for axis in range(axes):
        block = spectra[:, [*range(axes), axes + axis]][:, :, [*range(axes), axes + axis]]
        inverse = np.linalg.inv(block * (1 + 1e-12 * np.eye(axes + 1)))
        diagonal = np.einsum("fii->fi", inverse).real
        multiple[:, axis] = 1 - 1 / (block[:, -1, -1].real * diagonal[:, -1])
        partial[:, axis] = np.abs(inverse[:, -1, :-1]) ** 2 / (diagonal[:, :-1] * diagonal[:, -1:])
    impedance = spectra[:, loads, commands] @ np.linalg.pinv(spectra[:, positions, commands])
    return Response(trial_sets[0].cell, frequency[kept], impedance, np.clip(multiple, 0, 1), np.clip(partial, 0, 1))


def _weighted(data: Array, rows: Equations, residual: Array, band: tuple[float, float]) -> Array:
    """`data` (axes, rows, columns) times S^(−1/2) inside the band, and back in time, where blocks can be left out."""
    frequency, noise = _cross_spectra([(residual, rows)], _NOISE_SEGMENT)
    noise[0] = noise[1].real  # each segment's mean was removed
    noise += np.diag(1e-4 * np.einsum("fii->i", noise).real / len(noise) + 1e-7 * rows.load.var(axis=1))
    powers, directions = np.linalg.eigh(noise)
    root = (directions / np.sqrt(powers)[:, None]) @ directions.conj().swapaxes(1, 2)
    parts = []
    for run in np.split(data, rows.segments.start[1:], axis=1):
        own = np.fft.rfftfreq(run.shape[1], rows.interval)
        weights = np.array([np.interp(own, frequency, entry) for entry in root.reshape(len(root), -1).T])
        weights = weights.reshape(len(data), len(data), -1)
        weights *= (own > 0) & (own >= band[0]) & (own <= band[1])
        # A short taper keeps the jump between a run's two ends from leaking over the band.
        edge = np.minimum(np.arange(run.shape[1]), np.arange(run.shape[1])[::-1]) * rows.interval
        tapered = run * np.sin(np.pi / 2 * np.clip((edge + rows.interval) / 0.2, 0, 1))[:, None] ** 2
        parts.append(
            np.fft.irfft(np.einsum("ijf,jfc->ifc", weights, np.fft.rfft(tapered, axis=1)), run.shape[1], axis=1)
        )
    return np.concatenate(parts, axis=1)
