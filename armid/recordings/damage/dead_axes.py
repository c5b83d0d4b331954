"""An axis that shows nothing throughout."""

from collections.abc import Iterator, Sequence

import numpy as np

from armid.columns import SIGNALS
from armid.errors import Notice
from armid.recordings.damage.channels import is_noisy
from armid.signals.smoothing import noise_level
from armid.signals.trial import Trial

_FEWEST = 24  # samples


def report_dead_channels(trials: Sequence[Trial], vertical: bool) -> Iterator[Notice]:
    """An axis that shows nothing but its noise, while the others show the pushes."""
    for names in (["position", "z"], ["angle"], ["force", "fz"], ["torque"]):
        having = [trial for trial in trials if names[0] in trial.signals and len(trial.time) > _FEWEST]
        names = [name for name in names[: 1 + vertical] if all(name in trial.signals for trial in having)]
        if not having or len({trial.signals[names[0]].shape[1] for trial in having}) > 1:
            continue
        each = (np.hstack([trial.signals[name] for name in names]) for trial in having[:200])
        values = np.vstack([own - own[:_FEWEST].mean(axis=0) for own in each])
        spread, noise = np.ptp(np.quantile(values, (0.002, 0.998), axis=0), axis=0), noise_level(values)
        columns = [column for name in names for column in SIGNALS[name][: having[0].signals[name].shape[1]]]
        is_measured = names[0] != "torque" or is_noisy(values[:, spread.argmax()])  # a motor may well be left off
        for axis in np.flatnonzero(spread <= 9 * noise) if is_measured and spread.max() > 40 * noise.max() else ():
            what = "shows only noise" if spread[axis] else "does not vary"
            yield Notice(
                "dead_channel",
                f"{having[0].source}: {columns[axis]} {what}, from {having[0].time[0]:.4g} s of trial {having[0].name} on, while "
                f"{columns[spread.argmax()]} shows the pushes. If both should, every estimate is wrong: check [columns] "
                "and the sensor.",
            )
