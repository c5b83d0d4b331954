"""`armid.sequence`: a design as one continuous table for the robot to play, in an order that a subject cannot learn."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from armid.arrays import Array, Pair
from armid.columns import UNPERTURBED
from armid.display import html_table
from armid.errors import ArmidError, system_faults
from armid.files import PathLike, write_files
from armid.planning.validation import DesignOrFit, load_design
from armid.recordings.cell_text import csv_text
from armid.results.summary import wrap_paragraphs
from armid.setup import Setup, Trials
from armid.simulation.design import MAX_STEPS, Design
from armid.simulation.experiment import check_seed, record_continuously
from armid.simulation.protocols import commands, minimum_jerk, posture_label, waveform_names
from armid.simulation.sections import Protocol

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# In s.
_TRIGGER_DURATION = 0.05
_SHORTEST_FADE = 0.1  # A command that is still on at a trial's end is faded out after it.
_CHANGE_OF_POSTURE = 10.0  # is added to the first rest at each later posture
_LONGEST_REST = 600.0

_MOST_CATCH = 0.9


class _PlannedTrial(NamedTuple):
    """The indices of a trial's place and waveform, and the samples of rest before it."""

    place: int
    waveform: int
    rest: int


@dataclass(frozen=True, eq=False, repr=False)
class CommandSequence:
    """What `sequence` returns.

    Attributes:
        design: The `Design`, with the number of catch trials that the sequence has.
        setup: A `Setup` that cuts a recording of the sequence into the design's trials, and fits them as it says.
    """

    design: Design
    rest: Pair
    samples: pd.DataFrame

    @property
    def setup(self) -> Setup:
        design = self.design
        onset = _onset_sample(design) / design.measurement.rate
        cut = (-onset or 0.0, round(design.samples / design.measurement.rate - onset, 9))
        trials = Trials(trigger="trigger", cut=cut)
        return Setup(arm=design.arm, trials=trials, model=design.model, fit=design.fit, uncertainty=design.uncertainty)

    @property
    def unit(self) -> str:
        """That of the commands."""
        units = {"force": "N", "torque": "N m", "position": "rad" if self.design.on_joints else "m"}
        return units[self.design.protocol.drive]

    def table(self) -> pd.DataFrame:
        """Return a row for each sample: time, trial, posture, perturbation, trigger, and command1 onward.

        The commands are in N, m or N m according to the drive, without the steady load. The trigger is 0, but for 50 ms
        from each onset it is the number of the perturbation. Reaches also have the column movement.
        """
        return self.samples.copy()

    def trials(self) -> pd.DataFrame:
        """Return a row for each trial, with the time of its onset."""
        trigger = self.samples["trigger"]
        onsets = self.samples[(trigger != 0) & (trigger.shift(fill_value=0) == 0)]
        return onsets.loc[:, :"trigger"].rename(columns={"time": "onset"}).set_index("trial")

    def save(self, path: PathLike) -> None:
        """Write the table.

        Args:
            path: The CSV file.
        """
        write_files({Path(path): csv_text(self.samples)})

    @system_faults()
    def play(self, seed: int = 0) -> pd.DataFrame:
        """Play the sequence to the design's simulated subject, to try out an analysis before the experiment.

        Args:
            seed: Of the noise.

        Returns:
            What a rig would log: the table's columns without the trial, and the motion and the load. Read it with `setup`.
        """
        check_seed(seed)
        postures = [rows for _, rows in self.samples.groupby("posture", sort=False)]
        played = [rows.filter(like="command").to_numpy() for rows in postures]
        measured = record_continuously(self.design, played, np.random.default_rng(seed))
        logged = (
            ["time", "posture", "perturbation", "trigger"]
            if self.design.measurement.labels
            else ["time", "posture", "trigger"]
        )
        return pd.concat([self.samples[logged], measured], axis=1)

    def summary(self) -> str:
        """Return what the sequence holds, and the lines of the setup that cut a recording of it."""
        trials = self.trials()
        catch_trials = (trials["perturbation"] == UNPERTURBED).sum()
        paragraphs = [
            f"{len(trials)} trials, {catch_trials} of them catch trials, in {self.samples['time'].iloc[-1]:.0f} s at "
            f"{self.design.measurement.rate:g} Hz. The order is shuffled in blocks that hold each perturbation once, with "
            f"rests of {self.rest[0]:g} to {self.rest[1]:g} s. The commands are in {self.unit}."
        ]
        if any(self.design.protocol.steady_load):
            paragraphs.append("They do not hold the design's steady load, which the robot must add.")
        if trials["posture"].nunique() > 1:
            paragraphs.append(
                f"Where the column posture changes, there are {_CHANGE_OF_POSTURE:g} s more to move the arm."
            )
        paragraphs.append(
            "Record the columns trigger, posture and perturbation, and the commands, beside the motion and the load. Then add "
            "these lines to the setup, to cut the recording into trials:"
        )
        assert self.setup.trials.cut
        start, end = self.setup.trials.cut
        return f'{wrap_paragraphs(paragraphs)}\n\n[trials]\ntrigger = "trigger"\ncut = [{start:g}, {end:g}]'

    def plot(self) -> "Figure":
        """Return a matplotlib figure of the commands and the trigger."""
        from armid.reporting.overviews import sequence_figure

        return sequence_figure(self)

    def __repr__(self) -> str:
        return f"<Sequence: {self.design.protocol.trials} trials in {self.samples['time'].iloc[-1]:.0f} s>"

    def _repr_html_(self) -> str:
        return html_table(repr(self)[1:-1], self.trials())


