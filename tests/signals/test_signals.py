import numpy as np
import pytest
from scipy import signal

from armid.arrays import cos_and_sin
from armid.signals import onsets, resampling, smoothing
from armid.signals.lagging import delayed, first_order_lag
from armid.signals.segments import Segments


@pytest.mark.parametrize(("cutoff", "rate"), [(13, 1000), (13, 200), (3.5, 250)])
def test_the_smoother_is_3_db_down_at_its_cutoff(cutoff, rate):
    _, response = signal.freqz(smoothing.smoothing_kernel(cutoff, 1 / rate), worN=[0, cutoff], fs=rate)
    assert np.allclose(np.abs(response), [1, 0.5**0.5], atol=2e-3)


@pytest.mark.parametrize("rate", [100, 200, 1000])
def test_derivatives_of_a_sine(rate):
    time, omega = np.arange(rate) / rate, 2 * np.pi * 10
    inner = slice(rate // 10, -rate // 10)
    first, second = (values[inner] for values in smoothing.derivatives(np.sin(omega * time)[:, None], 1 / rate))
    assert np.abs(first[:, 0] / omega - np.cos(omega * time[inner])).max() < 1e-3
    assert np.abs(second[:, 0] / omega**2 + np.sin(omega * time[inner])).max() < 1e-3


def test_rounded_time_stamps_are_restored_but_real_jitter_is_kept():
    time = np.arange(200) / 120
    assert np.abs(resampling.without_rounding(time.round(3)) - time).max() < 3e-5
    for uneven in (np.delete(time, 50).round(3), time + np.random.default_rng(0).uniform(0, 1e-3, 200)):
        assert np.array_equal(resampling.without_rounding(uneven), uneven)


def test_onset_of_a_noisy_ramp_and_none_in_noise():
    time = np.arange(800) / 1000
    noise = np.random.default_rng(0).normal(0, 0.1, (800, 2))
    ramp = np.clip((time - 0.3) / 0.03, 0, 1)[:, None] * [4, -4]
    assert onsets.find_onset(time, 10 + ramp + noise) == pytest.approx(0.3, abs=0.003)
    assert onsets.find_onset(time, noise) is None


def test_a_delay_and_a_lag_have_their_frequency_response_in_every_run():
    runs, steps = Segments(np.arange(3), np.zeros(3, dtype=int), np.array([300, 0, 200])), np.r_[0:300, 0:200]
    wave, settled = np.exp(0.4j * steps), (steps > 60) & (steps < 190)
    for response, change in (
        (np.exp(0.4j * 1.3), lambda values: delayed(values, runs, -1.3)),
        (1 / (1 + 0.4j * 5), lambda values: first_order_lag(values, runs, 5)),
    ):
        assert np.allclose(change(wave.real[None])[0, settled], (response * wave).real[settled], atol=1e-3)
        assert np.allclose(change(runs.owner[None] * 1.0), runs.owner)


def test_cosine_and_sine_by_the_half_angle_are_numpys():
    angles = np.append(np.random.default_rng(0).uniform(-20, 20, 1000), np.pi * np.arange(-4, 5) / 2)
    assert np.abs(np.array(cos_and_sin(angles)) - [np.cos(angles), np.sin(angles)]).max() < 1e-15
