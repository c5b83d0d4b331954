"""`armid.read`: files or a DataFrame in, one Recording out."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from armid.errors import ArmidError, Notice, listing, system_faults
from armid.files import PathLike, digest, read_bytes
from armid.mechanics.arm import Arm
from armid.model.two_link import TWO_LINK
from armid.recordings import faults, motors
from armid.recordings.column_mapping import map_columns, to_relative_angles
from armid.recordings.corrections import correct_sensor, describe_corrections
from armid.recordings.damage.dead_axes import report_dead_channels
from armid.recordings.damage.prefiltering import report_prefiltering
from armid.recordings.damage.repair import repair_trials
from armid.recordings.epoching import TRIGGER_COLUMN, cut_into_trials, label_repeats
from armid.recordings.formats.detection import files_in, open_files
from armid.recordings.formats.limits import MAX_TRIALS, check_count
from armid.recordings.joining import are_halves, for_joined, joined
from armid.recordings.lookup import SetupLike, as_setup, setup_for
from armid.recordings.mixed_trials import report_both_arms, report_marked_trials
from armid.recordings.recording import Recording
from armid.recordings.sheet import Sheet, frame_sheet
from armid.recordings.streams import merge_streams
from armid.recordings.trial_selection import TrialSelector
from armid.setup import Setup
from armid.signals.trial import Trial

_MOST_STREAMS = 12
Source: TypeAlias = PathLike | Iterable[PathLike] | pd.DataFrame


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


@dataclass
class Reading:
    """One pass over the inputs, and what it gathers on the way.

    `raw` leaves the sensor's reading uncorrected, and whatever `arm` sets overrides the setups. Where the rig is still
    writing, `is_growing` drops a last line that has no end, and one file may be left out as `unfinished`.
    """

    raw: bool = False
    arm: Arm = field(default_factory=Arm)
    is_growing: bool = False
    unfinished: Path | None = None
    notices: list[Notice] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)
    excluded: list[Trial] = field(default_factory=list)
    corrections: list[str] = field(default_factory=list)
    selector: TrialSelector = field(default_factory=TrialSelector)

    def files(self, source: Source, setup: SetupLike | None) -> Iterator[tuple[str, Sequence[Sheet], Setup]]:
        """Each file's format, sheets and setup, with what the file knows of its rig filled in."""
        given = None if setup is None else as_setup(setup)
        if setup is not None and not isinstance(setup, Setup | Mapping):
            self.inputs[str(setup)] = digest(read_bytes(setup))
        if isinstance(source, pd.DataFrame):
            yield "DataFrame", [frame_sheet(source)], given or Setup()
            return
        setups: dict[Path, Setup] = {}
        for named in map(Path, [source] if isinstance(source, str | os.PathLike) else source):
            for path in (own for own in files_in(named, self.notices) if own != self.unfinished):
                if path in setups:
                    raise ArmidError(f"{path}: this is the same data as an earlier argument. Give each recording once.")
                own, used = setup_for(path, named, given, self.notices)
                setups[path] = replace(own, arm=self.arm.completed_by(own.arm))
                self.inputs.update({str(file): digest(read_bytes(file)) for file in used})
        used_setups = set(map(os.path.abspath, self.inputs))  # a pattern such as NAME* takes them in too
        setups = {path: own for path, own in setups.items() if os.path.abspath(path) not in used_setups} or setups
        if not setups:
            raise ArmidError("no files were given. Name at least one recording.")
        opened = open_files(setups, self.inputs, self.notices, self.is_growing)
        own, few = next(iter(setups.values())), list(itertools.islice(opened, _MOST_STREAMS + 1))
        alone = [sheets[0] for _, _, sheets in few if len(sheets) == 1]
        if len(few) == 1 and len({sheet.source for sheet in few[0][2]}) == len(few[0][2]):
            alone = list(few[0][2])  # a workbook may have a worksheet for each device
        if (
            1 < len(alone) <= _MOST_STREAMS
            and len(few) in (1, len(alone))
            and (own.recording.join or are_halves(alone, own))
        ):
            sheet = joined(alone, own, self.notices)
            yield "files joined on one clock", [sheet], for_joined(sheet, own)
            return
        if own.recording.join and len(few) > 1:
            raise ArmidError(
                f"{few[0][0]}: [recording] join takes up to {_MOST_STREAMS} tables, all of one recording. Give fewer."
            )
        for path, kind, sheets in itertools.chain(few, opened):
            if len(setups) > 1 and len(sheets) == 1 and not sheets[0].rig:
                sheets = [replace(sheets[0], labels={"trial": path.stem})]
            for rig, exam in itertools.groupby(sheets, key=lambda sheet: sheet.rig):
                yield kind, list(exam), rig.applied_to(setups[path]) if rig else setups[path]

    @system_faults()
    def recording(self, source: Source, setup: SetupLike | None) -> Recording:
        trials: list[Trial] = []
        setups: list[Setup] = []
        for _, sheets, own in self.files(source, setup):
            place = sheets[0].source
            if setups and not own.fits_like(setups[0]):
                raise ArmidError(
                    f"{place}: its setup's [model], [fit] or [uncertainty] differs from the first file's. Give one --setup."
                )
            earlier = len(trials)
            trials += self._trials(sheets, own)
            self.notices += report_both_arms(sheets, len(trials) - earlier)
            check_count(len(trials), MAX_TRIALS, "trials", place)
            if own.robot.subtract not in (None, "none"):
                own = replace(own, robot=own.robot.geometry)
            elif sheets[0].rig and sheets[0].rig.links:
                own = own.changed({"robot.inertia": {}})
            setups.insert(0 if trials and not earlier else len(setups), own)  # the first in use leads
        if complaint := self.selector.describe_unmatched(place):
            if not all(own.recording.converted for own in setups):
                raise ArmidError(f"{complaint} Correct or remove it.")
            self.notices.append(Notice("already_converted", f"{complaint} It may have been applied in converting."))
        self.notices += [*self.selector.report_absent_files(), *report_marked_trials(trials)]
        if not trials:
            raise ArmidError(f"{place}: [trials] leaves no trial. Widen include, or shorten exclude.")
        # Motor torques in any one file make the whole recording unfit until the setup says what to do with them.
        robot = next((own.robot for own in setups if own.robot.undecided), setups[0].robot)
        notices = tuple(dict.fromkeys(self.notices))
        return Recording(
            tuple(trials),
            replace(setups[0], robot=robot),
            notices,
            self.inputs,
            tuple(self.excluded),
            tuple(dict.fromkeys(self.corrections)),
        )

    def _cut(self, sheets: Sequence[Sheet], setup: Setup) -> list[Trial]:
        """Named by their number, after that of the stretch that they come from if there are several."""
        by_stretch = []
        for sheet in sheets:
            stretches, marks = map_columns(sheet, setup, self.notices)
            by_stretch += [
                (own.trial.name, list(cut_into_trials(own, marks, setup, self.notices))) for own in stretches
            ]
        if not any(pieces for _, pieces in by_stretch):
            raise ArmidError(
                f"{sheets[0].source}: [trials] trigger {setup.trials.trigger!r} never fires: a column must change, and an "
                "onset rise from a quiet spell; or else [trials] cut holds no sample. armid inspect proposes a trigger."
            )
        named = len(by_stretch) > 1 or "trial" in sheets[0].labels
        trials = [
            replace(own, name=f"{name}.{own.name}") if named else own for name, pieces in by_stretch for own in pieces
        ]
        return label_repeats(trials, self.notices)

    def _chosen(self, sheets: Sequence[Sheet], setup: Setup) -> tuple[list[Trial], list[Trial]]:
        """The trials to use, and the others, whose faults may be why they were excluded."""
        used, unused = list[Trial](), list[Trial]()
        if setup.trials.trigger is not None and not any(TRIGGER_COLUMN in sheet.names for sheet in sheets):
            for trial, wanted in (self.selector.select(own, setup.trials) for own in self._cut(sheets, setup)):
                (used if wanted else unused).append(trial)
            return used, unused
        uncut, recurring = setup.changed({"trials.trigger": None, "trials.cut": None}), []
        for stretch in (own for sheet in sheets for own in map_columns(sheet, uncut, self.notices)[0]):
            trial, wanted = self.selector.select(stretch.trial, setup.trials)
            if wanted and len(times := stretch.events.get(str(setup.fit.align), ())) > 1:
                recurring.append(f"{trial.name} ({len(times)} times)")
            with contextlib.suppress(*[ArmidError] * (not wanted)):
                trial = merge_streams(replace(stretch, trial=trial), self.notices if wanted else [])[0]
            (used if wanted else unused).append(trial)
        if recurring:
            cause = f"{sheets[0].source}: the event '{setup.fit.align}' recurs in trials {listing(recurring)}"
            remedy = "To use each, make it the [trials] trigger."
            self.notices.append(Notice("assumed", f"{cause}, and [fit] align takes the first. {remedy}"))
        return used, unused

    def _sound(self, trials: list[Trial], setup: Setup) -> list[Trial]:
        """Without their damaged samples, and with their faults named."""
        vertical = "z" in setup.model.axes
        self.notices += faults.report_gaps(trials)
        sound, ruined = repair_trials(trials, vertical, self.notices)
        if trials and not sound:
            raise ArmidError(f"nothing sound is left to fit. {self.notices[-1].message}")
        self.excluded += ruined
        self.notices += [
            *faults.report_coarse_positions(sound),
            *report_dead_channels(sound, vertical),
            *report_prefiltering(sound),
        ]
        self.notices += () if setup.robot.motors else faults.report_saturation(sound, vertical)
        return sound

    def _trials(self, sheets: Sequence[Sheet], setup: Setup) -> list[Trial]:
        used, unused = self._chosen(sheets, setup)
        if empty := [trial for trial in used if not len(trial.time)]:
            raise ArmidError(
                f"{empty[0].place}: no row is complete. Check [columns], or drop it with [trials] exclude."
            )
        used, unused = ([to_relative_angles(own, setup) for own in part] for part in (self._sound(used, setup), unused))
        if self.raw:
            return used
        model = motors.load_robot_model(setup.robot, sheets[0].source, self.inputs, self.notices)
        self.corrections += describe_corrections(setup)
        links = sheets[0].rig.links if sheets[0].rig else None
        empty_robot = setup.robot.subtract == "none" and not setup.arm.has_lengths and setup.model.limb() is TWO_LINK

        def on_the_arm(trial: Trial) -> Trial:
            trial = correct_sensor(trial, setup)
            trial = motors.subtract_robot(trial, model) if model else trial
            return motors.to_handle_force(trial, links) if links and not empty_robot else trial

        for trial in unused:
            with contextlib.suppress(ArmidError, ValueError):
                trial = on_the_arm(trial)
            self.excluded.append(trial)
        return [on_the_arm(trial) for trial in used]
