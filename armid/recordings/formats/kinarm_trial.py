"""One trial of a KINARM's exam as its container holds it: parameter groups and channels under the maker's names."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from armid.arrays import Array

Parameters: TypeAlias = dict[str, list[Any]]  # the values of each parameter, by "GROUP:NAME"
Side: TypeAlias = Literal["right", "left"]

SIDES: tuple[Side, Side] = ("right", "left")

# Larger numbers than these come from damage, and count as absent.
_MAX_PARAMETER = 1e9
_MAX_EVENT_TIME = 1e6  # s
_EVENT_DECIMALS = 6  # times are stored as float32, so 0.15 s would otherwise be read as 0.15000001


class Event(NamedTuple):
    """One occurrence of an event, at a `time` in s from the trial's start."""

    label: str
    time: float


@dataclass(frozen=True, eq=False)
class RawTrial:
    """A trial, before any of it is converted to armid's conventions.

    Attributes:
        stem: The name of its file or folder, which stands in for a missing trial number.
        channels: Each gives its samples when called, so that an archive's unused channels stay packed.
        header_rate: The sampling rate in Hz, or NaN where the container has no header.
    """

    stem: str
    parameters: Parameters
    channels: Mapping[str, Callable[[], Array]]
    header_rate: float

    def with_defaults(self, common: "RawTrial | None") -> "RawTrial":
        """Return the trial with the exam's `common` parameters wherever it has none of that name."""
        if common is None:
            return self
        return replace(self, parameters=common.parameters | self.parameters)

    def text(self, key: str) -> str:
        """Return a parameter as text in upper case, which is empty if the parameter is absent."""
        return "".join(map(str, self.parameters.get(key, []))).strip().upper()

    def number(self, key: str, default: float = math.nan) -> float:
        """Return a parameter's first value, or `default` if that is absent or no sound number."""
        values = self.parameters.get(key)
        if values and _is_number_below(values[0], _MAX_PARAMETER):
            return float(values[0])
        return default

    def samples(self, side: Side, channel: str) -> Array:
        """Return a channel of one robot as floats, or an empty array if the trial has no such channel."""
        load_channel = self.channels.get(f"{side.capitalize()}_{channel}")
        if load_channel is None:
            return np.empty(0)
        with np.errstate(invalid="ignore"):
            return np.array(load_channel(), dtype=float)

    def frames_of(self, side: Side) -> int:
        """Return how many samples there are of one robot's hand or angles."""
        return self.samples(side, "HandX").size or self.samples(side, "L1Ang").size

    @property
    def frames(self) -> int:
        return self.frames_of("right") or self.frames_of("left")

    @property
    def name(self) -> str:
        number = self.number("TRIAL:TRIAL_NUM")
        return self.stem if math.isnan(number) else f"{number:.0f}"

    @property
    def rate(self) -> float:
        """The sampling rate in Hz, or NaN. MATLAB exports call the group POINT by the name HAND."""
        stated = [self.header_rate, self.number("ANALOG:RATE"), self.number("POINT:RATE"), self.number("HAND:RATE")]
        return next((rate for rate in stated if not math.isnan(rate)), math.nan)

    @property
    def events(self) -> list[Event]:
        """Every occurrence of an event that has a legible label and time."""
        labels = self.parameters.get("EVENTS:LABELS", [])
        times = self.parameters.get("EVENTS:TIMES", [])
        if len(times) == 2 * len(labels):  # C3D's pairs, of which Dexterit-E uses the second
            times = times[1::2]
        events = []
        for padded_label, time in zip(labels, times, strict=False):
            label = str(padded_label).strip("\0 \t\r\n")
            if label and label.isprintable() and _is_number_below(time, _MAX_EVENT_TIME):
                events.append(Event(label, round(time, _EVENT_DECIMALS)))
        return events


def _is_number_below(value: Any, limit: float) -> bool:
    return isinstance(value, int | float) and abs(value) < limit


def event_parameters(events: Sequence[Event]) -> Parameters:
    """Return the parameters that replace a trial's EVENTS group, or none if there are no events."""
    if not events:
        return {}
    return {"EVENTS:LABELS": [event.label for event in events], "EVENTS:TIMES": [event.time for event in events]}


def mirror_sign(side: Side) -> int:
    """Return the factor that turns the file's counter-clockwise angles and torques into flexion on this side."""
    return 1 if side == "right" else -1
