"""The sections of a setup file, which says how to read a recording and what to fit to it.

Each section is a dataclass, and each key a field. `Settings` checks a value against its annotation, and then calls
`_check` for the rules that an annotation cannot state.
"""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias

from armid.arrays import Pair
from armid.columns import ALL_COLUMNS, CHANNELS, COLUMNS, EVENT_PREFIX, MOMENTS, MOST_JOINTS, SIGNALS, to_si
from armid.errors import ArmidError, suggestion
from armid.files import PathLike
from armid.mechanics.angles import Angles
from armid.mechanics.arm import Arm, Coordinate, Length
from armid.model.settings import ModelSettings
from armid.rig.registry import Uncertainty
from armid.settings import Settings, Within

UNUSED = "unused"  # the key of [clocks] for a time column that no signal follows
MAX_PROFILE_EDGES = 100

# Bounds on times in s. They lie far beyond any real trial, and only catch mistakes.
_MAX_CUT_TIME = 1e4
_MAX_WINDOW_TIME = 1e6

_COMMON_ENCODINGS = ("utf-8", "utf-16", "cp1250", "cp1251", "cp1252", "shift_jis", "cp932", "gbk", "big5", "euc_kr")

Rate = Annotated[float, Within(20, 1e5, "Hz")]
Mass = Annotated[float, Within(0, 20, "kg")]
Delay = Annotated[float, Within(-0.2, 0.2, "s")]
PerAxis: TypeAlias = tuple[float, ...]
Selectors: TypeAlias = tuple[str | int, ...]  # trials by name, range, label or file: 3, "5-9", "posture=near"
Labelling: TypeAlias = dict[str, Selectors] | str | None  # the trials of each label, or one label for all


_USUAL_UNITS = {
    "time": ("s", "ms", "us", "ns", "days"),
    "position": ("m", "cm", "mm", "um", "in"),
    "angle": ("rad", "deg"),
    "force": ("N", "kN", "lbf", "kgf"),
    "torque": ("N m", "N cm", "N mm", "ft lbf", "lbf in"),
}


@dataclass(frozen=True, kw_only=True)
class Units(Settings):
    """The `[units]` section: the units of the file's numbers.

    They overrule the units that the file states, except for s, m and rad, which are only what is assumed otherwise.

    Attributes:
        columns: The unit of single columns by their headings, which overrules everything else.
    """

    time: str = "s"
    position: str = "m"
    angle: str = "rad"
    force: str | None = None
    torque: str | None = None
    columns: dict[str, str] = field(default_factory=dict)

    def _check(self) -> None:
        for quantity, examples in _USUAL_UNITS.items():
            unit = getattr(self, quantity)
            if unit is not None and not to_si(unit, quantity):
                raise ArmidError(f"{quantity} cannot be {unit!r}. {suggestion(unit, examples)}")


@dataclass(frozen=True, kw_only=True)
class RecordingSettings(Settings):
    """The `[recording]` section: what the file does not say about itself.

    Attributes:
        angles: Whether the elbow's angle is counted from the upper arm, or each link's from the x axis.
        rate: The sampling rate in Hz.
        binary_columns: The number of columns of an InMotion log that has no header.
        encoding: The encoding of a text file, by Python's name for it. Without it, the encoding is guessed.
        rows: For a table with a row for each joint or sensor, the label that the rows to read have, by its column's heading.
        keep: Further columns of numbers to carry into a converted table.
        join: Whether the files hold different signals of one recording.
        converted: Whether armid wrote the table, in which case no other setup may correct it.
    """

    angles: Angles = "relative"
    rate: Rate | None = None
    binary_columns: Annotated[int, Within(1, 5000)] | None = None
    encoding: str | None = None
    join: bool = False
    converted: bool = False
    rows: dict[str, str | int] = field(default_factory=dict)
    keep: tuple[str, ...] = ()

    def _check(self) -> None:
        if self.encoding is not None and not _is_text_encoding(self.encoding):
            advice = suggestion(self.encoding, _COMMON_ENCODINGS)
            raise ArmidError(f"encoding is {self.encoding!r}, which is not the name of a text encoding. {advice}")


