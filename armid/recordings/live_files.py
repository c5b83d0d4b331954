"""Reads files that a rig is still writing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from armid.errors import ArmidError, Notice
from armid.recordings.formats.detection import list_recordings
from armid.recordings.lookup import SetupLike
from armid.recordings.reading import Reading, Source, as_paths
from armid.recordings.recording import Recording

_MIN_FINISHED_DURATION = 0.9  # of the last trial, as a share of the shortest other one, since trials vary a little


class FileState(NamedTuple):
    """What shows that a file or a folder has changed."""

    modified_ns: int
    size: int


UNFINISHED = "is taken as unfinished, and left out: it is shorter than the others."


def read_so_far(source: Source, setup: SetupLike | None) -> Recording:
    """Read without a last line that has no end, and without the newest of several files if only that one fails."""
    if isinstance(source, pd.DataFrame):
        return Reading().recording(source, setup)
    paths = as_paths(source)
    reading = Reading(is_growing=True)
    try:
        return reading.recording(paths, setup)
    except ArmidError as error:
        files = recordings_in(paths)
        if len(files) < 2 or reading.has_joined_files:  # joined files each hold signals that the others lack
            raise
        newest = max(reversed(files), key=lambda file: state_of(file).modified_ns)  # of equally new ones, the last
        notice = Notice("skipped", f"The newest file cannot be read, and is left out in case it is unfinished. {error}")
        with suppress(ArmidError):
            return Reading(is_growing=True, unfinished=newest, notices=[notice]).recording(paths, setup)
        raise


def drop_unfinished_trial(recording: Recording) -> Recording:
    """Return the recording without its last trial, if that is shorter than the others."""
    *earlier_trials, last_trial = recording.trials
    if not earlier_trials:
        return recording
    shortest_duration = min(np.ptp(trial.time) for trial in earlier_trials)
    if np.ptp(last_trial.time) >= _MIN_FINISHED_DURATION * shortest_duration:
        return recording
    notice = Notice("skipped", f"Trial {last_trial.name} {UNFINISHED}")
    return replace(recording, trials=tuple(earlier_trials), warnings=(*recording.warnings, notice))


def recordings_in(paths: Sequence[Path]) -> list[Path]:
    """List the recordings that these files and folders hold at present. A folder may still be empty."""
    recordings = []
    for path in paths:
        with suppress(ArmidError, OSError):
            recordings += list_recordings(path, notices=[])
    return recordings


def state_of(path: Path) -> FileState:
    """Return when a file or a folder last changed, and its size. Both are 0 if it is not there."""
    try:
        statuses = [path.stat()]
        if path.is_dir():
            statuses += [entry.stat() for entry in path.iterdir()]
    except OSError:
        return FileState(0, 0)
    return FileState(max(status.st_mtime_ns for status in statuses), sum(status.st_size for status in statuses))
