"""Reading and fitting one subject's files. A file that fails takes no other with it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pandas as pd

from armid.analyses.fitted import Fit
from armid.analyses.fitting import fit
from armid.errors import ArmidError, Notice, listing, system_faults
from armid.estimation.pipeline import estimate, prepare
from armid.model.one_joint import ONE_JOINT
from armid.recordings.lookup import SetupLike
from armid.recordings.reading import Reading
from armid.recordings.recording import Recording, distinct_names
from armid.recordings.spelling import clean_label, find_label
from armid.signals.trial import Trial
from armid.studies.cells import Labels, join_labels
from armid.studies.manifest import Entry
from armid.studies.measured_outcomes import MeasuredOutcome, outcome_rows, pendulum_outcomes, response_outcomes
from armid.studies.tidy import tidy_rows


@dataclass(frozen=True)
class StudyOptions:
    """How every subject is fitted. `apart` names the factors whose levels never share a fit; the rest are `study`'s."""

    setup: SetupLike | None
    method: str
    level: float
    share_inertia: bool
    apart: tuple[str, ...] = ()
    emg: tuple[str, ...] = ()


class SubjectTask(NamedTuple):
    """The manifest's rows of one subject, and how to fit them."""

    entries: Sequence[Entry]
    options: StudyOptions


class FailedFile(NamedTuple):
    """A row of the study's table of failures."""

    file: str
    reason: str
    subject: str


class SubjectWarning(NamedTuple):
    """A row of the study's table of warnings. The subject is empty where it is about the whole study."""

    subject: str
    code: str
    message: str


class FitAttempt(NamedTuple):
    """A file that was read, and whether the set of files that it was put with gave a fit."""

    entry: Entry
    succeeded: bool


@dataclass
class SubjectFits:
    """One subject's fits, and what went wrong on the way to them.

    Attributes:
        fits: By the subject's name, joined with whatever was fitted separately: the side, a factor's level, the condition.
        tables: Each fit's tidy rows, with the numbers of the manifest's rows behind them in the column `entries`.
        fingerprints: Those of each recording's first trial, which reveal a recording that two subjects share.
        unmeasured: Why the responses could not be measured, for each fit in whose trials they could not.
    """

    subject: str
    fits: dict[str, Fit] = field(default_factory=dict)
    tables: list[pd.DataFrame] = field(default_factory=list)
    failures: list[FailedFile] = field(default_factory=list)
    warnings: list[SubjectWarning] = field(default_factory=list)
    fingerprints: set[bytes] = field(default_factory=set)
    attempts: list[FitAttempt] = field(default_factory=list)
    unmeasured: list[str] = field(default_factory=list)

    def add_failure(self, entry: Entry, error: ArmidError) -> None:
        self.failures.append(FailedFile(entry.file, str(error), entry.subject))


class _LoadedFile(NamedTuple):
    """A row of the manifest, and the trials that were read for it."""

    entry: Entry
    recording: Recording


class _FitKey(NamedTuple):
    """What trials must have in common to share a fit. A part is empty where it separates nothing."""

    side: str
    levels: Labels
    condition: str

    @property
    def name(self) -> str:
        return join_labels(self.side, *self.levels, self.condition)


def fit_subject(task: SubjectTask) -> SubjectFits:
    """Read a subject's files and fit them. Two arms are never in one fit, nor are two levels of a factor in `apart`."""
    entries, options = task
    result = SubjectFits(entries[0].subject)
    files = _load_files(entries, options, result)
    result.fingerprints = {file.recording.trials[0].fingerprint for file in files}

    files_by_fit = _split_into_fits(files, options)
    for key, fit_files in files_by_fit.items():
        fitted = _fit_usable_files(fit_files, options.method, result)
        result.attempts += [FitAttempt(file.entry, succeeded=fitted is not None) for file in fit_files]
        if fitted is None:
            continue
        result.fits[join_labels(result.subject, key.name)] = fitted
        rows = tidy_rows(fitted, entries[0], options.level)
        notices = list(fitted.warnings)
        used_files = [file for file in fit_files if file.recording.inputs.items() <= fitted.inputs.items()]
        outcomes = _measure_outcomes(_join_recordings(used_files), fitted, options, notices, result)
        if outcomes:
            rows = pd.concat([rows, outcome_rows(outcomes, rows, options.level)], ignore_index=True)
        result.tables.append(rows.assign(entries=_entries_behind_rows(rows, fit_files)))

        names_its_fit = len(files_by_fit) > 1 and (key.side or any(key.levels))
        prefix = f"{key.name}: " if names_its_fit else ""
        for notice in notices:
            result.warnings.append(SubjectWarning(result.subject, notice.code, prefix + notice.message))
    return result