def _is_text_encoding(name: str) -> bool:
    """Try the name out, since `codecs.lookup` also accepts codecs such as "zip" that give no text."""
    try:
        b"\xff\xff\xff\xff".decode(name, errors="replace")
    except (LookupError, ValueError):
        return False
    return True


@dataclass(frozen=True, kw_only=True)
class Sensor(Settings):
    """The `[sensor]` section: what stands between the force on the hand and the number in the file.

    Attributes:
        force_on: Whether the file holds the robot's force on the hand, or the hand's on the handle.
        bias: The reading at no load, for each axis.
        scale: The factor from the reading to SI, for each axis.
        handle_mass: The mass between the sensor and the hand, in kg.
        delay: How far the force lags behind the position, in s.
        rotation_deg: The angle of the sensor's axes to those of the position.
        offset: Where the hand is relative to the sensor, in m.
        on_link: Whether the sensor turns with the robot's last link.
    """

    force_on: Literal["hand", "handle"] = "hand"
    bias: PerAxis = (0.0, 0.0)
    scale: PerAxis = (1.0, 1.0)
    handle_mass: Mass = 0.0
    delay: Delay = 0.0
    rotation_deg: float = 0.0
    offset: tuple[Coordinate, Coordinate] = (0.0, 0.0)
    on_link: bool = False

    def _check(self) -> None:
        for key in ("bias", "scale"):
            if not 0 < len(getattr(self, key)) <= MOST_JOINTS:
                raise ArmidError(
                    f"{key} is {list(getattr(self, key))}, but must have one number for each axis or joint."
                )


@dataclass(frozen=True, kw_only=True)
class Motors(Settings):
    """The `[robot]` section: the robot's geometry, and what to take off the torques of its motors.

    Attributes:
        subtract: The model of the robot to take off: "file", "none", or the path of a saved fit of the empty robot.
        side: Which of a KINARM's two robots to read.
        base: Where a two-link robot's first joint is, in m.
        lengths: The lengths of its links, in m.
        elbow: Which way its second joint bends.
        motors: Whether the torques are the motors', which move the robot too. A KINARM's reader sets it.
        inertia: The robot's inertial parameters. A KINARM's reader sets them.
    """

    subtract: str | None = None
    side: Literal["right", "left"] | None = None
    base: tuple[Coordinate, Coordinate] | None = None
    lengths: tuple[Length, Length] | None = None
    elbow: Literal["counter-clockwise", "clockwise"] = "counter-clockwise"
    motors: bool = False
    inertia: dict[str, float] = field(default_factory=dict)

    def _check(self) -> None:
        if (self.base is None) != (self.lengths is None):
            raise ArmidError("a two-link robot needs both base and lengths. Give both, or neither.")

    @property
    def links(self) -> Arm | None:
        """The robot's two links as an `Arm`, if they are known. A robot that bends clockwise is a left arm."""
        if not (self.base and self.lengths):
            return None
        side: Literal["left", "right"] = "left" if self.elbow == "clockwise" else "right"
        return Arm(side=side, upper_arm=self.lengths[0], forearm=self.lengths[1], shoulder=self.base)

    @property
    def geometry(self) -> "Motors":
        """A copy that only says where the links are."""
        return Motors(base=self.base, lengths=self.lengths, elbow=self.elbow)

    @property
    def undecided(self) -> bool:
        """Whether there are motor torques, and the setup has yet to say what to take off them."""
        return self.motors and self.subtract is None


@dataclass(frozen=True, kw_only=True)
class Trials(Settings):
    """The `[trials]` section: which trials to use, how to label them, and where to cut a continuous recording.

    A label, from `subject` to `perturbation`, is one text for all trials, or a table of text = selectors. `trigger` is a
    column, an event or "onset", and `cut` is the start and the end of a trial, in s from each trigger.
    """

    include: Selectors = ()
    exclude: Selectors = ()
    subject: Labelling = None
    condition: Labelling = None
    posture: Labelling = None
    movement: Labelling = None
    perturbation: Labelling = None
    trigger: str | int | None = None
    cut: Pair | None = None

    def _check(self) -> None:
        if self.cut and self.trigger is None:
            raise ArmidError('cut needs a trigger to count from: a column, an event, or "onset".')
        if self.cut and not -_MAX_CUT_TIME < self.cut[0] < self.cut[1] < _MAX_CUT_TIME:
            raise ArmidError(
                f"cut is {list(self.cut)}, but must be [start, end] in s about each trigger, with the start first."
            )


