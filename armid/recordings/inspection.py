"""`armid.inspect`: says what a file holds. It shows no value of a label or a header, which may name the subject."""

import contextlib
import html
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from armid.arrays import Array, run_bounds
from armid.columns import EVENT_PREFIX, LABELS, SIGNALS, to_si, unit_among_words
from armid.errors import ArmidError, Notice, listing, system_faults
from armid.recordings.clocks import parse_times
from armid.recordings.lookup import SetupLike
from armid.recordings.reading import Reading, Source
from armid.recordings.role_guessing import (
    Channels,
    find_if_unique,
    guess_clock,
    guess_roles,
    numbered_name,
    repeated_columns,
    unique_names,
)
from armid.recordings.setup_proposal import format_proposal, propose_setup
from armid.recordings.sheet import Sheet
from armid.setup import Setup
from armid.tables import align_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_NAMES_LISTED = 60  # of events, and of columns of text
_QUANTITY_OF = {"time": "time"} | {
    channel: signal for signal in ("position", "angle", "force", "torque") for channel in SIGNALS[signal]
}
_MIN_STREAM_SAMPLES = 100
_MIN_TIME_STEP = 1e-12  # in the file's unit. A clock that never advances by more gives no rate


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """What `inspect` returns: what a file holds, in its own units, and a setup to start from."""

    format: str
    channels: dict[str, list[Array]]  # each one's samples in each trial; a repeated heading as in 'Mz (column 8)'
    units: dict[str, str]  # by channel
    texts: tuple[str, ...]  # the headings of labels and other text
    rates: tuple[float, ...]  # in Hz
    events: dict[str, int]  # the number of trials that have each
    roles: dict[str, str]  # the file's heading for each of armid's columns
    setup: str  # the proposed setup, as TOML
    warnings: tuple[Notice, ...]
    inputs: dict[str, str]  # the hash of each file
    repeated: dict[str, int] = field(default_factory=dict)  # the numbers of columns that share a heading

    def __repr__(self) -> str:
        return f"<Inspection: {self.format}, with the channels {listing(self.channels)}>"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"

    def plot(self) -> "Figure":
        """A matplotlib figure of the raw channels, with the trials laid over each other."""
        from armid.reporting.overviews import traces_figure

        return traces_figure(self)

    def summary(self) -> str:
        """The description, as comments, and then the setup: saved as it is, it is a valid setup file."""
        first_channel = next(iter(self.channels.values()), [np.empty(0)])
        trial_lengths = [len(samples) for samples in first_channel]
        length_range = " to ".join(map(str, sorted({min(trial_lengths), max(trial_lengths)})))
        rates = listing(f"{rate:g}" for rate in self.rates)
        lines = [
            f"Format: {self.format}",
            f"Trials: {len(trial_lengths)}, of {length_range} samples",
            f"Rate: {rates} Hz" if rates else "Rate: not known",
            *_event_lines(self.events, len(trial_lengths)),
            f"Labels and text: {listing(self.texts, _MAX_NAMES_LISTED) or 'none'}",
            "",
            *self._channel_lines(),
            "",
            "A setup to start from. Check every guess.",
        ]
        return "".join(map(_as_comment, lines)) + "\n" + self.setup

    def _channel_lines(self) -> list[str]:
        rows = [["channel", "unit", "least", "greatest"]]
        for name, trials in self.channels.items():
            values = np.concatenate(trials)
            finite = values[np.isfinite(values)]
            extremes = [f"{finite.min():.5g}", f"{finite.max():.5g}"] if finite.size else ["", ""]
            shown_name = numbered_name(name, self.repeated[name]) if name in self.repeated else name
            rows.append([shown_name, self.units[name], *extremes])
        return align_columns(rows).split("\n")


def _event_lines(trial_counts: Mapping[str, int], total_trials: int) -> list[str]:
    """Say how many trials have each event. The commonest come first, since `align` needs one that is in all."""
    if not trial_counts:
        return ["Events: none"]
    names = sorted(trial_counts, key=lambda name: -trial_counts[name])
    rows = [[f"  {name}", f"in {trial_counts[name]} of {total_trials} trials"] for name in names[:_MAX_NAMES_LISTED]]
    lines = ["Events:", *align_columns(rows).split("\n")]
    if len(names) > _MAX_NAMES_LISTED:
        lines.append(f"  and {len(names) - _MAX_NAMES_LISTED} more")
    return lines


def _as_comment(line: str) -> str:
    """Return a line as a TOML comment, which may hold no control characters."""
    printable = "".join(filter(str.isprintable, line))
    return f"# {printable}".rstrip() + "\n"


class _Contents(NamedTuple):
    """The columns of numbers in some sheets, and the number of trials that have each event."""

    channels: Channels
    events: Counter[str]


