"""`armid.read`: takes files or a DataFrame through the steps that make one `Recording` of them.

`Reading.files` finds each file's setup, opens the file, and joins files that belong together. `Reading.recording` then
maps the columns, cuts and selects the trials, removes damaged samples, and corrects the load.
"""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd

from armid.columns import FURTHER_JOINT
from armid.errors import ArmidError, Notice, listing, system_faults
from armid.files import PathLike, digest, read_bytes
from armid.mechanics.arm import Arm
from armid.mechanics.spatial_chain import SpatialChain
from armid.model.two_link import TWO_LINK
from armid.recordings import faults, motors
from armid.recordings.chains import load_chain
from armid.recordings.column_mapping import map_columns, to_relative_angles
from armid.recordings.corrections import correct_sensor, describe_corrections
from armid.recordings.damage.dead_axes import report_dead_channels
from armid.recordings.damage.prefiltering import report_prefiltering
from armid.recordings.damage.repair import repair_trials
from armid.recordings.epoching import TRIGGER_COLUMN, cut_into_trials, label_repeats
from armid.recordings.formats.detection import OpenedFile, list_recordings, open_files
from armid.recordings.formats.limits import MAX_TRIALS, check_count
from armid.recordings.joining import (
    adapt_setup_to_joined,
    are_motion_and_further_signals,
    are_motion_and_load,
    join_sheets,
)
from armid.recordings.labels import report_look_alikes, unify_labels
from armid.recordings.long_tables import select_rows
from armid.recordings.lookup import SetupLike, as_setup, find_setup
from armid.recordings.mixed_trials import report_both_arms, report_marked_trials
from armid.recordings.recording import Recording
from armid.recordings.sheet import Sheet, sheet_from_frame
from armid.recordings.stated_rig import StatedRig
from armid.recordings.streams import merge_streams
from armid.recordings.trial_selection import TrialSelector
from armid.recordings.unused import with_unused, without_unused
from armid.recordings.wrapping import unwrap_trials
from armid.setup import Setup
from armid.signals.trial import Trial

Source: TypeAlias = PathLike | Iterable[PathLike] | pd.DataFrame

_MAX_JOINED_TABLES = 12  # joining holds them all in memory at once, whereas other files are read one by one


class SheetsWithSetup(NamedTuple):
    """The sheets of one file, or of joined files, with the name of their format and the setup to read them with."""

    format_name: str
    sheets: Sequence[Sheet]
    setup: Setup


@dataclass
class _Selection:
    """The trials to use, and those that [trials] excludes."""

    used: list[Trial] = field(default_factory=list)
    excluded: list[Trial] = field(default_factory=list)


def read(source: Source, setup: SetupLike | None = None) -> Recording:
    """Read a recording, correct it as its setup says, and leave out damaged samples.

    Args:
        source: A file, a folder, several of them, or a DataFrame. Unless the setup or the headings say otherwise, values
            are in s, m, rad, N and N m.
        setup: A path, a `Setup`, or a dictionary like the file. Without it, each file takes NAME.setup.toml beside it,
            or else setup.toml in its folder.

    Returns:
        A `Recording`, in SI.
    """
    return Reading().recording(source, setup)


def as_paths(source: PathLike | Iterable[PathLike]) -> list[Path]:
    """Return one path or several as a list."""
    if isinstance(source, str | os.PathLike):
        return [Path(source)]
    return [Path(path) for path in source]