@dataclass(frozen=True, kw_only=True)
class FitOptions(Settings):
    """The `[fit]` section: how the signals are smoothed, and which part of each trial is fitted.

    Attributes:
        cutoff: The smoother's −3 dB point, in Hz.
        align: The instant of each trial from which its time is counted: "onset", or the name of an event.
        window: The start and the end of what is fitted, in s from that instant.
        subtract_movement: Whether to take the unperturbed movement off each trial.
        profile: The edges, in s, of successive windows that each get their estimates.
        band: The frequencies, in Hz, that the spectral method fits.
        plateau: The start and the end, in s, of the hold that the static method fits.
        instrument: What instruments the regression: the best that the recording has, or the motion.
    """

    cutoff: Annotated[float, Within(0.2, 200, "Hz")] = 13.0
    align: str | None = None
    window: Pair | None = None
    subtract_movement: bool | None = None
    profile: tuple[float, ...] = ()
    band: Pair | None = None
    plateau: Pair | None = None
    instrument: Literal["auto", "motion"] = "auto"

    @property
    def span(self) -> Pair | None:
        """The start and the end of what is fitted, in s: the window, or else the profile's outer edges."""
        if self.window:
            return self.window
        if self.profile:
            return self.profile[0], self.profile[-1]
        return None

    def _check(self) -> None:
        edges = len(self.profile)
        if edges > MAX_PROFILE_EDGES:
            raise ArmidError(f"profile has {edges:,} edges, above the limit of {MAX_PROFILE_EDGES}. Use longer spans.")
        for key in ("profile", "band", "plateau"):
            values = getattr(self, key)
            if values and (len(values) < 2 or sorted(set(values)) != list(values)):
                raise ArmidError(f"{key} is {list(values)}, but must be two or more numbers in rising order.")
        if self.profile and (self.window or self.subtract_movement is False):
            raise ArmidError("profile gives its own windows and compares trials. Remove window and subtract_movement.")
        if self.window and not -_MAX_WINDOW_TIME < self.window[0] < self.window[1] < _MAX_WINDOW_TIME:
            raise ArmidError(f"window is {list(self.window)}, but must be [start, end] in s, with the start first.")


