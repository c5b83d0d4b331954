"""`armid.responses`: the muscles' and the hand's response to a perturbation, by condition and direction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from armid.arrays import Array, Pair
from armid.display import html_table, warning_text
from armid.errors import ArmidError, Notice, listing, system_faults
from armid.estimation.preparation.trial_signals import GROUPING, check_one_arm
from armid.measures.emg import Channel, read_channel
from armid.measures.excursions import RETURNED, Excursions, measure_excursions, perturbation_times
from armid.measures.latency import onset_latency
from armid.measures.means import Mean, mean_over_trials, ratio_of_means
from armid.recordings.epoching import label_repeats_about
from armid.recordings.recording import Recording, check_is_recording
from armid.results.intervals import check_level
from armid.results.summary import wrap_paragraphs
from armid.signals.trial import Trial
from armid.tables import Row, align_columns, natural_order, round_to_error

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# In s from the perturbation: the short-latency response, the two parts of the long-latency one, and voluntary activity.
STANDARD_EPOCHS = {"R1": (0.02, 0.045), "R2": (0.045, 0.075), "R3": (0.075, 0.105), "voluntary": (0.12, 0.18)}
_LONGEST_EPOCH_TIME = 10.0  # s. A later edge was most likely given in ms.
_FEWEST_TRIALS = 3  # of one perturbation. With fewer, an interval is too wide to say anything, or there is none.


class MuscleResponse(NamedTuple):
    """One muscle in the trials of one perturbation. `activity` is their mean at `time`, as a multiple of the baseline."""

    time: Array
    activity: Array
    epochs: dict[str, Mean]
    latency: Mean
    baseline: Mean


@dataclass(frozen=True, eq=False)
class PerturbationResponse:
    """What the trials of one perturbation in one cell show. `labels` are those of the cell."""

    cell: str
    labels: Mapping[str, str]
    perturbation: str
    muscles: dict[str, MuscleResponse]
    excursions: Excursions

    def measures(self) -> Iterator[tuple[str, str, Mean, str]]:
        """Yield the muscle, the name, the value and the unit of everything but the epochs."""
        for muscle, response in self.muscles.items():
            yield muscle, "latency", response.latency, "s"
            yield muscle, "baseline", response.baseline, ""
        yield "", "peak_excursion", mean_over_trials(self.excursions.peaks), self.excursions.unit
        yield "", "return_time", self.excursions.return_time, "s"


@dataclass(frozen=True, eq=False, repr=False)
class Responses:
    """What `responses` returns.

    Attributes:
        epochs: The start and the end of each epoch, in s from the perturbation.
        warnings: Each `Notice` about the recording or the EMG.
    """

    groups: tuple[PerturbationResponse, ...]
    muscles: tuple[str, ...]
    epochs: Mapping[str, Pair]
    align: str
    warnings: tuple[Notice, ...]

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Return the mean rectified EMG in each epoch, as a multiple of the same trials' mean before the perturbation.

        Args:
            level: The confidence level, from 0 to 1.

        Returns:
            A row for each muscle, cell, perturbation and epoch, with estimate, low, high, se and trials.
        """
        rows = []
        for muscle in self.muscles:
            for group in self.groups:
                for epoch, mean in group.muscles[muscle].epochs.items() if muscle in group.muscles else ():
                    rows.append({"muscle": muscle, **_name(group), "epoch": epoch, **_numbers(mean, level)})
        return pd.DataFrame(rows)

    def measures(self, level: float = 0.95) -> pd.DataFrame:
        """Return each muscle's latency and baseline, and the hand's peak_excursion and return_time.

        Args:
            level: The confidence level, from 0 to 1.

        Returns:
            A row for each, in its `unit`. A baseline is in the file's own unit. A latency is NaN where the muscle shows no
            response, and a return time where the trials end before the hand is back.
        """
        rows = []
        for group in self.groups:
            for muscle, name, mean, unit in group.measures():
                rows.append({"muscle": muscle, **_name(group), "measure": name, **_numbers(mean, level), "unit": unit})
        return pd.DataFrame(rows)

    def traces(self) -> pd.DataFrame:
        """Return the mean traces at the EMG's rate: muscle, cell, perturbation, time, activity and excursion."""
        tables = []
        for group in self.groups:
            excursion = group.excursions.distance.mean(axis=0)
            for muscle, response in group.muscles.items():
                signals = {"time": response.time, "activity": response.activity}
                signals["excursion"] = np.interp(response.time, group.excursions.time, excursion)
                tables.append(pd.DataFrame({"muscle": muscle, **_name(group), **signals}))
        return pd.concat(tables, ignore_index=True)

    def summary(self, level: float = 0.95) -> str:
        """Return the epochs, the latencies and the hand's measures as text, with the warnings.

        Args:
            level: The confidence level, from 0 to 1.
        """
        return "\n".join([summary_text(self, level), *map(warning_text, self.warnings)])

    def plot(self) -> "Figure":
        """Return a matplotlib figure of each muscle's mean EMG above the hand's motion."""
        from armid.reporting.overviews import responses_figure

        return responses_figure(self)

    def __repr__(self) -> str:
        trials = sum(len(group.excursions.distance) for group in self.groups)
        return f"<Responses of {listing(self.muscles)} in {trials} trials>"

    def _repr_html_(self) -> str:
        table = self.table().pivot_table("estimate", ["muscle", "cell", "perturbation"], "epoch", sort=False)
        return html_table(repr(self)[1:-1], table, self.warnings, "As multiples of the mean before the perturbation.")