@dataclass
class Reading:
    """One pass over the inputs. The first five attributes are its options, and the others fill as it goes.

    Attributes:
        raw: Whether to leave the sensor's reading uncorrected.
        arm: Geometry that overrides the setups'.
        is_growing: Whether the rig is still writing, so that a last line without an end is dropped.
        unfinished: A file to leave out.
        keep: Further columns to carry along, beside those of [recording] keep.
        changes: To make to each file's setup.
        notices: The warnings.
        inputs: The hash of each file that was read.
        excluded: The trials that are not used, by the setup's choice or for their damage.
        corrections: In words, what was done to the load.
        selector: Applies [trials], and remembers which of its selectors ever matched.
        has_joined_files: Whether the inputs were taken as different signals of one recording.
    """

    raw: bool = False
    arm: Arm = field(default_factory=Arm)
    is_growing: bool = False
    unfinished: Path | None = None
    keep: Sequence[str] = ()
    changes: Mapping[str, object] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)
    excluded: list[Trial] = field(default_factory=list)
    corrections: list[str] = field(default_factory=list)
    selector: TrialSelector = field(default_factory=TrialSelector)
    has_joined_files: bool = False

    @system_faults()
    def recording(self, source: Source, setup: SetupLike | None) -> Recording:
        """Read all the files into one recording. The arguments are those of `read`."""
        trials: list[Trial] = []
        setups: list[Setup] = []  # led by that of the first file in use, which the recording keeps
        for _, sheets, file_setup in self.files(source, setup):
            file_setup, chain = self._with_joints(self._keeping(file_setup))
            sheets = [select_rows(sheet, file_setup.recording.rows) for sheet in sheets]
            place = sheets[0].source
            if setups and not file_setup.fits_like(setups[0]):
                raise ArmidError(
                    f"{place}: its setup's [model], [fit] or [uncertainty] differs from the first file's. Give one --setup."
                )
            file_trials = self._read_trials(sheets, file_setup)
            if chain:
                file_trials = [replace(trial, chain=chain) for trial in file_trials]
            self.notices += report_both_arms(sheets, len(file_trials))
            is_first_in_use = bool(file_trials) and not trials
            setups.insert(0 if is_first_in_use else len(setups), _without_applied_robot(file_setup, sheets[0].rig))
            trials += file_trials
            check_count(len(trials), MAX_TRIALS, "trials", place)
        self._check_selection(trials, setups, place)
        self.notices += report_look_alikes([*trials, *self.excluded])
        # Motor torques in any one file make the whole recording unfit until the setup says what to do with them.
        undecided_robots = [file_setup.robot for file_setup in setups if file_setup.robot.undecided]
        robot = undecided_robots[0] if undecided_robots else setups[0].robot
        return Recording(
            tuple(unify_labels(trials)),
            replace(setups[0], robot=robot),
            tuple(dict.fromkeys(self.notices)),
            self.inputs,
            tuple(self.excluded),
            tuple(dict.fromkeys(self.corrections)),
            self._way_to_read_again(source, setup, trials[0], setups[0]),
        )

    def _with_joints(self, setup: Setup) -> tuple[Setup, SpatialChain | None]:
        """Return the setup with the number of joints to read, and its chain."""
        if self.changes:
            setup = setup.changed(self.changes)
        chain = load_chain(setup, self.inputs)
        return (setup.changed({"model.joints": chain.joints}) if chain else setup), chain

    def _way_to_read_again(
        self, source: Source, given_setup: SetupLike | None, trial: Trial, setup: Setup
    ) -> Callable[[int | None], Recording] | None:
        """`fit` takes `joints` as a keyword, and which columns are read, converted and checked depends on it."""
        if not (setup.model.joints or any(map(FURTHER_JOINT.fullmatch, trial.others))):
            return None
        kept = source.copy(deep=False) if isinstance(source, pd.DataFrame) else source
        return functools.partial(_read_for_joints, kept, given_setup, dict(self.inputs))

    def _keeping(self, setup: Setup) -> Setup:
        return setup.changed({"recording.keep": [*setup.recording.keep, *self.keep]}) if self.keep else setup

    def files(self, source: Source, setup: SetupLike | None) -> Iterator[SheetsWithSetup]:
        """Yield each file's sheets and its setup, in which what the file knows of its rig is filled in."""
        given_setup = None if setup is None else as_setup(setup)
        if setup is not None and not isinstance(setup, Setup | Mapping):
            self._note_input(setup)
        if isinstance(source, pd.DataFrame):
            yield SheetsWithSetup("DataFrame", [sheet_from_frame(source)], given_setup or Setup())
            return
        setups = self._find_setups(as_paths(source), given_setup)
        opened_files = open_files(setups, self.inputs, self.notices, self.is_growing)
        first_files = list(itertools.islice(opened_files, _MAX_JOINED_TABLES + 1))
        self.has_joined_files = len(first_files) == 1 and len(setups) > 1  # MAT files of one channel each
        first_setup = next(iter(setups.values()))
        sheets_to_join = _sheets_to_join(first_files, self._keeping(first_setup))
        if sheets_to_join:
            self.has_joined_files = True
            sheet = join_sheets(sheets_to_join, first_setup, self.notices)
            yield SheetsWithSetup("files joined on one clock", [sheet], adapt_setup_to_joined(sheet, first_setup))
            return
        for path, format_name, sheets in itertools.chain(first_files, opened_files):
            if len(setups) > 1 and len(sheets) == 1 and not sheets[0].rig:
                sheets = [replace(sheets[0], labels={"trial": path.stem})]
            for rig, rig_sheets in itertools.groupby(sheets, key=lambda sheet: sheet.rig):
                file_setup = rig.applied_to(setups[path]) if rig else setups[path]
                yield SheetsWithSetup(format_name, list(rig_sheets), file_setup)

    def _note_input(self, path: PathLike) -> None:
        self.inputs[str(path)] = digest(read_bytes(path))

    def _find_setups(self, arguments: list[Path], given_setup: Setup | None) -> dict[Path, Setup]:
        """Return each recording among these files and folders, with its setup."""
        setups: dict[Path, Setup] = {}
        for argument in arguments:
            for path in list_recordings(argument, self.notices):
                if path == self.unfinished:
                    continue
                if path in setups:
                    raise ArmidError(f"{path}: this is the same data as an earlier argument. Give each recording once.")
                file_setup, setup_paths = find_setup(path, argument, given_setup, self.notices)
                setups[path] = replace(file_setup, arm=self.arm.completed_by(file_setup.arm))
                for setup_path in setup_paths:
                    self._note_input(setup_path)
        if not setups:
            raise ArmidError("no files were given. Name at least one recording.")
        # A pattern such as NAME* takes in the setups too. If they are all there is, they stay, to be refused by name.
        setup_files = {os.path.abspath(name) for name in self.inputs}
        recordings = {path: setup for path, setup in setups.items() if os.path.abspath(path) not in setup_files}
        return recordings or setups

    def _check_selection(self, trials: list[Trial], setups: list[Setup], place: str) -> None:
        """Refuse a [trials] section that names a trial which no file has, or that leaves none."""
        unmatched = self.selector.describe_unmatched(place)
        if unmatched:
            if not all(setup.recording.converted for setup in setups):
                raise ArmidError(f"{unmatched} Correct or remove it.")
            self.notices.append(Notice("already_converted", f"{unmatched} It may have been applied in converting."))
        self.notices += self.selector.report_absent_files()
        self.notices += report_marked_trials(trials)
        if not trials:
            raise ArmidError(f"{place}: [trials] leaves no trial. Widen include, or shorten exclude.")

    def _read_trials(self, sheets: Sequence[Sheet], setup: Setup) -> list[Trial]:
        """Return the trials to use from one file, and add its others to `excluded`."""
        was_cut_before = any(TRIGGER_COLUMN in sheet.names for sheet in sheets)
        if setup.trials.trigger is not None and not was_cut_before:
            selection = self._select_cut_trials(sheets, setup)
        else:
            selection = self._select_whole_trials(sheets, setup)
        for trial in selection.used:
            if not len(trial.time):
                raise ArmidError(
                    f"{trial.place}: no row is complete. Check [columns], or drop it with [trials] exclude."
                )
        used = [to_relative_angles(trial, setup) for trial in self._remove_damage(selection.used, setup)]
        excluded = [to_relative_angles(trial, setup) for trial in unwrap_trials(selection.excluded)]
        if self.raw:
            return used

        robot_model = motors.load_robot_model(setup.robot, sheets[0].source, self.inputs, self.notices)
        self.corrections += describe_corrections(setup)
        rig = sheets[0].rig
        for trial in excluded:
            with contextlib.suppress(ArmidError, ValueError):  # its faults may be why it was excluded
                trial = _correct_load(trial, setup, robot_model, rig)
            self.excluded.append(trial)
        return [_correct_load(trial, setup, robot_model, rig) for trial in used]

    def _select_cut_trials(self, sheets: Sequence[Sheet], setup: Setup) -> _Selection:
        selection = _Selection()
        for trial in self._cut_at_triggers(sheets, setup):
            trial, is_used = self.selector.select(trial, setup.trials)
            if is_used:
                selection.used.append(trial)
            else:
                selection.excluded.append(trial)
        return selection

    def _cut_at_triggers(self, sheets: Sequence[Sheet], setup: Setup) -> list[Trial]:
        """Cut a continuous recording. A trial is named by its number, behind its segment's name if there are several."""
        segment_names = []
        segment_trials = []
        for sheet in sheets:
            segments, triggers = map_columns(sheet, setup, self.notices)
            for segment in segments:
                segment_names.append(segment.trial.name)
                segment_trials.append(list(cut_into_trials(segment, triggers, setup, self.notices)))
        if not any(segment_trials):
            raise ArmidError(
                f"{sheets[0].source}: [trials] trigger {setup.trials.trigger!r} never fires: a column must change, and an "
                "onset rise from a quiet spell; or else [trials] cut holds no sample. armid inspect proposes a trigger."
            )
        if len(segment_names) == 1 and "trial" not in sheets[0].labels:
            return label_repeats(segment_trials[0], self.notices)
        renamed = []
        for segment_name, trials in zip(segment_names, segment_trials, strict=True):
            renamed += [replace(trial, name=f"{segment_name}.{trial.name}") for trial in trials]
        return label_repeats(renamed, self.notices)

    def _select_whole_trials(self, sheets: Sequence[Sheet], setup: Setup) -> _Selection:
        """Take the trials as the file has them, each with its signals on one clock."""
        setup_without_trigger = setup.changed({"trials.trigger": None, "trials.cut": None})
        selection = _Selection()
        with_recurring_event = []
        for sheet in sheets:
            segments, _ = map_columns(sheet, setup_without_trigger, self.notices)
            for segment in segments:
                trial, is_used = self.selector.select(segment.trial, setup.trials)
                segment = replace(segment, trial=trial)
                if is_used:
                    selection.used.append(merge_streams(segment, self.notices)[0])
                    event_count = len(segment.events.get(str(setup.fit.align), ()))
                    if event_count > 1:
                        with_recurring_event.append(f"{trial.name} ({event_count} times)")
                else:
                    with contextlib.suppress(ArmidError):  # its faults may be why it was excluded
                        trial = merge_streams(segment, [])[0]
                    selection.excluded.append(trial)
        if with_recurring_event:
            self.notices.append(
                Notice(
                    "assumed",
                    f"{sheets[0].source}: the event '{setup.fit.align}' recurs in trials {listing(with_recurring_event)}, "
                    "and [fit] align takes the first. To use each, make it the [trials] trigger.",
                )
            )
        return selection

    def _remove_damage(self, trials: list[Trial], setup: Setup) -> list[Trial]:
        """Return the trials without their damaged samples, and warn of the faults that remain."""
        uses_z = setup.uses_z
        self.notices += faults.report_gaps(trials)
        trials = unwrap_trials(trials)
        repaired = repair_trials([without_unused(trial, setup) for trial in trials], uses_z, self.notices)
        originals = [trial for trial, remainder in zip(trials, repaired, strict=True) if remainder]
        sound_trials = unwrap_trials(list(filter(None, repaired)))  # a wrap may have been hidden among damaged samples
        if trials and not sound_trials:
            raise ArmidError(f"nothing sound is left to fit. {self.notices[-1].message}")
        self.excluded += [trial for trial, remainder in zip(trials, repaired, strict=True) if not remainder]
        self.notices += faults.report_coarse_positions(sound_trials)
        self.notices += report_dead_channels(sound_trials, uses_z)
        self.notices += report_prefiltering(sound_trials)
        if not setup.robot.motors:
            self.notices += faults.report_saturation(sound_trials, uses_z)
        return [with_unused(trial, original) for trial, original in zip(sound_trials, originals, strict=True)]


