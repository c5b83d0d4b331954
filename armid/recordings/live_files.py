"""Files that a rig is still writing."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from armid.errors import ArmidError, Notice
from armid.recordings.formats.detection import files_in
from armid.recordings.lookup import SetupLike
from armid.recordings.reading import Reading, Source
from armid.recordings.recording import Recording

_UNFINISHED = 0.9  # of the shortest other trial


def read_so_far(source: Source, setup: SetupLike | None) -> Recording:
    """Without a last line that has no end, nor the newest of several files if that cannot be read yet."""
    if isinstance(source, pd.DataFrame):
        return Reading().recording(source, setup)
    paths = list(map(Path, [source] if isinstance(source, str | os.PathLike) else source))
    try:
        return Reading(is_growing=True).recording(paths, setup)
    except ArmidError as error:
        files = recordings_in(paths)
        if len(files) < 2 or (newest := max(reversed(files), key=lambda own: state_of(own)[0])).name not in str(error):
            raise
        left_out = Notice(
            "skipped", f"The newest file cannot be read, and is left out in case it is unfinished. {error}"
        )
        return Reading(is_growing=True, unfinished=newest, notices=[left_out]).recording(paths, setup)


def finished(recording: Recording) -> Recording:
    """Without its last trial, if that is cut short."""
    *others, last = recording.trials
    if not others or np.ptp(last.time) >= _UNFINISHED * min(np.ptp(trial.time) for trial in others):
        return recording
    left_out = Notice(
        "skipped", f"Trial {last.name} is taken as unfinished, and left out: it is shorter than the others."
    )
    return replace(recording, trials=tuple(others), warnings=(*recording.warnings, left_out))


def recordings_in(paths: Sequence[Path]) -> list[Path]:
    found = []
    for path in paths:
        with suppress(ArmidError, OSError):
            found += files_in(path, [])
    return found


def state_of(path: Path) -> tuple[int, int]:
    """When it last changed, and its size; zeros if it is not there."""
    try:
        states = [own.stat() for own in (path, *(path.iterdir() if path.is_dir() else ()))]
    except OSError:
        return 0, 0
    return max(own.st_mtime_ns for own in states), sum(own.st_size for own in states)
