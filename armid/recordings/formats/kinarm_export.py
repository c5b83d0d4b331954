"""Find KINARM exams that were saved from MATLAB: struct arrays of trials, wherever they are among the variables."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from armid.errors import Notice, listing
from armid.recordings.formats.kinarm import convert_exam
from armid.recordings.formats.kinarm_trial import SIDES, RawTrial
from armid.recordings.formats.limits import MAX_TRIALS, check_count
from armid.recordings.mixed_trials import EXAM
from armid.recordings.sheet import Sheet
from armid.setup import Setup

# A struct with any of these fields is a KINARM's trial.
_TELLING_CHANNELS = {"Right_HandX", "Left_HandX", "Right_L1Ang", "Left_L1Ang"}


def exported_sheets(tree: dict[str, Any], source: str, setup: Setup, notices: list[Notice]) -> list[Sheet]:
    """Return a sheet for each trial of every exam, or none if the file is not a KINARM's.

    Each exam's sheets carry the rig of that exam.
    """
    is_single_trial = _is_trial(tree)
    candidates = dict(_find_exams([tree] if is_single_trial else tree, ""))
    check_count(sum(map(len, candidates.values())), MAX_TRIALS, "trials", source)
    filled = {path: trials for path, trials in candidates.items() if any(trial.frames for trial in trials)}
    if not filled:
        return []
    exams = _drop_copies(filled, source, notices)

    # The maker's loader keeps an exam's analysis in the shape of a trial with no samples.
    unused = [path for path in candidates if path not in filled and not path.endswith(".analysis")]
    if not is_single_trial:
        unused += [name for name, value in tree.items() if not any(_find_exams({name: value}, ""))]
    if unused:
        notices.append(Notice("skipped", f"{source}: {listing(unused)} hold no KINARM's samples and were left out."))

    if len(exams) == 1:
        return convert_exam(exams[0], source, setup, notices)
    return _sheets_of_several_exams(exams, source, setup, notices)


def _sheets_of_several_exams(
    exams: list[list[RawTrial]], source: str, setup: Setup, notices: list[Notice]
) -> list[Sheet]:
    """Return the sheets labelled by the number of their exam and, if there are several people, of their subject."""
    people = list(dict.fromkeys(_person(trials[0]) for trials in exams))
    sheets = []
    for number, trials in enumerate(exams, 1):
        exam_labels = {EXAM: str(number)}
        if len(people) > 1:
            exam_labels["subject"] = str(people.index(_person(trials[0])) + 1)
        for sheet in convert_exam(trials, f"{source}, exam {number}", setup, notices):
            labels = {**sheet.labels, **exam_labels, "trial": f"{number}:{sheet.labels['trial']}"}
            sheets.append(replace(sheet, source=source, labels=labels))
    return sheets


def _is_trial(value: Any) -> bool:
    return isinstance(value, dict) and not _TELLING_CHANNELS.isdisjoint(value)


def _find_exams(value: Any, path: str) -> Iterator[tuple[str, list[RawTrial]]]:
    """Yield the path and the trials of each exam within `value`. Trials that stand side by side are of one exam."""
    children = _children_by_path(value, path)
    trials: dict[str, RawTrial] = {}
    for child_path, child in children.items():
        if _is_trial(child):
            trials[child_path] = _to_raw_trial(child, str(len(trials) + 1))

    if trials and isinstance(value, list):
        yield path, list(trials.values())
    elif trials:
        # Among a struct's fields, one without samples is no trial of the exam, and is reported by itself.
        filled = {}
        for child_path, trial in trials.items():
            if trial.frames:
                filled[child_path] = trial
            else:
                yield child_path, [trial]
        if filled:
            yield listing(filled), list(filled.values())

    for child_path, child in children.items():
        if child_path not in trials:
            yield from _find_exams(child, child_path)


def _children_by_path(value: Any, path: str) -> dict[str, Any]:
    """Return a struct's fields or an array's elements, by their paths as MATLAB writes them."""
    if isinstance(value, dict):
        return {f"{path}.{name}".lstrip("."): child for name, child in value.items()}
    if isinstance(value, list):
        return {f"{path}({number})": child for number, child in enumerate(value, 1)}
    return {}


def _drop_copies(exams: dict[str, list[RawTrial]], source: str, notices: list[Notice]) -> list[list[RawTrial]]:
    """Return the exams that share no trial with a longer one, or with an earlier one of the same length.

    A filtered copy of an exam, or a part of it, would count as perfect repeats.
    """
    path_of_trial: dict[object, str] = {}
    copies = {}
    for path in sorted(exams, key=lambda path: len(exams[path]), reverse=True):
        identities = [_identity(trial) for trial in exams[path] if trial.frames]
        originals = [path_of_trial[identity] for identity in identities if identity in path_of_trial]
        if originals:
            copies[path] = f"{path} (of {originals[0]})"
        else:
            path_of_trial |= dict.fromkeys(identities, path)
    if copies:
        message = (
            f"{source}: {listing(copies.values())} repeat the trials of another variable and were left out. "
            "To read one of them, save it in its own file."
        )
        notices.append(Notice("skipped", message))
    return [trials for path, trials in exams.items() if path not in copies]


def _identity(trial: RawTrial) -> object:
    """Return what tells this trial from others: when it was run, which filtering does not change, or else its samples."""
    time = trial.text("TRIAL:TIME")
    if time:
        return trial.text("TRIAL:DATE"), time, trial.name, _person(trial)
    digest = hashlib.sha256()
    for side in SIDES:
        for channel in ("HandX", "L1Ang"):
            digest.update(trial.samples(side, channel).tobytes())
    return digest.digest()


def _person(trial: RawTrial) -> tuple[str, ...]:
    """Return who the subject was. This is only ever compared with another exam's, and never shown."""
    return trial.text("EXPERIMENT:SUBJECT_ID"), trial.text("EXPERIMENT:SUBJECT")


def _to_raw_trial(struct: dict[str, Any], name: str) -> RawTrial:
    """Convert a trial's struct, whose vectors are channels and whose inner structs are groups of parameters."""
    parameters = {}
    channels = {}
    for field, value in struct.items():
        if isinstance(value, np.ndarray) and value.ndim == 1 and value.size:
            channels[field] = value.copy
        elif isinstance(value, dict):
            for key, entry in value.items():
                if _is_parameter(entry):
                    parameters[f"{field.upper()}:{key.upper()}"] = np.array(entry, dtype=object).ravel("F").tolist()
    return RawTrial(name, parameters, channels, np.nan)


def _is_parameter(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(item, str) for item in value)
    return isinstance(value, str | np.ndarray)
