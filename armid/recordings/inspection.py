"""`armid.inspect`: what a file holds, and a setup to start from. It shows no value of a label or a header."""

import contextlib
import html
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from armid.arrays import Array, run_bounds
from armid.columns import EVENT_PREFIX, LABELS, split_unit, to_si
from armid.errors import ArmidError, Notice, listing, system_faults
from armid.mechanics.kinematics import out_of_reach
from armid.recordings.clocks import parse_times
from armid.recordings.column_mapping import is_another_vector, map_columns
from armid.recordings.lookup import SetupLike
from armid.recordings.reading import Reading, Source
from armid.recordings.sheet import Sheet
from armid.recordings.stated_rig import StatedRig
from armid.recordings.streams import merge_streams
from armid.recordings.triggers import propose_trigger
from armid.setup import Setup
from armid.signals.onsets import separate_pushes
from armid.tables import aligned

_LIKELY = {
    "time": r"t|time.*|clock|secs?|seconds|ms",
    "trial": r"trial(no|num|number|id|index)?",
    **{axis: rf"(hand|handle|pos|position|p)+{axis}|{axis}(hand|pos|position)" for axis in "xyz"},
    **{f"f{axis}": rf"(hand|handle)?((f|force){axis}|{axis}force)" for axis in "xyz"},
    **{
        f"q{n}": rf"(q|theta|angle|pos|posmeas){n}|{joint}(angle|ang|pos)?"
        for n, joint in ((1, "shoulder"), (2, "elbow"))
    },
    **{f"tau{n}": rf"(tau|torque|taumeas){n}|{joint}(torque|tau)" for n, joint in ((1, "shoulder"), (2, "elbow"))},
}
if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_EVENTS = 60
_NEEDED = (("time",), ("x", "q1"), ("y", "q2"), ("fx", "tau1"), ("fy", "tau2"))


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """What `inspect` returns: what a file holds, in its own units, and a setup to start from."""

    format: str
    channels: dict[str, list[Array]]  # each one's samples in each trial; a repeated heading as in 'Mz (column 8)'
    units: dict[str, str]
    texts: tuple[str, ...]
    rates: tuple[float, ...]
    events: dict[str, int]
    roles: dict[str, str]
    setup: str
    warnings: tuple[Notice, ...]
    inputs: dict[str, str]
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
        lengths = [len(trial) for trial in next(iter(self.channels.values()), [np.empty(0)])]
        rate = f"{listing(f'{rate:g}' for rate in self.rates)} Hz" if self.rates else "not known"
        rows = [["channel", "unit", "least", "greatest"]]
        for name, trials in self.channels.items():
            finite = (values := np.concatenate(trials))[np.isfinite(values)]
            span = [f"{finite.min():.5g}", f"{finite.max():.5g}"] if finite.size else ["", ""]
            rows.append(
                [_numbered(name, self.repeated[name]) if name in self.repeated else name, self.units[name], *span]
            )
        lines = [
            f"Format: {self.format}",
            f"Trials: {len(lengths)}, of {listing(sorted({min(lengths), max(lengths)})).replace(',', ' to')} samples",
            f"Rate: {rate}",
            *_event_lines(self.events, len(lengths)),
            f"Labels and text: {listing(self.texts, 60) or 'none'}",
            "",
            *aligned(rows).split("\n"),
            "",
            "A setup to start from. Check every guess.",
        ]
        return (
            "".join(f"# {''.join(filter(str.isprintable, line))}".rstrip() + "\n" for line in lines) + "\n" + self.setup
        )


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
    kind, (first, *_), own = files[0]
    sheets = [sheet for _, found, _ in files for sheet in found]
    roles = _roles(first, own)
    labels = {roles.get(role) for role in ("trial", *LABELS)}
    channels: dict[str, list[Array]] = {}
    events = Counter(name for sheet in sheets for name in sheet.events)
    for sheet in sheets:
        keys = _keys(sheet)
        trial = keys.index(roles["trial"]) if roles.get("trial") in keys else _found(sheet, roles.get("trial"))
        cuts = np.array([], dtype=int) if trial is None else run_bounds(sheet.texts(trial))[1:-1]
        for column, name in enumerate(keys):
            if name in labels or _is_text(sheet, column):
                continue
            with contextlib.suppress(ArmidError):
                trials = np.split(sheet.numbers(column), cuts)
                if name.startswith(EVENT_PREFIX):
                    events[name.removeprefix(EVENT_PREFIX)] += sum(bool(np.isfinite(times).any()) for times in trials)
                else:
                    channels.setdefault(name, []).extend(trials)
    if not channels:
        raise ArmidError(f"{first.source}: no column holds only numbers. Check that this is a recording.")
    if (
        "time" not in roles
        and not first.rate
        and (clocks := [name for name in channels if _is_clock(channels[name][0])])
    ):
        roles["time"] = clocks[0]
    keys = _keys(first)
    units = {name: first.unit(keys.index(name)) if name in keys else "" for name in channels}
    guesses = _guesses(first, own, roles, channels, units)
    if own.trials.trigger is None and (trigger := _trigger(first, roles, own.changed(guesses))):
        guesses["trials.trigger"] = trigger
    rates = {sheet.rate or own.recording.rate or 0.0 for sheet in sheets}
    if roles.get("time") in keys and roles["time"] not in channels:
        seconds = parse_times(first.texts(keys.index(roles["time"])))
        channels |= {} if seconds is None else {roles["time"]: [seconds - seconds[0]]}
        units |= {roles["time"]: "s"}
    if roles.get("time") in channels:
        factor = to_si(units[roles["time"]] or guesses.get("units.time", own.units.time), "time") or 1
        steps = (np.diff(times) for times in channels[roles["time"]])
        rates = {float(f"{1 / (factor * np.median(step[step > 0])):.4g}") for step in steps if (step > 1e-12).any()}
    return Inspection(
        format=kind + (first.rig.description if first.rig else ""),
        channels=channels,
        units=units,
        texts=tuple(name for name in keys if name not in channels and not name.startswith(EVENT_PREFIX)),
        rates=tuple(sorted(rate for rate in rates if rate)),
        events=dict(events),
        roles=roles,
        setup=_setup_text(own.changed(guesses), roles, any(rates), first.rig),
        warnings=tuple(reading.notices),
        inputs=reading.inputs,
        repeated=_repeated(first),
    )