def _name(group: PerturbationResponse) -> dict[str, str]:
    return {"cell": group.cell, "perturbation": group.perturbation}


def _numbers(mean: Mean, level: float) -> dict[str, float]:
    low, high = mean.interval(check_level(level))
    return {"estimate": mean.estimate, "low": low, "high": high, "se": mean.se, "trials": mean.trials}


def summary_text(result: Responses, level: float) -> str:
    spans = [f"{name} from {1000 * start:.4g} to {1000 * end:.4g}" for name, (start, end) in result.epochs.items()]
    opening = (
        f"The mean rectified EMG, as a multiple of its mean before the perturbation, with {100 * level:.4g}% intervals over "
        f"the trials. The epochs are {listing(spans)} ms after '{result.align}'. The baseline is in the file's unit."
    )
    muscle_rows: list[Row] = [["", "trials", *result.epochs, "latency, ms", "baseline"]]
    for muscle in result.muscles:
        muscle_rows.append(muscle)
        for group in result.groups:
            if muscle in group.muscles:
                response = group.muscles[muscle]
                epochs = [_interval_text(mean, level) for mean in response.epochs.values()]
                latency = _interval_text(response.latency, level, 1000) or "no response"
                baseline = f"{response.baseline.estimate:.3g}"
                muscle_rows.append([f"  {_label(group)}", str(response.latency.trials), *epochs, latency, baseline])

    is_hand = result.groups[0].excursions.unit == "m"
    factor, unit = (1000, "mm") if is_hand else (np.degrees(1), "degrees")
    motion_rows: list[Row] = [["Hand" if is_hand else "Joint", f"peak excursion, {unit}", "return time, ms"]]
    for group in result.groups:
        peak = _interval_text(mean_over_trials(group.excursions.peaks), level, factor)
        motion_rows.append(
            [f"  {_label(group)}", peak, _interval_text(group.excursions.return_time, level, 1000) or "not back yet"]
        )
    closing = (
        f"The return time runs from the perturbation until the mean excursion has fallen to {RETURNED:.0%} of its peak."
    )
    return "\n\n".join([wrap_paragraphs([opening]), align_columns(muscle_rows), align_columns(motion_rows), closing])


def _label(group: PerturbationResponse) -> str:
    return " ".join(filter(None, (group.cell, group.perturbation))) or "all"


def _interval_text(mean: Mean, level: float, factor: float = 1.0) -> str:
    values = factor * np.array([mean.estimate, *mean.interval(level)])
    estimate, low, high = round_to_error(values, 4 * factor * mean.se)
    return f"{estimate} ({low} to {high})" if low else estimate