def _measure_outcomes(
    recording: Recording, fitted: Fit, options: StudyOptions, notices: list[Notice], result: SubjectFits
) -> list[MeasuredOutcome]:
    """Return the outcomes that need no fit. If they cannot be measured, the subject keeps the fitted ones."""
    outcomes: list[MeasuredOutcome] = []
    if fitted.free_swing and fitted.model.limb is ONE_JOINT:
        try:
            outcomes += pendulum_outcomes(recording, notices)
        except ArmidError as error:
            notices.append(Notice("skipped", f"The measures of the pendulum test were left out: {error}"))
    if options.emg:
        try:
            outcomes += response_outcomes(recording, options.emg, notices)
        except ArmidError as error:
            result.unmeasured.append(str(error))
            notices.append(Notice("skipped", f"The responses were left out: {error}"))
    return outcomes


def read_again(task: SubjectTask, fits: Mapping[str, Fit]) -> dict[str, Recording]:
    """Return the recording behind each of a subject's fits, by the fit's name, unless its files have changed or gone.

    A study keeps no recording, since those of many subjects may not fit in memory.
    """
    entries, options = task
    subject = entries[0].subject
    files = _load_files(entries, options, SubjectFits(subject))
    recordings = {}
    for key, fit_files in _split_into_fits(files, options).items():
        name = join_labels(subject, key.name)
        inputs = fits[name].inputs if name in fits else {}
        used_files = [file for file in fit_files if file.recording.inputs.items() <= inputs.items()]
        if used_files:
            recordings[name] = _join_recordings(used_files)
    return {name: recording for name, recording in recordings.items() if recording.inputs == fits[name].inputs}


def _load_files(entries: Sequence[Entry], options: StudyOptions, result: SubjectFits) -> list[_LoadedFile]:
    """Return the files that can be read and used together, and list the others among the result's failures."""
    files: list[_LoadedFile] = []
    for entry in entries:
        try:
            with system_faults():
                recording = _read_labelled(entry, options)
                _check_against_earlier(entry, recording, files)
        except ArmidError as error:
            result.add_failure(entry, error)
        else:
            files.append(_LoadedFile(entry, recording))
    return files


def _read_labelled(entry: Entry, options: StudyOptions) -> Recording:
    """Return the file's trials under the manifest's labels. Where the file has several of a label, the manifest's selects."""
    recording = Reading(arm=entry.arm, keep=options.emg).recording(entry.path, entry.setup or options.setup)
    trials = [_with_clean_labels(trial) for trial in recording.trials]
    manifest_labels = entry.labels | {"subject": entry.subject}
    for column, label in manifest_labels.items():
        trials = _select_trials(trials, column, label, entry)
    relabelled = [replace(trial, labels={**trial.labels, **manifest_labels}) for trial in trials]
    return replace(recording, trials=tuple(relabelled))


def _with_clean_labels(trial: Trial) -> Trial:
    return replace(trial, labels={column: clean_label(label) for column, label in trial.labels.items()})


def _select_trials(trials: list[Trial], column: str, label: str, entry: Entry) -> list[Trial]:
    """Return the trials that have this label, or all of them if the column does not tell them apart."""
    file_labels = list(dict.fromkeys(trial.labels.get(column, "") for trial in trials))
    if len(file_labels) <= 1:
        return trials
    index = find_label(label, file_labels)
    if index is None:
        raise ArmidError(
            f"{entry.path}: its own {column} column has {listing(file_labels)}, and not the manifest's '{label}'."
        )
    return [trial for trial in trials if trial.labels.get(column, "") == file_labels[index]]


def _check_against_earlier(entry: Entry, recording: Recording, earlier_files: Sequence[_LoadedFile]) -> None:
    """Refuse a recording that would be fitted differently from the subject's earlier ones, or that repeats one."""
    for earlier in earlier_files:
        if not earlier.recording.setup.fits_like(recording.setup):
            raise ArmidError(
                f"{entry.path}: its [model], [fit] or [uncertainty] differs from that of {earlier.entry.file}. "
                "Give them one setup."
            )
        if recording.trials[0].fingerprint in {trial.fingerprint for trial in earlier.recording.trials}:
            raise ArmidError(
                f"{entry.path}: this holds the same data as {earlier.entry.file}. List each recording once."
            )