@system_faults()
def sequence(
    design: DesignOrFit, *, rest: Sequence[float] = (1.0, 2.0), catch: float | None = None, seed: int = 0
) -> CommandSequence:
    """Lay a design's trials out in time, for the robot to play.

    The postures come in the design's order. At each, every block holds each perturbation once and its share of the catch
    trials, in a random order. So a subject's tiring or learning affects all directions alike.

    Args:
        design: A `Design`, a dictionary or file like it, or a pilot's `Fit` or saved fit.
        rest: The least and the greatest rest before a trial, in s. Each is drawn uniformly between them.
        catch: The share of all trials that have no perturbation. By default there are as many as in the design.
        seed: Of the order and the rests. Give each subject another.

    Returns:
        A `CommandSequence`.
    """
    check_seed(seed)
    rests = _check_rest(rest)
    planned = _with_catch_trials(load_design(design), catch)
    samples = planned.protocol.trials * (planned.protocol.duration + rests[1]) * planned.measurement.rate
    if samples > MAX_STEPS:
        raise ArmidError(
            f"the sequence may have {samples:.3g} samples, above the limit of {MAX_STEPS:.3g}. Shorten the rests, or lower "
            "[protocol] repeats or [measurement] rate."
        )
    order = _draw_order(planned, rests, np.random.default_rng(seed))
    return CommandSequence(planned, rests, _lay_out(planned, order))


def _check_rest(rest: Sequence[float]) -> Pair:
    is_pair = np.shape(rest) == (2,) and all(isinstance(end, numbers.Real) for end in rest)
    if not (is_pair and 0 <= rest[0] <= rest[1] <= _LONGEST_REST):
        raise ArmidError(
            f"rest is {rest}, but must be the least and the greatest rest in s, up to {_LONGEST_REST:g}, as in 1 2."
        )
    return float(rest[0]), float(rest[1])


def _with_catch_trials(design: Design, share: float | None) -> Design:
    if share is None:
        return design
    if not (isinstance(share, numbers.Real) and 0 <= share <= _MOST_CATCH):
        raise ArmidError(f"catch is {share}, but must be a share of the trials from 0 to {_MOST_CATCH}, as in 0.2.")
    perturbed = design.protocol.repeats * len(waveform_names(design.protocol))
    count = round(perturbed * share / (1 - share))
    return design.changed({"protocol.unperturbed": max(count, 1) if share else 0})


