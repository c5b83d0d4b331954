"""KINARM exams saved from MATLAB: struct arrays of trials, wherever they are among the variables."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from armid.errors import Notice, listing
from armid.recordings.formats.kinarm import kinarm_sheets
from armid.recordings.formats.kinarm_trial import SIDES, RawTrial
from armid.recordings.formats.limits import MAX_TRIALS, check_count
from armid.recordings.mixed_trials import EXAM
from armid.recordings.sheet import Sheet
from armid.setup import Setup

_CHANNELS = {"Right_HandX", "Left_HandX", "Right_L1Ang", "Left_L1Ang"}


def exported_sheets(tree: dict[str, Any], source: str, setup: Setup, notices: list[Notice]) -> list[Sheet]:
    """A sheet per trial of every exam; none if the file is not a KINARM's. Each exam's sheets have their own rig."""
    found = dict(_exams([tree] if _is_trial(tree) else tree, ""))
    check_count(sum(map(len, found.values())), MAX_TRIALS, "trials", source)
    filled = {path: trials for path, trials in found.items() if any(trial.frames for trial in trials)}
    if not filled:
        return []
    exams = _without_copies(filled, source, notices)
    # The maker's loader keeps an exam's analysis in the shape of a trial with no samples.
    unused = [path for path in found if path not in filled and not path.endswith(".analysis")]
    unused += [name for name, value in tree.items() if not _is_trial(tree) and not any(_exams({name: value}, ""))]
    if unused:
        notices.append(Notice("skipped", f"{source}: {listing(unused)} hold no KINARM's samples and were left out."))
    if len(exams) == 1:
        return kinarm_sheets(exams[0], source, setup, notices)
    people = list(dict.fromkeys(_person(trials[0]) for trials in exams))
    sheets = []
    for number, trials in enumerate(exams, 1):
        labels = {EXAM: str(number)} | ({"subject": str(people.index(_person(trials[0])) + 1)} if people[1:] else {})
        sheets += [
            replace(
                sheet, source=source, labels={**sheet.labels, **labels, "trial": f"{number}:{sheet.labels['trial']}"}
            )
            for sheet in kinarm_sheets(trials, f"{source}, exam {number}", setup, notices)
        ]
    return sheets


def _is_trial(value: Any) -> bool:
    return isinstance(value, dict) and not _CHANNELS.isdisjoint(value)


def _exams(value: Any, path: str) -> Iterator[tuple[str, list[RawTrial]]]:
    """Each exam's trials, with where MATLAB has them. Trials that stand side by side are of one exam."""
    if isinstance(value, dict):
        children = {f"{path}.{name}".lstrip("."): item for name, item in value.items()}
    else:
        children = {f"{path}({n})": item for n, item in enumerate(value if isinstance(value, list) else [], 1)}
    own = {name: item for name, item in children.items() if _is_trial(item)}
    if trials := [_trial(record, str(number)) for number, record in enumerate(own.values(), 1)]:
        if isinstance(value, list):
            yield path, trials
        else:
            named = dict(zip(own, trials, strict=True))
            yield from ((name, [trial]) for name, trial in named.items() if not trial.frames)
            if filled := {name: trial for name, trial in named.items() if trial.frames}:
                yield listing(filled), list(filled.values())
    for name, item in children.items():
        if name not in own:
            yield from _exams(item, name)


def _without_copies(exams: dict[str, list[RawTrial]], source: str, notices: list[Notice]) -> list[list[RawTrial]]:
    """A filtered copy of an exam, or a part of it, would count as perfect repeats. The longest is kept, or the first."""
    seen: dict[object, str] = {}
    copies = {}
    for path in sorted(exams, key=lambda name: -len(exams[name])):
        marks = [_identity(trial) for trial in exams[path] if trial.frames]
        if original := next((seen[mark] for mark in marks if mark in seen), None):
            copies[path] = f"{path} (of {original})"
        else:
            seen |= dict.fromkeys(marks, path)
    if copies:
        notices.append(
            Notice(
                "skipped",
                f"{source}: {listing(copies.values())} repeat the trials of another variable and were left out. "
                "To read one of them, save it in its own file.",
            )
        )
    return [trials for path, trials in exams.items() if path not in copies]


def _identity(trial: RawTrial) -> object:
    """When the trial was run, which filtering does not change; or else its samples."""
    if time := trial.text("TRIAL:TIME"):
        return trial.text("TRIAL:DATE"), time, trial.name, _person(trial)
    channels = (trial.samples(side, name) for side in SIDES for name in ("HandX", "L1Ang"))
    return hashlib.sha256(b"".join(values.tobytes() for values in channels)).digest()


def _person(trial: RawTrial) -> tuple[str, ...]:
    """Only ever compared with another exam's."""
    return trial.text("EXPERIMENT:SUBJECT_ID"), trial.text("EXPERIMENT:SUBJECT")


def _trial(record: dict[str, Any], name: str) -> RawTrial:
    parameters = {
        f"{group.upper()}:{key.upper()}": np.ravel(np.array(value, dtype=object), "F").tolist()
        for group, entries in record.items()
        if isinstance(entries, dict)
        for key, value in entries.items()
        if isinstance(value, str | np.ndarray) or (isinstance(value, list) and all(isinstance(v, str) for v in value))
    }
    channels = {
        key: value.copy
        for key, value in record.items()
        if isinstance(value, np.ndarray) and value.ndim == 1 and value.size
    }
    return RawTrial(name, parameters, channels, np.nan)