@system_faults()
def inspect(source: Source, setup: SetupLike | None = None) -> Inspection:
    """Say what a file or a folder holds, and propose a setup to read it with.

    Args:
        source: As for `read`.
        setup: None is needed. One that is given, or lies beside the file, is the start of the proposed one.

    Returns:
        An `Inspection`, whose `summary()` can be saved as the setup file.
    """
    reading = Reading()
    files = list(reading.files(source, setup))
    sheets: list[Sheet] = []
    for file in files:
        sheets += file.sheets
    first_sheet = sheets[0]
    first_setup = files[0].setup
    names = unique_names(first_sheet)

    roles = guess_roles(first_sheet, first_setup)
    channels, events = _gather_contents(sheets, roles)
    if not channels:
        raise ArmidError(f"{first_sheet.source}: no column holds only numbers. Check that this is a recording.")
    if "time" not in roles and not first_sheet.rate:
        clock_name = guess_clock(channels)
        if clock_name is not None:
            roles["time"] = clock_name
    units = {name: first_sheet.unit(names.index(name)) if name in names else "" for name in channels}
    for role, name in roles.items():
        if name in units and role in _QUANTITY_OF:
            units[name] = units[name] or unit_among_words(name, _QUANTITY_OF[role])
    proposal = propose_setup(first_sheet, first_setup, roles, channels, units)

    time_name = roles.get("time")
    if time_name is not None and time_name in names and time_name not in channels:  # it holds dates or times of day
        units[time_name] = "s"
        seconds = parse_times(first_sheet.texts(names.index(time_name)))
        if seconds is not None:
            channels[time_name] = [seconds - seconds[0]]
    if time_name is not None and time_name in channels:
        rates = _measured_rates(_times_of_streams(channels, time_name), units[time_name] or proposal.units.time)
    else:
        rates = _stated_rates(sheets, first_setup)

    rig = first_sheet.rig
    return Inspection(
        format=files[0].format_name + (rig.description if rig else ""),
        channels=channels,
        units=units,
        texts=tuple(name for name in names if name not in channels and not name.startswith(EVENT_PREFIX)),
        rates=tuple(sorted(rate for rate in rates if rate)),
        events=dict(events),
        roles=roles,
        setup=format_proposal(proposal, roles, rig, has_rate=any(rates)),
        warnings=tuple(reading.notices),
        inputs=reading.inputs,
        repeated=repeated_columns(first_sheet),
    )


def _gather_contents(sheets: Sequence[Sheet], roles: Mapping[str, str]) -> _Contents:
    label_names = {roles.get(role) for role in ("trial", *LABELS)}
    channels: Channels = {}
    events: Counter[str] = Counter()
    for sheet in sheets:
        events.update(sheet.events.keys())
    for sheet in sheets:
        trial_starts = _later_trial_starts(sheet, roles.get("trial"))
        for column, name in enumerate(unique_names(sheet)):
            if name in label_names or _is_constant(sheet, column):
                continue
            with contextlib.suppress(ArmidError):  # a column of text is no channel
                trials = np.split(sheet.numbers(column), trial_starts)
                if name.startswith(EVENT_PREFIX):
                    events[name.removeprefix(EVENT_PREFIX)] += sum(bool(np.isfinite(times).any()) for times in trials)
                else:
                    channels.setdefault(name, []).extend(trials)
    return _Contents(channels, events)


def _later_trial_starts(sheet: Sheet, trial_heading: str | None) -> Array:
    """Return the row at which each trial but the first starts."""
    column = None
    if trial_heading is not None:
        names = unique_names(sheet)
        column = names.index(trial_heading) if trial_heading in names else find_if_unique(sheet, trial_heading)
    if column is None:
        return np.array([], dtype=int)
    return run_bounds(sheet.texts(column))[1:-1]


def _is_constant(sheet: Sheet, column: int) -> bool:
    """Return whether a column is one value that its reader has broadcast over the rows.

    Such a constant of a MAT file may be an age or a date, so it is listed by name only, as text is.
    """
    return sheet.cells(column, False).strides == (0,)


def _times_of_streams(channels: Channels, time_name: str) -> list[Array]:
    """Return, for each trial, the times at which each of its signals has a sample. Sparse markers are no signal."""
    stream_times = []
    for trial, times in enumerate(channels[time_name]):
        patterns = {}
        for name, trials in channels.items():
            if name != time_name and trial < len(trials) and len(trials[trial]) == len(times):
                is_filled = np.isfinite(trials[trial])
                if is_filled.sum() >= min(len(times), _MIN_STREAM_SAMPLES):
                    patterns[is_filled.tobytes()] = is_filled
        stream_times += [times[is_filled] for is_filled in patterns.values()] or [times]
    return stream_times


def _measured_rates(trial_times: Sequence[Array], unit: str) -> set[float]:
    """Return the rates in Hz, to four digits, that the median step of each trial's clock gives."""
    seconds_per_unit = to_si(unit, "time") or 1
    rates = set()
    for times in trial_times:
        steps = np.diff(times)
        if (steps > _MIN_TIME_STEP).any():
            rate = 1 / (seconds_per_unit * np.median(steps[steps > 0]))
            rates.add(float(f"{rate:.4g}"))
    return rates


def _stated_rates(sheets: Sequence[Sheet], setup: Setup) -> set[float]:
    """Return the rates in Hz that the sheets or else the setup state, with 0 for a sheet that has none."""
    return {sheet.rate or setup.recording.rate or 0.0 for sheet in sheets}