def _draw_order(design: Design, rest: Pair, random: np.random.Generator) -> list[_PlannedTrial]:
    """Reaches all start from one posture, so their targets are shuffled too. Postures are kept apart."""
    protocol = design.protocol
    places = range(len(protocol.places))
    sessions = [list(places)] if protocol.kind == "reach" else [[place] for place in places]
    order: list[_PlannedTrial] = []
    for session in sessions:
        pause = _CHANGE_OF_POSTURE if order else 0.0
        for waveforms in _balanced_blocks(protocol, random):
            block = [(place, waveform) for place in session for waveform in waveforms]
            for index in random.permutation(len(block)):
                rest_samples = round((pause + random.uniform(*rest)) * design.measurement.rate)
                place, waveform = block[index]
                order.append(_PlannedTrial(place, waveform, max(rest_samples, 1)))  # so that the trigger starts at 0
                pause = 0.0
    return order


def _balanced_blocks(protocol: Protocol, random: np.random.Generator) -> list[list[int]]:
    """Return each block's waveforms. The catch trials have the last waveform, and are dealt out as evenly as can be."""
    count = len(waveform_names(protocol))
    catch_trials_by_block = np.bincount(np.arange(protocol.catch_trials) % protocol.repeats, minlength=protocol.repeats)
    return [[*range(count), *[count] * catch_trials] for catch_trials in random.permutation(catch_trials_by_block)]


def _onset_sample(design: Design) -> int:
    return 0 if design.protocol.is_continuous else round(design.protocol.onset * design.measurement.rate)


def _waveforms(design: Design) -> Array:
    """Return each waveform (waveforms, samples, joints) as it is simulated, followed by its fade to 0."""
    step = 1 / design.measurement.rate
    waveforms = commands(design.protocol, design.samples, step)
    fade_duration = max(design.protocol.rise, _SHORTEST_FADE)
    fade = 1 - minimum_jerk(np.arange(0, fade_duration + step, step), fade_duration)
    if not waveforms[:, -1].any():
        fade = fade[:0]
    return np.concatenate([waveforms[:, :-1], waveforms[:, -1:] * fade[:, None]], axis=1)


def _lay_out(design: Design, order: Sequence[_PlannedTrial]) -> pd.DataFrame:
    protocol, rate = design.protocol, design.measurement.rate
    waveforms = _waveforms(design)
    lengths = np.array([trial.rest + waveforms.shape[1] for trial in order])
    played = np.zeros((lengths.sum() + 1, protocol.joints))  # the last row leaves the robot at rest
    trigger = np.zeros(len(played), dtype=int)
    trigger_samples = min(max(round(_TRIGGER_DURATION * rate), 1), design.samples - _onset_sample(design))
    for trial, end in zip(order, np.cumsum(lengths), strict=True):
        start = end - waveforms.shape[1]
        played[start:end] = waveforms[trial.waveform]
        onset = start + _onset_sample(design)
        trigger[onset : onset + trigger_samples] = trial.waveform + 1
    lengths[-1] += 1

    names = [*waveform_names(protocol), UNPERTURBED]
    places = [posture_label(protocol.places[trial.place]) for trial in order]
    labels: dict[str, Sequence[object]] = {"trial": range(1, len(order) + 1), "posture": places}
    if protocol.kind == "reach":
        labels |= {"posture": [posture_label(protocol.postures_deg[0])] * len(order), "movement": places}
    labels["perturbation"] = [names[trial.waveform] for trial in order]

    table = {"time": np.arange(len(played)) / rate}
    table |= {name: np.repeat(np.array(values), lengths) for name, values in labels.items()}
    table["trigger"] = trigger
    table |= {f"command{number}": channel + 0.0 for number, channel in enumerate(played.T, 1)}
    return pd.DataFrame(table)