def _trigger(sheet: Sheet, roles: dict[str, str], setup: Setup) -> str | None:
    """For a recording that is not in trials yet: a column or an event, or else "onset" if it holds many separate pushes."""
    if "trial" in roles or sheet.rig or "trial" in sheet.labels:
        return None
    if proposal := propose_trigger(sheet, [_keys(sheet).index(name) for name in roles.values()]):
        return proposal
    with contextlib.suppress(ArmidError):
        trial = merge_streams(map_columns(sheet, setup, [])[0][0], [])[0]
        return "onset" if separate_pushes(trial) else None
    return None


def _numbered(name: str, column: int) -> str:
    return name.removesuffix(suffix := f" (column {column})") + suffix


def _keys(sheet: Sheet) -> list[str]:
    """A name of its own for each column."""
    return [name if sheet.names.index(name) == at else _numbered(name, at) for at, name in enumerate(sheet.names)]


def _repeated(sheet: Sheet) -> dict[str, int]:
    counts = Counter(sheet.names)
    return {key: at for at, key in enumerate(_keys(sheet)) if counts[sheet.names[at]] > 1}


def _found(sheet: Sheet, name: str | int | None) -> int | None:
    """The one column of this name. Of several none is chosen, so that the setup asks for its number."""
    with contextlib.suppress(ArmidError):
        return None if name is None else sheet.find(name)
    return None


