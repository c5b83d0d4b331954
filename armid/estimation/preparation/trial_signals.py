"""Sorting a recording's trials into trial sets, each as the limb's evenly sampled motion and load."""

import functools
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from armid.arrays import Array, rms, run_bounds
from armid.errors import ArmidError, TooLittleDataError, listing
from armid.model.limb import Limb
from armid.recordings.numbering import numbered
from armid.recordings.recording import Recording
from armid.signals.commands import channel_weights
from armid.signals.segments import Sampled, Segments
from armid.signals.smoothing import highest_cutoff
from armid.signals.trial import Trial

# Trials that agree in these labels are one trial set.
GROUPING = ("condition", "posture", "movement")

# The mean unperturbed trial is a planned movement if it travels further than both so many standard errors, and this
# share of all trials' root mean square travel.
_PLAN_STANDARD_ERRORS = 6.0
_PLAN_SHARE_OF_TRAVEL = 0.05
# One or two unperturbed trials give no standard error, so this share of that travel stands in for it.
_ASSUMED_ERROR_SHARE = 0.25
# In s. A sampling interval outside this range is likelier a wrong unit than a true rate. The first is 100 kHz, with room
# for the rounding of its time stamps.
_SHORTEST_STEP = 0.999e-5
_LONGEST_STEP = 0.05
# Sampling intervals within this ratio of the shortest count as the same rate.
_SAME_RATE = 1.05
# The narrowest finite difference takes this many samples.
_FEWEST_SAMPLES = 5
# A trial that spans more sampling intervals than both this number, and this many times its samples, has a jump in its clock.
_LONGEST_SPAN_STEPS = 1e7
_LONGEST_SPAN_RATIO = 100


class TrialEnds(NamedTuple):
    """The index (trials,) of each trial's first and last sample."""

    first: Array
    last: Array


