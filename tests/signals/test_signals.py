"""The filters, the segments and the onsets, against plain calculations and known frequency responses."""

import numpy as np
import pytest
from scipy import signal

from armid.signals import onsets, resampling, smoothing
from armid.signals.lagging import delayed, filtered, first_order_lag
from armid.signals.segments import Segments


def segments_of(lengths):
    """Return one segment for each trial, with these lengths."""
    return Segments(np.arange(len(lengths)), np.zeros(len(lengths), dtype=int), np.array(lengths))


@pytest.mark.parametrize(("cutoff", "rate"), [(13, 1000), (13, 200), (3.5, 250)])
def test_the_smoother_is_3_db_down_at_its_cutoff(cutoff, rate):
    _, response = signal.freqz(smoothing.smoothing_kernel(cutoff, 1 / rate), worN=[0, cutoff], fs=rate)
    assert np.allclose(np.abs(response), [1, 0.5**0.5], atol=2e-3)


@pytest.mark.parametrize("rate", [100, 200, 1000])
def test_derivatives_of_a_sine(rate):
    omega = 2 * np.pi * 10
    phase = omega * np.arange(rate) / rate
    first, second = smoothing.derivatives(np.sin(phase)[:, None], 1 / rate)
    inner = slice(rate // 10, -rate // 10)
    assert np.abs(first[inner, 0] / omega - np.cos(phase[inner])).max() < 1e-3
    assert np.abs(second[inner, 0] / omega**2 + np.sin(phase[inner])).max() < 1e-3


def test_the_noise_level_ignores_a_smooth_signal_and_needs_four_samples():
    noise = np.random.default_rng(0).normal(size=(5000, 2)) * [0.01, 0.3]
    values = 10 * np.sin(np.arange(5000) / 100)[:, None] + noise
    assert smoothing.noise_level(values) == pytest.approx([0.01, 0.3], rel=0.05)
    assert np.array_equal(smoothing.noise_level(values[:3]), [np.nan, np.nan], equal_nan=True)


def test_rounded_time_stamps_are_restored_but_real_jitter_is_kept():
    time = np.arange(200) / 120
    assert np.abs(resampling.undo_rounding(time.round(3)) - time).max() < 3e-5
    with_a_gap = np.delete(time, 50).round(3)
    jittered = time + np.random.default_rng(0).uniform(0, 1e-3, 200)
    for uneven in (with_a_gap, jittered):
        assert np.array_equal(resampling.undo_rounding(uneven), uneven)


def test_onset_of_a_noisy_ramp_and_none_in_noise():
    time = np.arange(800) / 1000
    noise = np.random.default_rng(0).normal(0, 0.1, (800, 2))
    ramp = np.clip((time - 0.3) / 0.03, 0, 1)[:, None] * [4, -4]
    assert onsets.find_onset(time, 10 + ramp + noise) == pytest.approx(0.3, abs=0.003)
    assert onsets.find_onset(time, noise) is None


@pytest.mark.parametrize(
    ("apply", "samples", "response"),
    [(delayed, -1.3, np.exp(0.4j * 1.3)), (first_order_lag, 5, 1 / (1 + 0.4j * 5))],
)
def test_a_delay_and_a_lag_have_their_frequency_response_in_every_segment(apply, samples, response):
    segments = segments_of([300, 0, 200])
    steps = np.r_[0:300, 0:200]
    wave = np.exp(0.4j * steps)
    settled = (steps > 60) & (steps < 190)
    assert np.allclose(
        apply(wave.real[None], segments, samples)[0, settled], (response * wave).real[settled], atol=1e-3
    )
    # A constant in each segment stays as it is, so nothing leaks in from a neighbour.
    constants = segments.segment_of.astype(float)
    assert np.allclose(apply(constants[None], segments, samples), constants)


@pytest.mark.parametrize("lengths", [[40] * 12, [40] * 2, [40, 25, 3], [3] * 12])
@pytest.mark.parametrize("first_lag", [-9, -2, 0, 4])
def test_a_filter_holds_each_segments_ends(lengths, first_lag):
    random = np.random.default_rng(0)
    segments = segments_of(lengths)
    values = random.normal(size=(2, sum(lengths)))
    taps = random.normal(size=6)
    expected = []
    for segment in segments.split(values, axis=1):
        length = segment.shape[1]
        sources = np.arange(length)[:, None] - first_lag - np.arange(len(taps))
        expected.append(segment[:, np.clip(sources, 0, length - 1)] @ taps)
    assert np.allclose(filtered(values, segments, taps, first_lag), np.hstack(expected))