def _split_into_fits(files: Sequence[_LoadedFile], options: StudyOptions) -> dict[_FitKey, list[_LoadedFile]]:
    """Return the files of each fit. A file whose trials belong to several fits is divided among them."""
    mirrors: set[float] = set()
    for file in files:
        mirrors.update(trial.arm.mirror for trial in file.recording.trials)
    has_both_arms = len(mirrors) > 1

    files_by_fit: dict[_FitKey, list[_LoadedFile]] = {}
    for entry, recording in files:
        levels = tuple(entry.texts[factor] for factor in options.apart)
        trials_by_fit: dict[_FitKey, list[Trial]] = {}
        for trial in recording.trials:
            side = (trial.arm.side or "right") if has_both_arms else ""
            condition = "" if options.share_inertia else trial.labels.get("condition", "")
            trials_by_fit.setdefault(_FitKey(side, levels, condition), []).append(trial)
        for key, trials in trials_by_fit.items():
            files_by_fit.setdefault(key, []).append(_LoadedFile(entry, replace(recording, trials=tuple(trials))))
    return files_by_fit


def _fit_usable_files(files: list[_LoadedFile], method: str, result: SubjectFits) -> Fit | None:
    """Fit the files together, leaving out those that prevent it and listing them among the result's failures.

    After a first failure, the files go that cannot be prepared alone. After a second, those go that cannot be fitted
    alone. After a third, all the rest do.
    """

    def estimate_alone(recording: Recording) -> object:
        return estimate(recording, method)

    for screen in (prepare, estimate_alone):
        try:
            return fit(_join_recordings(files), method=method)
        except ArmidError:
            files = _screen_files(files, screen, result)
        if not files:
            return None
    try:
        return fit(_join_recordings(files), method=method)
    except ArmidError as error:
        for file in files:
            result.add_failure(file.entry, error)
        return None


def _screen_files(
    files: Sequence[_LoadedFile], screen: Callable[[Recording], object], result: SubjectFits
) -> list[_LoadedFile]:
    """Return the files for which `screen` raises no error, and list the others among the result's failures."""
    passed = []
    for file in files:
        try:
            screen(file.recording)
        except ArmidError as error:
            result.add_failure(file.entry, error)
        else:
            passed.append(file)
    return passed


def _join_recordings(files: Sequence[_LoadedFile]) -> Recording:
    """Return one recording with the trials of all the files, and each of their warnings and corrections once."""
    recordings = [file.recording for file in files]
    trials: list[Trial] = []
    warnings: list[Notice] = []
    excluded: list[Trial] = []
    corrections: list[str] = []
    inputs: dict[str, str] = {}
    for recording in recordings:
        trials += recording.trials
        warnings += recording.warnings
        excluded += recording.excluded
        corrections += recording.corrections
        inputs |= recording.inputs

    # If any file's setup leaves open whether to subtract the robot, the fit must see that setup.
    undecided = [recording for recording in recordings if recording.setup.robot.undecided]
    setup = undecided[0].setup if undecided else recordings[0].setup
    return Recording(
        trials=tuple(replace(trial, name=name) for trial, name in zip(trials, distinct_names(trials), strict=True)),
        setup=setup,
        warnings=tuple(dict.fromkeys(warnings)),
        inputs=inputs,
        excluded=tuple(excluded),
        corrections=tuple(dict.fromkeys(corrections)),
    )


def _entries_behind_rows(rows: pd.DataFrame, files: Sequence[_LoadedFile]) -> list[tuple[int, ...]]:
    """Return, for each tidy row, the `number` of every entry that has trials in its cell; or of all, if none has."""
    cells = list(zip(rows["condition"], rows["posture"], strict=True))
    numbers_by_cell = {}
    for condition, posture in set(cells):
        numbers = []
        for entry, recording in files:
            if any(_is_in_cell(trial.labels, condition, posture) for trial in recording.trials):
                numbers.append(entry.number)
        if not numbers:
            numbers = [file.entry.number for file in files]
        numbers_by_cell[condition, posture] = tuple(numbers)
    return [numbers_by_cell[cell] for cell in cells]


def _is_in_cell(trial_labels: Mapping[str, str], condition: str, posture: str) -> bool:
    """Tell whether a trial belongs to a cell, whose `posture` may go on after a "/" to name a movement or a span."""
    if condition and trial_labels.get("condition") != condition:
        return False
    trial_posture = trial_labels.get("posture", "")
    return trial_posture in ("", posture) or posture.startswith(f"{trial_posture}/")