@dataclass(frozen=True, eq=False)
class Signals(Sampled):
    """The signals of one trial set: the trials of one condition, posture and movement, laid end to end.

    Attributes:
        trials: The trials that the segments refer to.
        starts: (segments,) the time in s at which each segment begins, on its trial's clock.
        command: (commands, samples) what the robot was told to do; None where most trials lack it.
        covariates: Each covariate's values (samples,), by name.
    """

    trials: Sequence[Trial]
    starts: Array
    command: Array | None
    covariates: Mapping[str, Array] = field(default_factory=dict)

    @functools.cached_property
    def ends(self) -> TrialEnds:
        """Each trial's first and last sample."""
        bounds = run_bounds(self.segments.trial)
        return TrialEnds(self.segments.start[bounds[:-1]], self.segments.end[bounds[1:] - 1])

    @functools.cached_property
    def command_weights(self) -> Array:
        """(commands,) the factors that put the command's channels on one scale, with 0 for a dead one."""
        assert self.command is not None
        return channel_weights(self.command)

    @functools.cached_property
    def is_perturbed(self) -> Array:
        """(trials,) whether each trial had a perturbation."""
        return np.array([not trial.unperturbed for trial in self.trials])

    @functools.cached_property
    def repeat_sets(self) -> Array:
        """(trials,) the number of each trial's set of repeats, or −1 if no other trial has its perturbation label."""
        labels = ["none" if trial.unperturbed else trial.labels.get("perturbation", "") for trial in self.trials]
        repeated = [label for label, count in Counter(labels).items() if label and count > 1]
        return np.array([repeated.index(label) if label in repeated else -1 for label in labels])

    @functools.cached_property
    def has_repeats(self) -> bool:
        """Whether most of the perturbed trials have a repeat."""
        is_repeated = self.repeat_sets[self.is_perturbed] >= 0
        return bool(2 * np.count_nonzero(is_repeated) > len(is_repeated))

    @functools.cached_property
    def has_plan(self) -> bool:
        """Whether the unperturbed trials clearly share a movement, however small, and even if it goes out and back."""
        if self.is_perturbed.all():
            return False
        paths = [path - path[:, :1] for path in self.split_by_trial(self.position)]
        travel = rms(np.hstack(paths))
        unperturbed_paths = list(itertools.compress(paths, ~self.is_perturbed))
        shortest = min(path.shape[1] for path in unperturbed_paths)
        unperturbed = np.array([path[:, :shortest] for path in unperturbed_paths])  # (trials, axes, samples)
        if len(unperturbed) > 2:
            standard_error = np.sqrt(unperturbed.var(axis=0, ddof=1).max() / len(unperturbed))
        else:
            standard_error = _ASSUMED_ERROR_SHARE * travel
        shared_travel = np.abs(unperturbed.mean(axis=0)).max()
        return bool(shared_travel > max(_PLAN_STANDARD_ERRORS * standard_error, _PLAN_SHARE_OF_TRAVEL * travel))

    def split_by_trial(self, values: Array) -> list[Array]:
        """Return a view of `values` (..., samples) for each trial."""
        return np.split(values, self.ends.first[1:], axis=-1)

    def without(self, dropped: Sequence[Trial]) -> "Signals":
        """Return the signals of the other trials."""
        trial_stays = np.ones(len(self.trials), dtype=bool)
        for index, trial in enumerate(self.trials):
            trial_stays[index] = not any(trial is other for other in dropped)
        segment_stays = trial_stays[self.segments.trial]
        sample_stays = trial_stays[self.segments.trial_of]
        new_trial_index = np.cumsum(trial_stays) - 1
        segments = Segments(
            trial=new_trial_index[self.segments.trial[segment_stays]],
            first=self.segments.first[segment_stays],
            length=self.segments.length[segment_stays],
        )
        return replace(
            self,
            segments=segments,
            trials=list(itertools.compress(self.trials, trial_stays)),
            starts=self.starts[segment_stays],
            position=self.position[:, sample_stays],
            load=self.load[:, sample_stays],
            force=None if self.force is None else self.force[:, sample_stays],
            command=None if self.command is None else self.command[:, sample_stays],
            covariates={name: values[sample_stays] for name, values in self.covariates.items()},
        )

    def counted_from(self, instants: Array) -> "Signals":
        """Return the signals with each trial aligned at its entry of `instants` (trials,), in s on that trial's clock."""
        first = np.round((self.starts - instants[self.segments.trial]) / self.step).astype(int)
        return replace(self, segments=replace(self.segments, first=first))


def gather_signals(recording: Recording, limb: Limb) -> list[Signals]:
    """Return the signals of each trial set, all at one rate. They are still to be aligned."""
    check_motors(recording)
    check_one_arm(recording.trials)
    _check_labelled_throughout(recording.trials)
    all_trials = numbered(recording.trials, recording.excluded, recording.setup.model.per)
    step = common_step(all_trials)
    _check_slowest_trial(all_trials, step, recording.setup.fit.cutoff)
    trials_by_labels: dict[tuple[str, ...], list[Trial]] = {}
    for trial in all_trials:
        labels = tuple(trial.labels.get(key, "") for key in GROUPING)
        trials_by_labels.setdefault(labels, []).append(trial)
    trial_sets = [_resample(limb.with_geometry(trials), step, limb) for trials in trials_by_labels.values()]
    return _on_one_turn(trial_sets, limb)


def cell_keys(trial_sets: Sequence[Signals], per: Sequence[str]) -> list[str]:
    """Return those of the labels `per` that have more than one level. They tell the cells apart."""
    labels = [signals.trials[0].labels for signals in trial_sets]
    return [key for key in GROUPING if key in per and len({trial_labels.get(key) for trial_labels in labels}) > 1]


def cell_names(trial_sets: Sequence[Signals], per: Sequence[str]) -> list[str]:
    """Return the name of each trial set's cell."""
    keys = cell_keys(trial_sets, per)
    levels = [tuple(signals.trials[0].labels[key] for key in keys) for signals in trial_sets]
    names = ["/".join(level) for level in levels]
    if len(set(names)) < len(set(levels)):
        raise ArmidError(
            f"two cells would share a name among {listing(dict.fromkeys(names))}. Take '/' out of the labels."
        )
    return names