def _read_for_joints(
    source: Source, setup: SetupLike | None, inputs: Mapping[str, str], joints: int | None
) -> Recording:
    recording = Reading(changes={"model.joints": joints}).recording(source, setup)
    if recording.inputs != inputs:
        raise ArmidError(f"{next(iter(inputs))}: this has changed since it was read. Read it again.")
    return recording


def _sheets_to_join(files: Sequence[OpenedFile], setup: Setup) -> list[Sheet]:
    """Return the sheets that are different signals of one recording, or none if the files are separate recordings."""
    sheets = _one_sheet_per_device(files)
    can_be_joined = 1 < len(sheets) <= _MAX_JOINED_TABLES
    if can_be_joined and (
        setup.recording.join or are_motion_and_load(sheets, setup) or are_motion_and_further_signals(sheets, setup)
    ):
        return sheets
    if setup.recording.join and len(files) > 1:
        raise ArmidError(
            f"{files[0].path}: [recording] join takes up to {_MAX_JOINED_TABLES} tables, all of one recording. Give fewer."
        )
    return []


def _one_sheet_per_device(files: Sequence[OpenedFile]) -> list[Sheet]:
    """Return the sheets if each is a whole file, or a whole worksheet of a single workbook. Otherwise return none."""
    if len(files) == 1:
        sheets = list(files[0].sheets)
        are_separate_worksheets = len({sheet.source for sheet in sheets}) == len(sheets)
        return sheets if are_separate_worksheets else []
    if all(len(file.sheets) == 1 for file in files):
        return [file.sheets[0] for file in files]
    return []


def _correct_load(trial: Trial, setup: Setup, robot_model: Mapping[str, float], rig: StatedRig | None) -> Trial:
    """Turn what the sensor or the motors measured into the load on the limb."""
    trial = correct_sensor(trial, setup)
    if robot_model:
        trial = motors.subtract_robot(trial, robot_model)
    if rig and rig.links and not _is_empty_robot(setup):
        trial = motors.to_handle_force(trial, rig.links)
    return trial


def _is_empty_robot(setup: Setup) -> bool:
    """Return whether the robot itself is to be fitted, as two links in its joint angles and with no arm on it."""
    return setup.robot.subtract == "none" and not setup.arm.has_lengths and setup.model.limb() is TWO_LINK


def _without_applied_robot(setup: Setup, rig: StatedRig | None) -> Setup:
    """Return the setup without what no longer describes the corrected trials, so that it is not applied to them again."""
    if setup.robot.subtract not in (None, "none"):
        return replace(setup, robot=setup.robot.geometry)
    if rig and rig.links:
        return setup.changed({"robot.inertia": {}})
    return setup