def _is_text(sheet: Sheet, column: int) -> bool:
    """A constant of a MAT file may be an age or a date, so it is listed by name only, as text is."""
    return sheet.cells(column, False).strides == (0,)


def _is_clock(values: Array) -> bool:
    steps = np.diff(values)
    return len(steps) > 4 and bool((steps > 0).all()) and steps.std() < 0.2 * steps.mean() and steps.mean() != 1


def _roles(sheet: Sheet, setup: Setup) -> dict[str, str]:
    """The file's name for each of armid's columns: by the setup, by an equal name, or by a likely one."""
    roles, keys, repeated = {}, _keys(sheet), _repeated(sheet)
    names = {name: at for at, name in enumerate(keys) if name not in repeated} | dict(sheet.aliases)
    plain = {
        re.sub(r"[\W_]", "", split_unit(name)[0].rpartition(".")[2].casefold()): at
        for name, at in reversed(names.items())
    }
    for role in (*_LIKELY, *LABELS, "command1", "command2"):
        column = _found(sheet, setup.columns.get(role, role))
        likely = [at for name, at in plain.items() if role in _LIKELY and re.fullmatch(_LIKELY[role], name)]
        if column is None and sheet.nested and sum(name.endswith(f".{role}") for name in sheet.names) > 1:
            continue  # every vector in a ROS bag has an x, so the user must choose
        if column is not None and role not in setup.columns and is_another_vector(sheet, column):
            column = None
        if column is not None or likely:
            roles[role] = keys[min(likely) if column is None else column]
    return roles if {"x", "q1"} & roles.keys() else roles | _one_axis_roles(sheet)


def _one_axis_roles(sheet: Sheet) -> dict[str, str]:
    """A lone position beside a torque is an angle, and beside a force it is x."""
    plain = {re.split(r"[\W_]", name.strip().casefold())[0]: name for name in reversed(sheet.names)}
    position = next(
        (plain[name] for name in ("angle", "theta", "position", "pos", "displacement") if name in plain), None
    )
    for loads, roles in ((("torque", "tau", "tau1"), ("q1", "tau1")), (("force", "fx"), ("x", "fx"))):
        if position and (load := next((plain[name] for name in loads if name in plain), None)):
            return dict(zip(roles, (position, load), strict=True))
    return {}


def _has_one_axis(roles: dict[str, str]) -> bool:
    return bool({"x", "q1"} & roles.keys()) and not {"y", "q2", "fy", "tau2"} & roles.keys()


def _guesses(
    sheet: Sheet, setup: Setup, roles: dict[str, str], channels: dict[str, list[Array]], units: dict[str, str]
) -> dict[str, Any]:
    """Changes to the setup: the columns that need mapping, and units from the size of the numbers."""
    repeated = _repeated(sheet)
    mapping = {
        role: repeated.get(name, int(name) if name.isdecimal() else name)
        for role, name in roles.items()
        if _found(sheet, role) is None
    }
    guesses: dict[str, Any] = {"columns": mapping | setup.columns}
    guesses |= {"model.space": "hand", "model.axes": "x"} if _has_one_axis(roles) and "q1" not in roles else {}
    sizes = (
        ("time", "time", ((9e4, "ns"), (90, "us"), (0.09, "ms"))),
        ("y", "position", ((150, "mm"), (5, "cm"))),
        ("q2" if "q2" in roles else "q1", "angle", ((12, "deg"),)),
    )
    for role, quantity, thresholds in sizes:
        if roles.get(role) in channels and not units[roles[role]] and quantity not in setup.units.to_dict():
            values = np.nan_to_num(channels[roles[role]][0])
            size = np.median(np.abs(np.diff(values) if role == "time" and len(values) > 1 else values))
            guesses |= {f"units.{quantity}": unit for least, unit in reversed(thresholds) if size > least}
    if "units.position" in guesses and roles.get("x") in channels and setup.arm.has_lengths and setup.arm.shoulder:
        hand = np.column_stack([np.nan_to_num(channels[roles[axis]][0]) for axis in "xy"])
        beyond = {unit: out_of_reach(factor * hand, setup.arm).mean() for unit, factor in (("mm", 1e-3), ("cm", 1e-2))}
        if beyond[guesses["units.position"]] > 0.5 > min(beyond.values()):
            guesses["units.position"] = min(beyond, key=beyond.__getitem__)
    return guesses