def _on_one_turn(trial_sets: Sequence[Signals], limb: Limb) -> list[Signals]:
    """Shift segments by whole turns, so that means, ranges and differences of all their angles can be taken plainly."""
    postures = [signals.segments.means(signals.position, axis=1).T for signals in trial_sets]
    first_segments = np.cumsum([len(of_set) for of_set in postures])[:-1]
    turns_by_set = np.split(limb.turns_apart(np.vstack(postures)), first_segments)
    shifted = []
    for signals, turns in zip(trial_sets, turns_by_set, strict=True):
        if turns.any():
            signals = replace(signals, position=signals.position - turns[signals.segments.segment_of].T)
        shifted.append(signals)
    return shifted


def common_step(trials: Sequence[Trial]) -> float:
    """Return the sampling interval in s of the fastest-sampled trials."""
    for trial in trials:
        if len(trial.time) < _FEWEST_SAMPLES:
            raise too_short(trial, "is too short to filter")
    steps = np.array([trial.step for trial in trials])
    is_too_slow = steps.max() > _LONGEST_STEP
    if is_too_slow or steps.min() < _SHORTEST_STEP:
        worst = int(steps.argmax() if is_too_slow else steps.argmin())
        raise ArmidError(
            f"{trials[worst].place}: samples are {steps[worst]:.3g} s apart, but a fit needs a rate from 100 Hz to "
            '100 kHz. If time is in milliseconds, set [units] time = "ms"; if it counts samples, leave it out and '
            "give [recording] rate."
        )
    return float(np.median(steps[steps < _SAME_RATE * steps.min()]))


def _resample(trials: Sequence[Trial], step: float, limb: Limb) -> Signals:
    """Lay the trials end to end at one sample every `step` s. Each piece between two gaps becomes a segment."""
    pieces = []
    trial_of_piece = []
    for index, trial in enumerate(trials):
        _check_span(trial, step)
        for piece in trial.even_pieces(step):
            pieces.append(piece)
            trial_of_piece.append(index)
    lengths = np.array([len(piece.time) for piece in pieces])
    position, load = _position_and_load(pieces, limb)
    return Signals(
        segments=Segments(trial=np.array(trial_of_piece), first=np.zeros_like(lengths), length=lengths),
        step=step,
        position=position,
        load=load,
        force=limb.force(pieces),
        trials=trials,
        starts=np.array([piece.time[0] for piece in pieces]),
        command=_command(pieces, limb),
    )


def _check_span(trial: Trial, step: float) -> None:
    """Refuse a trial whose clock jumps so far that its samples cannot be counted from one instant."""
    span_steps = (trial.time[-1] - trial.time[0]) / step
    if span_steps > max(_LONGEST_SPAN_STEPS, _LONGEST_SPAN_RATIO * len(trial.time)):
        jump = int(np.diff(trial.time).argmax())
        raise ArmidError(
            f"{trial.place}: the time column jumps from {trial.time[jump]:.12g} to {trial.time[jump + 1]:.12g} s. Correct "
            "the stamps, give what follows its own label in a trial column, or drop the trial with [trials] exclude."
        )


def _position_and_load(pieces: Sequence[Trial], limb: Limb) -> tuple[Array, Array]:
    """Return both as (axes, samples). The limb converts at once all successive pieces that share an arm and signals."""
    batches = itertools.groupby(pieces, key=lambda piece: (piece.arm, piece.signals.keys()))
    converted = [limb.position_and_load(list(batch)) for _, batch in batches]
    if len(converted) == 1:
        return converted[0]
    positions, loads = zip(*converted, strict=True)
    return np.hstack(positions), np.hstack(loads)


