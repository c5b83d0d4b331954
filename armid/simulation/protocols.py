"""What the robot is told to do, and in which order."""

from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.columns import UNPERTURBED
from armid.errors import ArmidError
from armid.simulation.sections import Posture, Protocol

_FREQUENCY_ROUNDING = 1e-9  # Hz, so that a harmonic on the band's edge counts as inside it
_DIRECTION_DECIMALS = 15  # so that the cosine of 90° is exactly 0


@dataclass(frozen=True)
class Schedule:
    """The order of an experiment's trials. Each field has an entry for each trial."""

    posture: Array  # the index into the protocol's `places`
    waveform: Array  # the index into what `commands` returns
    labels: list[dict[str, str]]


def minimum_jerk(time: Array, duration: float) -> Array:
    """Return a ramp from 0 to 1 that is at rest at both ends: 10 s³ − 15 s⁴ + 6 s⁵, with s = time / duration.

    It is 0 before time 0 and 1 after `duration`. A duration of 0 gives a step.
    """
    if duration == 0:
        return (time >= 0).astype(float)
    phase = np.clip(time / duration, 0, 1)
    return phase * phase * phase * (10 + phase * (6 * phase - 15))


def posture_label(posture: Posture) -> str:
    """Return the label of a posture in degrees, such as "q45_60"."""
    return "q" + "_".join(f"{angle:g}" for angle in posture)


def _directions_deg(protocol: Protocol) -> Array:
    return 360 * np.arange(protocol.directions) / protocol.directions


def waveform_names(protocol: Protocol) -> list[str]:
    """Return the label of each perturbation, such as "d45" for a direction or "w1" for a random waveform."""
    if protocol.is_continuous:
        return [f"w{number}" for number in range(1, protocol.waveforms + 1)]
    return [f"d{angle:.4g}" for angle in _directions_deg(protocol)]


def schedule_trials(protocol: Protocol) -> Schedule:
    """Order the trials: at each place in turn, every waveform once for each repeat, and then the catch trials."""
    names = waveform_names(protocol)
    catch_waveform = len(names)
    order = list(range(len(names))) * protocol.repeats + [catch_waveform] * protocol.catch_trials
    names.append(UNPERTURBED)

    places = protocol.places
    place_key = "movement" if protocol.kind == "reach" else "posture"
    labels = []
    for place in places:
        place_labels = {place_key: posture_label(place)} if len(places) > 1 else {}
        for waveform in order:
            labels.append({"perturbation": names[waveform]} | place_labels)
    return Schedule(
        posture=np.repeat(np.arange(len(places)), len(order)),
        waveform=np.tile(order, len(places)),
        labels=labels,
    )


def commands(protocol: Protocol, intervals: int, step: float) -> Array:
    """Return each waveform at the times 0, step, ..., intervals × step, in s.

    Returns:
        Shape (waveforms, intervals + 1, joints), in N, m or N m according to the drive. If there are catch trials, a
        last waveform is zero.
    """
    if protocol.is_clinical:
        raise ArmidError(f"a {protocol.kind} has no table of commands. Use armid simulate or armid validate on it.")
    if protocol.is_continuous:
        waveforms = _continuous_waveforms(protocol, intervals, step)
    else:
        waveforms = _pulses_or_steps(protocol, step * np.arange(intervals + 1))
    if protocol.catch_trials:
        return np.concatenate([waveforms, np.zeros_like(waveforms[:1])])
    return waveforms


def _pulses_or_steps(protocol: Protocol, time: Array) -> Array:
    """Return a pulse or a step in each direction, with minimum-jerk edges: shape (directions, times, joints)."""
    profile = minimum_jerk(time - protocol.onset, protocol.rise)
    if protocol.kind != "step":
        profile -= minimum_jerk(time - protocol.onset - protocol.width, protocol.rise)
    angles = np.radians(_directions_deg(protocol))
    unit_vectors = np.column_stack([np.cos(angles), np.sin(angles)]).round(_DIRECTION_DECIMALS)
    peaks = protocol.amplitude * unit_vectors[:, : protocol.joints]
    return (peaks[:, :, None] * profile).swapaxes(1, 2)


def _continuous_waveforms(protocol: Protocol, intervals: int, step: float) -> Array:
    """Return band-limited signals that fade in over the rise time, with the amplitude as each axis's root mean square."""
    fade_in = minimum_jerk(step * np.arange(intervals + 1), protocol.rise)
    signals = _band_limited(protocol, intervals, step) * fade_in[:, None]
    root_mean_square = np.sqrt(np.mean(signals**2, axis=1, keepdims=True))
    return protocol.amplitude * signals / root_mean_square


def _band_limited(protocol: Protocol, intervals: int, step: float) -> Array:
    """Return sums of the harmonics of the trial's length that lie in the band: shape (waveforms, intervals + 1, joints).

    A stochastic input weights each harmonic by a complex normal draw. A multisine keeps only the phases of those draws.
    """
    frequencies = np.fft.rfftfreq(intervals, step)
    low, high = protocol.band
    lowest = max(low - _FREQUENCY_ROUNDING, _FREQUENCY_ROUNDING)  # never the constant term
    harmonics = np.flatnonzero((frequencies >= lowest) & (frequencies <= high + _FREQUENCY_ROUNDING))

    shape = (protocol.waveforms, len(harmonics), protocol.joints)
    draws = np.random.default_rng(protocol.waveform_seed).standard_normal((*shape, 2))
    weights = draws[..., 0] + 1j * draws[..., 1]
    if protocol.kind == "multisine":
        # The axes take turns at the harmonics, which makes them exactly uncorrelated. The next waveform swaps the turns.
        waveform, harmonic, axis = np.indices(shape)
        has_turn = (waveform + harmonic + axis) % protocol.joints == protocol.joints - 1
        weights = np.where(has_turn, weights / np.abs(weights), 0)

    spectrum = np.zeros((protocol.waveforms, len(frequencies), protocol.joints), dtype=complex)
    spectrum[:, harmonics] = weights
    period = np.fft.irfft(spectrum, intervals, axis=1)
    return np.concatenate([period, period[:, :1]], axis=1)
