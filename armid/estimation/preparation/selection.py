"""A recording's trials in groups, as the limb's evenly sampled motion and load."""

import functools
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from armid.arrays import Array, median, rms, run_bounds
from armid.errors import ArmidError, listing
from armid.model.limb import Limb
from armid.recordings.recording import Recording
from armid.signals.segments import Sampled, Segments
from armid.signals.smoothing import highest_cutoff
from armid.signals.trial import Trial

GROUPING = ("condition", "posture", "movement")
_CLEAR_PLAN = 6.0  # standard errors
_FASTEST_STEP = 0.999e-5  # s: 100 kHz, with room for the rounding of its time stamps


@dataclass(frozen=True, eq=False)
class Signals(Sampled):
    """Trials of one condition, posture and movement. `command` is None where most have none.

    `starts` are the times at which the runs begin, on their trials' clocks.
    """

    trials: Sequence[Trial]
    starts: Array
    command: Array | None
    covariates: Mapping[str, Array] = field(default_factory=dict)

    @functools.cached_property
    def ends(self) -> tuple[Array, Array]:
        """Each trial's first and last sample."""
        bounds = np.append(self.segments.start, self.position.shape[1])[run_bounds(self.segments.trial)]
        return bounds[:-1], bounds[1:] - 1

    @functools.cached_property
    def repeat_sets(self) -> Array:
        labels = [t.labels.get("perturbation", "") if not t.unperturbed else "none" for t in self.trials]
        repeated = [label for label, count in Counter(labels).items() if label and count > 1]
        return np.array([repeated.index(label) if label in repeated else -1 for label in labels])

    @functools.cached_property
    def has_repeats(self) -> bool:
        perturbed = np.array([not trial.unperturbed for trial in self.trials])
        return bool(2 * np.count_nonzero(self.repeat_sets[perturbed] >= 0) > np.count_nonzero(perturbed))

    @functools.cached_property
    def has_plan(self) -> bool:
        """Whether the unperturbed trials clearly share a movement, however small, or out and back."""
        if not any(trial.unperturbed for trial in self.trials):
            return False
        paths = [
            self.position[:, first : last + 1] - self.position[:, first, None]
            for first, last in zip(*self.ends, strict=True)
        ]
        planned = [path for path, trial in zip(paths, self.trials, strict=True) if trial.unperturbed]
        shared = np.array([path[:, : min(own.shape[1] for own in planned)] for path in planned])
        response = rms(np.hstack(paths))
        noise = np.sqrt(shared.var(axis=0, ddof=1).max() / len(shared)) if len(shared) > 2 else response / 4
        return bool(np.abs(shared.mean(axis=0)).max() > max(_CLEAR_PLAN * noise, 0.05 * response))

    def without(self, dropped: Sequence[Trial]) -> "Signals":
        kept = np.array([all(trial is not other for other in dropped) for trial in self.trials])
        segments, samples = kept[self.segments.trial], kept[self.segments.trial][self.segments.segment_of]
        return replace(
            self,
            segments=Segments(
                np.cumsum(kept)[self.segments.trial[segments]] - 1,
                self.segments.first[segments],
                self.segments.length[segments],
            ),
            trials=list(itertools.compress(self.trials, kept)),
            starts=self.starts[segments],
            position=self.position[:, samples],
            load=self.load[:, samples],
            force=None if self.force is None else self.force[:, samples],
            command=None if self.command is None else self.command[:, samples],
            covariates={name: values[samples] for name, values in self.covariates.items()},
        )

    def counted_from(self, instants: Array) -> "Signals":
        """With each trial's time counting from its own of these `instants`."""
        first = np.round((self.starts - instants[self.segments.trial]) / self.step).astype(int)
        return replace(self, segments=replace(self.segments, first=first))


def select(recording: Recording, limb: Limb) -> list[Signals]:
    """Each group's signals, still to be aligned."""
    check_motors(recording)
    _check_labels(recording.trials)
    by_labels: dict[tuple[str, ...], list[Trial]] = {}
    for trial in recording.trials:
        by_labels.setdefault(tuple(trial.labels.get(key, "") for key in GROUPING), []).append(trial)
    step, slowest = common_step(recording.trials), max(recording.trials, key=lambda trial: trial.step)
    if highest_cutoff(step) >= recording.setup.fit.cutoff > highest_cutoff(slowest.step):
        raise ArmidError(
            f"{slowest.place}: [fit] cutoff is {recording.setup.fit.cutoff:g} Hz, too high for this trial's samples at "
            f"{1 / slowest.step:.4g} Hz. Set it to at most a quarter of that rate, or drop the slow trials with [trials] exclude."
        )
    return [_resampled(trials, step, limb) for trials in by_labels.values()]


