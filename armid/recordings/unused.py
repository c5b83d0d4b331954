"""Keeps the channels that the setup's model does not use from changing what is read.

They stay in the recording where they are whole, since a later `fit` may ask for another model. But they are never a reason
to refuse a file, to leave out a sample or to warn of damage.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from armid.columns import CHANNELS, SIGNALS
from armid.setup import Setup
from armid.signals.trial import Trial

_AT_THE_HAND = frozenset((*SIGNALS["position"], *SIGNALS["force"]))


def unused_channels(present: Collection[str], setup: Setup) -> frozenset[str]:
    """Return the names of the channels that the model has no use for, given those that a recording has."""
    if setup.model.joints:  # Only what it uses is read at all.
        return frozenset()
    if setup.model.limb().is_at_hand:
        mixes_the_axes = setup.sensor.rotation_deg or setup.sensor.on_link or setup.robot.motors
        has_one_axis = setup.model.axes == "x" and {"x", "fx"}.issubset(present) and not mixes_the_axes
        return frozenset(("y", "fy")) if has_one_axis else frozenset()
    is_one_joint = {"q1", "tau1"}.issubset(present) and {"q2", "tau2"}.isdisjoint(present)
    return _AT_THE_HAND if is_one_joint and not _AT_THE_HAND.issubset(present) else frozenset()


def without_unused(trial: Trial, setup: Setup) -> Trial:
    """Return the trial with only the channels that the model uses."""
    channels = {signal: CHANNELS[signal][: values.shape[1]] for signal, values in trial.signals.items()}
    unused = unused_channels([name for names in channels.values() for name in names], setup)
    if not unused:
        return trial
    signals = {}
    for signal, names in channels.items():
        used_count = sum(name not in unused for name in names)
        if used_count:
            signals[signal] = trial.signals[signal][:, :used_count]
    return replace(trial, signals=signals)


def with_unused(repaired: Trial, original: Trial) -> Trial:
    """Put back the channels that `without_unused` took from the `original`, at the samples that are left of it."""
    signals = {}
    for signal, values in original.signals.items():
        used = repaired.signals.get(signal, np.empty((len(repaired.time), 0)))
        if used.shape[1] < values.shape[1]:
            samples = np.searchsorted(original.time, repaired.time)
            used = np.hstack([used, values[samples, used.shape[1] :]])
        signals[signal] = used
    return replace(repaired, signals=signals)
