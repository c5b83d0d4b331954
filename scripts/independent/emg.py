"""Raw EMG with bursts of a known size and onset: band-limited noise, times an envelope. It shares no code with armid."""

import numpy as np
import pandas as pd
from scipy import signal


def envelope(time, onset, height, rise, width=0.06):
    """The mean rectified EMG as a multiple of its baseline, at times in s from the perturbation. A rise of 0 is a step."""
    up = np.clip((time - onset) / max(rise, 1e-9), 0, 1)
    down = np.clip((time - onset - width) / 0.02, 0, 1)
    return 1 + height * (up - down)


def raw(time, level, random, artefact=0.0):
    """Noise from 20 to 450 Hz whose mean size is 50 µV times `level`, on an offset and a slow artefact of movement."""
    rate = 1 / (time[1] - time[0])
    noise = signal.sosfilt(
        signal.butter(4, [20, 450], "bandpass", fs=rate, output="sos"), random.normal(size=len(time) + 500)
    )
    return 5e-5 * (level * noise[500:] / np.abs(noise).mean() + 3 + artefact * np.sin(2 * np.pi * 3 * time))


def with_emg(table, bursts, random, rate=2000, onset=0.15, variability=0.2):
    """Add rows of the column "biceps" at its own rate. `bursts` has the onset, height and rise for each perturbation."""
    tables = [table]
    for (trial, perturbation), rows in table.groupby(["trial", "perturbation"], sort=False):
        time = np.arange(round(rows["time"].max() * rate)) / rate
        latency, height, rise = bursts[perturbation]
        height *= np.exp(variability * random.normal() - variability**2 / 2)
        level = np.exp(0.1 * random.normal()) * envelope(time - onset, latency, max(height, -0.95), rise)
        labels = rows.iloc[0].filter(["condition", "posture"]).to_dict() | {
            "trial": trial,
            "perturbation": perturbation,
        }
        tables.append(pd.DataFrame({"time": time, "biceps": raw(time, level, random, artefact=1.0), **labels}))
    merged = pd.concat(tables).assign(time=lambda rows: rows["time"].round(7))
    return (
        merged.groupby(["trial", "time"], sort=False)
        .first()
        .reset_index()
        .sort_values(["trial", "time"], key=pd.to_numeric)
    )