def _resampled(trials: Sequence[Trial], step: float, limb: Limb) -> Signals:
    owners, pieces = zip(
        *((at, piece) for at, trial in enumerate(trials) for piece in trial.even_pieces(step)), strict=True
    )
    segments = Segments(
        np.array(owners), np.zeros(len(pieces), dtype=int), np.array([len(piece.time) for piece in pieces])
    )
    alike = itertools.groupby(pieces, key=lambda piece: (piece.arm, piece.signals.keys()))
    batches = [limb.position_and_load(list(batch)) for _, batch in alike]
    position, load = batches[0] if len(batches) == 1 else map(np.hstack, zip(*batches, strict=True))
    starts = np.array([piece.time[0] for piece in pieces])
    return Signals(segments, step, position, load, limb.force(pieces), trials, starts, _command(pieces, limb))


def _command(pieces: Sequence[Trial], limb: Limb) -> Array | None:
    """0 where it is blank, if most perturbed trials have one."""
    if (whole := limb.command(pieces)) is not None:
        return whole
    own = [limb.command([piece]) for piece in pieces]
    known = [command is not None for command, piece in zip(own, pieces, strict=True) if not piece.unperturbed]
    given = [command for command in own if command is not None]
    if not given or 2 * sum(known) < len(known) or len({len(command) for command in given}) > 1:
        return None
    blank = (np.zeros((len(given[0]), len(piece.time))) for piece in pieces)
    return np.hstack([zeros if command is None else command for command, zeros in zip(own, blank, strict=True)])


def common_step(trials: Sequence[Trial]) -> float:
    """The sampling interval in s of the fastest-sampled trial."""
    for trial in trials:
        if len(trial.time) < 5:
            raise too_short(trial, "is too short to filter")
    steps = np.array([trial.step for trial in trials])
    if steps.max() > 0.05 or steps.min() < _FASTEST_STEP:
        worst = int(np.argmax(steps) if steps.max() > 0.05 else np.argmin(steps))
        raise ArmidError(
            f"{trials[worst].place}: samples are {steps[worst]:.3g} s apart, but a fit needs a rate from 100 Hz to "
            '100 kHz. If time is in milliseconds, set [units] time = "ms"; if it counts samples, leave it out and '
            "give [recording] rate."
        )
    return float(median(steps[steps < 1.05 * steps.min()]))


def too_short(trial: Trial, cause: str) -> ArmidError:
    seconds = float(np.ptp(trial.time)) if len(trial.time) else 0.0
    return ArmidError(
        f"{trial.place}: the trial, {len(trial.time)} samples in {seconds:.3g} s, {cause}. "
        "Drop it with [trials] exclude, record for longer, or raise [fit] cutoff."
    )


def check_motors(recording: Recording) -> None:
    if recording.setup.robot.undecided:
        raise ArmidError(
            f"{recording.trials[0].source}: these are the motors' torques, which move the robot too, and it weighs about as much "
            'as an arm. Set [robot] subtract to "file" for the values in the KINARM\'s file, to a saved fit of the '
            'empty robot, or to "none" to fit arm and robot together.'
        )


def check_two_links(recording: Recording, purpose: str) -> None:
    if "z" in recording.setup.model.axes or any(
        values.shape[1] == 1 for name, values in recording.trials[0].signals.items() if name in ("position", "angle")
    ):
        raise ArmidError(
            f"{recording.trials[0].source or 'the recording'}: {purpose} needs motion in a plane, as x and y or q1 and q2, "
            "and this recording has one axis or three. Use fit, with its figure and report."
        )


def _check_labels(trials: Sequence[Trial]) -> None:
    subjects = dict.fromkeys(trial.labels["subject"] for trial in trials if "subject" in trial.labels)
    if len(subjects) > 1:
        raise ArmidError(
            f"{trials[0].source or 'the recording'}: there are {len(subjects)} subjects ({listing(subjects)}), and one "
            f'fit is of one arm. Fit each alone, as with [trials] include = ["subject={next(iter(subjects))}"].'
        )
    if other := next((trial for trial in trials if trial.arm.mirror != trials[0].arm.mirror), None):
        left, right = sorted([trials[0], other], key=lambda trial: trial.arm.mirror)
        raise ArmidError(
            f"{left.place} is of a left arm and {right.place} of a right one, and one fit is of one arm. "
            "Fit each alone, or list both in a manifest for armid study. If they are one arm, correct [arm] side."
        )
    for key in GROUPING:
        lacking = [trial for trial in trials if key not in trial.labels]
        if 0 < len(lacking) < len(trials):
            raise ArmidError(f"{lacking[0].place}: there is no {key}, though other trials have one. Label every trial.")