def _setup_text(setup: Setup, roles: dict[str, str], timed: bool, rig: StatedRig | None) -> str:
    """What is known as settings, and what the user must supply as comments in the same sections."""
    hints: dict[str, list[str]] = {"arm": [], "columns": [], "recording": [], "sensor": [], "robot": [], "fit": []}
    if ("x" in roles or "q1" not in roles) and not _has_one_axis(roles):
        examples = {"upper_arm": "0.33", "forearm": "0.34", "shoulder": "[0.0, -0.3]"}
        hints["arm"] = [
            f"{key} = {value}  # m: measure it" for key, value in examples.items() if getattr(setup.arm, key) is None
        ]
    if {"z", "fz"} <= roles.keys() and "z" not in setup.model.axes:
        hints["model"] = [
            'space = "hand"  # with the next line, to fit z too; no geometry is needed then',
            'axes = "xyz"',
        ]
    hints["columns"] = [
        f'{names[0]} = "..."  # the channel\'s name or number'
        for names in (_NEEDED[:2] + _NEEDED[3:4] if _has_one_axis(roles) else _NEEDED)
        if not set(names) & set(roles) and not (timed and "time" in names)
    ]
    if not timed:
        hints["recording"] = ["rate = 1000  # Hz, if no channel is the time"]
    if setup.sensor.force_on == "hand" and not setup.robot.motors and not setup.recording.converted:
        hints["sensor"] = ['force_on = "handle"  # if the file holds the hand\'s push on the robot']
    if setup.robot.undecided:
        hints["robot"] = ['subtract = "file"  # or "none", or a saved fit of the empty robot: required']
    if setup.trials.trigger is not None and not setup.trials.cut:
        hints["trials"] = ["cut = [-0.15, 0.65]  # s about each trigger; else up to the next"]
    if not setup.fit.align:
        hints["fit"] = ['align = "onset"  # or the name of an event', "window = [-0.1, 0.25]"]
    if rig:  # each file brings its own, and this setup may serve other subjects' files too
        own_arm = {key: value for key, value in setup.arm.to_dict().items() if value != getattr(rig.arm, key)}
        setup = setup.changed(
            {
                "arm": own_arm,
                "robot": {"subtract": setup.robot.subtract, "side": setup.robot.side},
                "sensor.force_on": "hand",
            }
        )
        hints["arm"] += [f"side = \"{rig.arm.side}\"  # the subject's; this is the robot's"] if rig.links else []
    written = setup.changed({"robot.inertia": {}, "robot.motors": False, "recording.converted": False}).to_toml()
    sections = dict(re.findall(r"(?ms)^\[(.+?)\]\n(.*?)(?=^\[|\Z)", written))
    bodies = {
        name: sections.get(name, "").strip().splitlines() + [f"# {hint}" for hint in hints.get(name, [])]
        for name in hints | sections
    }
    return "\n".join(f"[{name}]\n" + "\n".join(lines) + "\n" for name, lines in bodies.items() if lines)


def _event_lines(counts: Mapping[str, int], trials: int) -> list[str]:
    """A line for each event with the trials that have it. The commonest come first, since `align` needs one in all."""
    if not counts:
        return ["Events: none"]
    names = sorted(counts, key=lambda name: -counts[name])
    rows = [[f"  {name}", f"in {counts[name]} of {trials} trials"] for name in names[:_MOST_EVENTS]]
    return [
        "Events:",
        *aligned(rows).split("\n"),
        *([f"  and {len(names) - _MOST_EVENTS} more"] if names[_MOST_EVENTS:] else []),
    ]
