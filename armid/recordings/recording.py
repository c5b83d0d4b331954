"""The `Recording`: the one data model that every reader and the simulator produce."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from armid.arrays import Array
from armid.columns import CHANNELS, EVENT_PREFIX, LABELS, VERTICAL
from armid.display import html_table
from armid.errors import ArmidError, Notice, listing
from armid.files import PathLike
from armid.recordings.writing import write_table
from armid.setup import Setup
from armid.signals.trial import Trial

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_UNITS = {"position": "m", "angle": "rad", "force": "N", "torque": "N m"}
_LASTING_DAMAGE = ("dead_channel", "prefiltered")  # the warning codes of damage that reading cannot leave out
_MAX_SAMPLE_RATIO = 1.5  # a covariate with more samples than this, for each of the motion's, does not fit in its table


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """Trials in SI, with the force on the hand: what `read` and `simulate` return, and what `fit` takes.

    Attributes:
        trials: The trials to use.
        setup: The `Setup` whose [model] and [fit] a fit starts from.
        warnings: Each `Notice` that was raised in reading.
        inputs: The SHA-256 of each file that was read, by its path.
        excluded: The trials that the setup leaves out, or that are too damaged to use.
        corrections: What was done to the force, in words.
        read_again: Reads the same source for so many joints. Only a recording with columns of further joints has it.
    """

    trials: tuple[Trial, ...]
    setup: Setup
    warnings: tuple[Notice, ...] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)
    excluded: tuple[Trial, ...] = ()
    corrections: tuple[str, ...] = ()
    read_again: Callable[[int | None], "Recording"] | None = None

    def __post_init__(self) -> None:
        """Refuse trials that differ in the number of axes of a signal."""
        first_with_signal: dict[str, Trial] = {}
        for trial in self.trials:
            for name, values in trial.signals.items():
                first = first_with_signal.setdefault(name, trial)
                expected_axes = first.signals[name].shape[1]
                if values.shape[1] != expected_axes:
                    raise ArmidError(
                        f"{trial.place}: its {name} has {values.shape[1]} columns, and that of {first.place} has "
                        f"{expected_axes}. Name the missing one under [columns], or read the files separately."
                    )

    def __repr__(self) -> str:
        samples = sum(len(trial.time) for trial in self.trials)
        return f"<Recording: {len(self.trials)} trials, {samples} samples of {', '.join(self.trials[0].signals)}>"

    def _repr_html_(self) -> str:
        import pandas as pd

        index = pd.Index(distinct_names(self.trials), name="trial")
        table = pd.DataFrame([_summarise_trial(trial) for trial in self.trials], index=index)
        title = repr(self).strip("<>")
        note = f"Excluded: trial {listing(trial.name for trial in self.excluded)}." if self.excluded else ""
        return html_table(title, table, self.warnings, note)

    def plot(self) -> "Figure":
        """Return a matplotlib figure of every trial's load and motion, with the excluded ones marked."""
        from armid.reporting.overviews import recording_figure

        return recording_figure(self)

    @property
    def lasting_damage(self) -> str | None:
        """The warning code of damage that could not be left out, and that a fitted effect would only stand in for."""
        for notice in self.warnings:
            if notice.code in _LASTING_DAMAGE:
                return notice.code
        return None

    def to_frame(self) -> "pd.DataFrame":
        """Return the recording table as a DataFrame: a row per sample, in s, m, rad, N and N m."""
        import pandas as pd

        trials = self.trials
        table = {
            "trial": _repeat_for_samples(distinct_names(trials), trials, object),
            "time": np.concatenate([trial.time for trial in trials]),
        }
        for label in LABELS:
            if any(label in trial.labels for trial in trials):
                table[label] = _repeat_for_samples([trial.labels.get(label, "") for trial in trials], trials, object)
        for signal in CHANNELS:
            if signal not in VERTICAL or self.setup.uses_z:
                table.update(_signal_columns(trials, signal))
        for name in (*self.setup.model.columns, *self.setup.recording.keep):
            if any(name in trial.others for trial in trials):
                table[name] = np.concatenate([_covariate_at_samples(trial, name) for trial in trials])
        for event in _event_names(trials):
            times = [trial.events.get(event, np.nan) for trial in trials]
            table[EVENT_PREFIX + event] = _repeat_for_samples(times, trials, float)
        return pd.DataFrame(table)

    def save(self, path: PathLike) -> None:
        """Write the table, and beside it NAME.setup.toml to read it with.

        Args:
            path: The CSV file.
        """
        arm = self.trials[0].arm
        if any(trial.arm != arm for trial in self.trials):
            raise ArmidError(
                f"{path}: the trials have different [arm] geometry, and a table has one. Save them separately."
            )
        write_table(self.to_frame(), replace(self.setup, arm=arm), Path(path), self.inputs)


def _summarise_trial(trial: Trial) -> dict[str, object]:
    """Return the trial's row in a notebook's table: its labels, duration and rate, and the range of each signal."""
    row: dict[str, object] = dict(trial.labels)
    row["duration, s"] = np.ptp(trial.time)
    row["rate, Hz"] = 1 / trial.step if len(trial.time) > 1 else np.nan
    for name, values in trial.signals.items():
        if name in _UNITS:
            row[f"{name} range, {_UNITS[name]}"] = np.ptp(values, axis=0).max()
    return row


def _repeat_for_samples(values: Sequence[object], trials: Sequence[Trial], dtype: type) -> Array:
    """Return a column in which each trial's one value stands in all its rows."""
    return np.repeat(np.array(values, dtype=dtype), [len(trial.time) for trial in trials])


def _signal_columns(trials: Sequence[Trial], signal: str) -> dict[str, Array]:
    """Return a column for each recorded axis of the signal, with NaN in the trials that lack it."""
    recorded = [trial.signals[signal] for trial in trials if signal in trial.signals]
    if not recorded:
        return {}
    axes = recorded[0].shape[1]
    blocks = [trial.signals.get(signal, np.full((len(trial.time), axes), np.nan)) for trial in trials]
    return dict(zip(CHANNELS[signal], np.concatenate(blocks).T, strict=False))


def _covariate_at_samples(trial: Trial, name: str) -> Array:
    if name not in trial.others:
        return np.full(len(trial.time), np.nan)
    times, values = trial.others[name]
    if len(times) > _MAX_SAMPLE_RATIO * len(trial.time):
        raise ArmidError(
            f"{trial.place}: '{name}' is sampled faster than the motion, and one table would lose that. Use the file itself."
        )
    return np.interp(trial.time, times, values)


def _event_names(trials: Sequence[Trial]) -> list[str]:
    """Return the name of each event once, in the order of first appearance."""
    names: list[str] = []
    for trial in trials:
        names += [name for name in trial.events if name not in names]
    return names


def distinct_names(trials: Sequence[Trial]) -> list[str]:
    """Return a different name for each trial. Where names repeat, each gets its file or else its number in front."""
    names = [trial.name for trial in trials]
    if len(set(names)) < len(names):
        names = [f"{Path(trial.source).stem}:{trial.name}" for trial in trials]
    if len(set(names)) < len(names):
        names = [f"{number}:{trial.name}" for number, trial in enumerate(trials, 1)]
    return names


def check_is_recording(argument: object, function: str) -> None:
    if not isinstance(argument, Recording):
        raise ArmidError(
            f"{function} takes a Recording, not a {type(argument).__name__}. Pass it through armid.read first."
        )