@dataclass(frozen=True, kw_only=True)
class Setup(Settings):
    """A setup file: how to read a recording, and what to fit to it. It is frozen; `changed` gives an altered copy.

    Each argument is a section of the file, given as a dictionary of its keys or as its object. Values are SI unless a
    key ends in `_deg`. The manual's page on recordings and setups lists the keys.

    Args:
        arm: The side, the lengths and the shoulder's position: an `Arm`.
        columns: For each of armid's names, the file's name or its column number from 0.
        clocks: For a signal that has a time column of its own, that column.
        units: The file's units of time, position and angle.
        recording: Whether angles are relative or absolute, the rate in Hz, the encoding of text, and whether files are
            to be joined.
        sensor: The force sensor's sign, scale, bias, delay and rotation, and the handle's mass.
        robot: The robot's geometry, and what to take off its motor torques.
        trials: Which trials to use, their labels, and where to cut a continuous recording.
        model: The terms to fit, and which parameters are fixed or shared.
        fit: The cutoff in Hz, the alignment, and the window in s.
        uncertainty: The standard deviations of what was measured or assumed, for the total intervals.
    """

    arm: Arm = field(default_factory=Arm)
    columns: dict[str, str | int] = field(default_factory=dict)
    clocks: dict[str, str | int] = field(default_factory=dict)
    units: Units = field(default_factory=Units)
    recording: RecordingSettings = field(default_factory=RecordingSettings)
    sensor: Sensor = field(default_factory=Sensor)
    robot: Motors = field(default_factory=Motors)
    trials: Trials = field(default_factory=Trials)
    model: ModelSettings = field(default_factory=ModelSettings)
    fit: FitOptions = field(default_factory=FitOptions)
    uncertainty: Uncertainty = field(default_factory=Uncertainty)

    def _check(self) -> None:
        if self.sensor.on_link and not self.robot.links:
            raise ArmidError("[sensor] on_link needs [robot] base and lengths, to know how that link is turned.")
        self._check_many_joints()
        self._check_clock_keys()
        self._check_column_keys()

    @property
    def signals(self) -> dict[str, tuple[str, ...]]:
        """The signals to read, each with the columns of its axes."""
        joints = self.model.joints
        if not joints:
            return SIGNALS
        of_joints = {signal: CHANNELS[signal][:joints] for signal in ("angle", "torque")}
        of_wrench = ("force", "fz", *MOMENTS, "sensor_angle") if self.arm.contact else ()
        return of_joints | {signal: CHANNELS[signal] for signal in ("command", *of_wrench)}

    @property
    def uses_z(self) -> bool:
        """Whether the vertical signals, such as fz, are fitted."""
        return "z" in self.model.axes or bool(self.arm.contact)

    def _check_many_joints(self) -> None:
        if not (self.model.joints or self.arm.chain):
            if self.arm.contact:
                raise ArmidError("[arm] contact is a link of the URDF that [arm] chain names. Give that too.")
            if max(len(self.sensor.bias), len(self.sensor.scale)) > 3:
                raise ArmidError("[sensor] bias and scale take at most three numbers, unless [model] joints is set.")
            for name in sorted(set(self.columns) & set(ALL_COLUMNS) - set(COLUMNS)):
                raise ArmidError(
                    f"[columns] {name} is read only for more than two joints. Set [model] joints or [arm] chain."
                )
            return
        of_two_links = {
            '[model] space = "hand"': self.model.limb().is_at_hand,
            "[model] prior": self.model.prior,
            '[recording] angles = "absolute"': self.recording.angles == "absolute",
            "[sensor] handle_mass": self.sensor.handle_mass,
            "[sensor] offset": any(self.sensor.offset),
            "[robot]": self.robot.to_dict(),
        }
        for setting, is_given in of_two_links.items():
            if is_given:
                raise ArmidError(
                    f"{setting} cannot be used with more than two joints. Remove it, and give relative angles with the load "
                    "that acts on the limb itself."
                )

    def _check_clock_keys(self) -> None:
        known_keys = [*itertools.chain(*CHANNELS.values()), UNUSED, *self.recording.keep, *self.model.columns]
        for name in self.clocks:
            if name not in known_keys:
                raise ArmidError(
                    f"[clocks]: unknown key '{name}'. Write a signal = its time column, and name any other column in "
                    f"[recording] keep first. {suggestion(name, known_keys)}"
                )

    def _check_column_keys(self) -> None:
        for name in self.columns:
            if name not in ALL_COLUMNS and not name.startswith(EVENT_PREFIX):
                raise ArmidError(
                    f"[columns]: unknown key '{name}'. Write armid's name = the file's name. {suggestion(name, COLUMNS)}"
                )

    def fits_like(self, other: "Setup") -> bool:
        """Return whether files with these two setups can be fitted together."""
        return (self.model, self.fit, self.uncertainty) == (other.model, other.fit, other.uncertainty)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a TOML file. A path in it is relative to the file.

        Args:
            path: The file.

        Returns:
            The settings. A file that cannot be used raises an `ArmidError` that names it.
        """
        setup = super().load(path)
        if setup.arm.chain:
            setup = setup.changed({"arm.chain": str(Path(path).parent / setup.arm.chain)})
        if setup.robot.subtract in (None, "file", "none"):
            return setup
        robot_fit = Path(path).parent / str(setup.robot.subtract)
        return setup.changed({"robot.subtract": str(robot_fit)})