@system_faults()
def responses(
    recording: Recording,
    emg: str | Sequence[str],
    align: str = "onset",
    epochs: Mapping[str, Sequence[float]] | None = None,
) -> Responses:
    """Measure the response to a perturbation, in raw EMG and at the hand, for each condition, posture and direction.

    Each channel is high-passed at 20 Hz without delay and rectified, at its own rate. Nothing is smoothed.

    Args:
        recording: From `read`.
        emg: The columns that hold raw EMG.
        align: What marks the perturbation in each trial: "onset" for the start of the command or the load, or an event.
        epochs: The start and the end of each, by name, in s from the perturbation. By default they are R1 (20 to 45 ms),
            R2 (45 to 75), R3 (75 to 105) and voluntary (120 to 180).

    Returns:
        A `Responses`.
    """
    check_is_recording(recording, "responses")
    muscles = (emg,) if isinstance(emg, str) else tuple(dict.fromkeys(emg))
    if not muscles:
        raise ArmidError("no column of EMG is named. Name at least one.")
    spans = _check_epochs(epochs)
    check_one_arm(recording.trials)
    notices = list(recording.warnings)
    instants = perturbation_times(recording.trials, align, recording.setup.model.limb(recording.trials))
    trials = label_repeats_about(recording.trials, instants, notices)
    channels = [read_channel(trials, instants, muscle, spans, notices) for muscle in muscles]

    groups: list[PerturbationResponse] = []
    for cell, members in _split_into_cells(trials).items():
        groups += _measure_cell(cell, trials, instants, members, channels, spans)
    few = [_label(group) for group in groups if len(group.excursions.distance) < _FEWEST_TRIALS]
    if few:
        message = f"There are fewer than {_FEWEST_TRIALS} trials of {listing(few)}, too few for an interval of any use."
        notices.append(Notice("few_trials", f"{message} Give each perturbation ten times or more."))
    return Responses(tuple(groups), muscles, spans, align, tuple(notices))


def _check_epochs(epochs: Mapping[str, Sequence[float]] | None) -> dict[str, Pair]:
    if epochs is None:
        return dict(STANDARD_EPOCHS)
    example = "as in {'R1': [0.02, 0.045]}"
    try:
        spans = {str(name): (float(start), float(end)) for name, (start, end) in epochs.items()}
    except (AttributeError, TypeError, ValueError):
        spans = {}
    if not spans:
        raise ArmidError(f"epochs must give each one's start and end by its name, {example}.")
    for name, (start, end) in spans.items():
        if not -_LONGEST_EPOCH_TIME < start < end < _LONGEST_EPOCH_TIME:
            raise ArmidError(
                f"the epoch {name} runs from {start:g} to {end:g}. Give its start and then its end in s, {example}."
            )
    return spans


def _split_into_cells(trials: Sequence[Trial]) -> dict[str, list[int]]:
    """Return the indices of each cell's trials, by the cell's name as a fit would have it."""
    keys = [key for key in GROUPING if len({trial.labels.get(key) for trial in trials}) > 1]
    cells: dict[str, list[int]] = {}
    for index, trial in enumerate(trials):
        cells.setdefault("/".join(trial.labels.get(key, "") for key in keys), []).append(index)
    return cells


def _measure_cell(
    cell: str,
    trials: Sequence[Trial],
    instants: Array,
    members: list[int],
    channels: Sequence[Channel],
    epochs: Mapping[str, Pair],
) -> Iterator[PerturbationResponse]:
    cell_trials = [trials[index] for index in members]
    excursions = measure_excursions(cell_trials, instants[members])
    perturbations = np.array([trial.labels.get("perturbation", "") for trial in cell_trials], dtype=object)
    for perturbation in sorted(set(perturbations), key=natural_order):
        is_chosen = perturbations == perturbation
        muscles = {}
        for channel in channels:
            usable = [index for index in np.compress(is_chosen, members) if not np.isnan(channel.activity[index, 0])]
            if usable:
                muscles[channel.muscle] = _measure_muscle(
                    Channel(channel.muscle, channel.time, channel.activity[usable]), epochs
                )
        of_these = Excursions(excursions.time, excursions.displacement[is_chosen], excursions.unit)
        yield PerturbationResponse(cell, cell_trials[0].labels, perturbation, muscles, of_these)


def _measure_muscle(channel: Channel, epochs: Mapping[str, Pair]) -> MuscleResponse:
    baselines = channel.baseline
    normalised = channel.activity / baselines.mean()
    return MuscleResponse(
        time=channel.time,
        activity=normalised.mean(axis=0),
        epochs={name: ratio_of_means(channel.mean_in(span), baselines) for name, span in epochs.items()},
        latency=onset_latency(channel.time, normalised),
        baseline=mean_over_trials(baselines),
    )
