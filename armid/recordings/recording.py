"""The one data model behind every reader and the simulator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from armid.arrays import Array
from armid.columns import EVENT_PREFIX, LABELS, SIGNALS, VERTICAL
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


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """Trials in SI, with the force on the hand: what `read` and `simulate` return, and what `fit` takes.

    Attributes:
        setup: The `Setup` whose [model] and [fit] a fit starts from.
        warnings: Each `Notice` that was raised in reading.
    """

    trials: tuple[Trial, ...]
    setup: Setup
    warnings: tuple[Notice, ...] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)  # the SHA-256 of each file that was read
    excluded: tuple[Trial, ...] = ()
    corrections: tuple[str, ...] = ()  # what was done to the force, in words

    def __post_init__(self) -> None:
        first: dict[str, Trial] = {}
        for trial in self.trials:
            for name, values in trial.signals.items():
                if (other := first.setdefault(name, trial)).signals[name].shape[1] != values.shape[1]:
                    raise ArmidError(
                        f"{trial.place}: its {name} has {values.shape[1]} columns, and that of {other.place} has "
                        f"{other.signals[name].shape[1]}. Name the missing one under [columns], or read the files apart."
                    )

    def __repr__(self) -> str:
        samples = sum(len(trial.time) for trial in self.trials)
        return f"<Recording: {len(self.trials)} trials, {samples} samples of {', '.join(self.trials[0].signals)}>"

    def _repr_html_(self) -> str:
        import pandas as pd

        def row(trial: Trial) -> dict[str, object]:
            spans = {
                f"{name} range, {_UNITS[name]}": np.ptp(values, axis=0).max()
                for name, values in trial.signals.items()
                if name in _UNITS
            }
            rate = 1 / trial.step if len(trial.time) > 1 else np.nan
            return {**trial.labels, "duration, s": np.ptp(trial.time), "rate, Hz": rate, **spans}

        table = pd.DataFrame(map(row, self.trials), index=pd.Index(distinct_names(self.trials), name="trial"))
        excluded = f"Excluded: trial {listing(trial.name for trial in self.excluded)}." * bool(self.excluded)
        return html_table(repr(self)[1:-1], table, self.warnings, excluded)

    def plot(self) -> "Figure":
        """A matplotlib figure of every trial's load and motion, with the excluded ones marked."""
        from armid.reporting.overviews import recording_figure

        return recording_figure(self)

    @property
    def lasting_damage(self) -> str | None:
        """The code of a damage that could not be left out, and that any flaw or departure would only stand in for."""
        return next((notice.code for notice in self.warnings if notice.code in ("dead_channel", "prefiltered")), None)

    def to_frame(self) -> "pd.DataFrame":
        """The recording table as a DataFrame: a row per sample, in s, m, rad, N and N m."""
        import pandas as pd

        trials = self.trials
        lengths = [len(trial.time) for trial in trials]

        def repeated(values: Sequence[object], kind: type) -> Array:
            return np.repeat(np.array(values, dtype=kind), lengths)

        table = {"trial": repeated(distinct_names(trials), object), "time": np.concatenate([t.time for t in trials])}
        for label in LABELS:
            if any(label in trial.labels for trial in trials):
                table[label] = repeated([trial.labels.get(label, "") for trial in trials], object)
        for signal, names in SIGNALS.items():
            width = next((trial.signals[signal].shape[1] for trial in trials if signal in trial.signals), 0)
            if width and (signal not in VERTICAL or "z" in self.setup.model.axes):
                values = [trial.signals.get(signal, np.full((len(trial.time), width), np.nan)) for trial in trials]
                table.update(zip(names, np.concatenate(values).T, strict=False))
        for name in (name for name in self.setup.model.columns if any(name in trial.others for trial in trials)):
            table[name] = np.concatenate([_on_its_clock(trial, name) for trial in trials])
        for event in dict.fromkeys(event for trial in trials for event in trial.events):
            table[EVENT_PREFIX + event] = repeated([trial.events.get(event, np.nan) for trial in trials], float)
        return pd.DataFrame(table)

    def save(self, path: PathLike) -> None:
        """Write the table, and beside it NAME.setup.toml to read it with.

        Args:
            path: The CSV file.
        """
        if any(trial.arm != self.trials[0].arm for trial in self.trials):
            raise ArmidError(f"{path}: the trials have different [arm] geometry, and a table has one. Save them apart.")
        write_table(self.to_frame(), replace(self.setup, arm=self.trials[0].arm), Path(path), self.inputs)


def _on_its_clock(trial: Trial, name: str) -> Array:
    if name not in trial.others:
        return np.full(len(trial.time), np.nan)
    if len(trial.others[name][0]) > 1.5 * len(trial.time):
        raise ArmidError(
            f"{trial.place}: '{name}' is sampled faster than the motion, and one table would lose that. Fit the file itself."
        )
    return np.interp(trial.time, *trial.others[name])


def distinct_names(trials: Sequence[Trial]) -> list[str]:
    """A different name for each trial: its own, or with its file or its number in front where names repeat."""
    names = [trial.name for trial in trials]
    if len(set(names)) < len(names):
        names = [f"{Path(trial.source).stem}:{trial.name}" for trial in trials]
    if len(set(names)) < len(names):
        names = [f"{number}:{trial.name}" for number, trial in enumerate(trials, 1)]
    return names