def _command(pieces: Sequence[Trial], limb: Limb) -> Array | None:
    """Return the command (commands, samples) with 0 where it is blank; or None if most perturbed pieces lack it."""
    complete = limb.command(pieces)
    if complete is not None:
        return complete
    commands = [limb.command([piece]) for piece in pieces]
    channel_counts = {len(command) for command in commands if command is not None}
    perturbed = [command for command, piece in zip(commands, pieces, strict=True) if not piece.unperturbed]
    blank_count = sum(command is None for command in perturbed)
    if len(channel_counts) != 1 or 2 * blank_count > len(perturbed):
        return None
    (channel_count,) = channel_counts
    filled = []
    for command, piece in zip(commands, pieces, strict=True):
        filled.append(np.zeros((channel_count, len(piece.time))) if command is None else command)
    return np.hstack(filled)


def too_short(trial: Trial, cause: str) -> ArmidError:
    """Return the error for a trial with too few samples. `cause` completes the sentence "the trial ..."."""
    seconds = float(np.ptp(trial.time)) if len(trial.time) else 0.0
    return TooLittleDataError(
        f"{trial.place}: the trial, {len(trial.time)} samples in {seconds:.3g} s, {cause}. "
        "Drop it with [trials] exclude, record for longer, or raise [fit] cutoff."
    )


def check_motors(recording: Recording) -> None:
    """Refuse the torques of a robot's motors, unless the setup says what to do about the robot's own dynamics."""
    if recording.setup.robot.undecided:
        raise ArmidError(
            f"{recording.trials[0].source}: these are the motors' torques, which move the robot too, and it weighs about as much "
            'as an arm. Set [robot] subtract to "file" for the values in the KINARM\'s file, to a saved fit of the '
            'empty robot, or to "none" to fit arm and robot together.'
        )


def check_two_links(recording: Recording, purpose: str) -> None:
    """Refuse a recording that is not of motion in a plane, for a `purpose` that is about the planar two-link arm."""
    trial = recording.trials[0]
    has_one_axis = any(trial.signals[name].shape[1] == 1 for name in ("position", "angle") if name in trial.signals)
    if has_one_axis or "z" in recording.setup.model.axes or recording.setup.model.joints:
        raise ArmidError(
            f"{trial.source or 'the recording'}: {purpose} needs motion in a plane, as x and y or q1 and q2, "
            "and this recording has one axis, or more than two. Use fit, with its figure and report."
        )


def check_one_arm(trials: Sequence[Trial]) -> None:
    subjects = list(dict.fromkeys(trial.labels["subject"] for trial in trials if "subject" in trial.labels))
    if len(subjects) > 1:
        raise ArmidError(
            f"{trials[0].source or 'the recording'}: there are {len(subjects)} subjects ({listing(subjects)}), and one "
            f'fit is of one arm. Fit each alone, as with [trials] include = ["subject={subjects[0]}"].'
        )
    for other in trials:
        if other.arm.mirror != trials[0].arm.mirror:
            left, right = sorted([trials[0], other], key=lambda trial: trial.arm.mirror)
            raise ArmidError(
                f"{left.place} is of a left arm and {right.place} of a right one, and one fit is of one arm. "
                "Fit each alone, or list both in a manifest for armid study. If they are one arm, correct [arm] side."
            )


def _check_labelled_throughout(trials: Sequence[Trial]) -> None:
    for key in GROUPING:
        lacking = [trial for trial in trials if key not in trial.labels]
        if 0 < len(lacking) < len(trials):
            raise ArmidError(f"{lacking[0].place}: there is no {key}, though other trials have one. Label every trial.")


def _check_slowest_trial(trials: Sequence[Trial], step: float, cutoff: float) -> None:
    """Refuse a `cutoff` that suits the common `step`, but not a trial that was recorded more slowly."""
    slowest = max(trials, key=lambda trial: trial.step)
    if highest_cutoff(slowest.step) < cutoff <= highest_cutoff(step):
        raise ArmidError(
            f"{slowest.place}: [fit] cutoff is {cutoff:g} Hz, too high for this trial's samples at "
            f"{1 / slowest.step:.4g} Hz. Set it to at most a quarter of that rate, or drop the slow trials with [trials] exclude."
        )
