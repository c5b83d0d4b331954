"""The columns of armid's table, and the units that they may come in."""

import itertools
import math
import re

# Each signal, with the column of each of its axes.
SIGNALS: dict[str, tuple[str, ...]] = {
    "position": ("x", "y"),
    "angle": ("q1", "q2"),
    "force": ("fx", "fy"),
    "torque": ("tau1", "tau2"),
    "command": ("command1", "command2"),
    "z": ("z",),
    "fz": ("fz",),
    "command3": ("command3",),
    "moment": ("moment",),
    "sensor_angle": ("sensor_angle",),
}
# These signals are ignored unless [model] axes asks for z.
VERTICAL = ("z", "fz", "command3")
# The physical quantity of each signal that is not named after its quantity.
QUANTITIES = {"moment": "torque", "sensor_angle": "angle", "z": "position", "fz": "force", "command3": "command"}
QUANTITIES |= {"mx": "torque", "my": "torque", "mz": "torque"}

# Trials that agree in these labels form one cell of the experiment.
CELL_LABELS = ("subject", "condition", "posture", "movement")
LABELS = (*CELL_LABELS, "perturbation")
COLUMNS = ("time", "trial", *LABELS, *itertools.chain.from_iterable(SIGNALS.values()))
FEWEST_JOINTS, MOST_JOINTS = 3, 7  # of [model] joints
MOMENTS = ("mx", "my", "mz")
_NUMBERS = range(1, MOST_JOINTS + 1)
# The same for any limb. Those beyond `SIGNALS` are read only where the setup asks for more joints.
CHANNELS = SIGNALS | {
    "angle": tuple(f"q{number}" for number in _NUMBERS),
    "torque": tuple(f"tau{number}" for number in _NUMBERS),
    "command": tuple(f"command{number}" for number in _NUMBERS),
    **{name: (name,) for name in MOMENTS},
}
ALL_COLUMNS = tuple(dict.fromkeys((*COLUMNS, *itertools.chain.from_iterable(CHANNELS.values()))))
FURTHER_JOINT = re.compile(r"(?P<signal>q|tau)(?P<joint>[3-9])", re.IGNORECASE)  # a column of a joint beyond two
UNPERTURBED = "none"  # the perturbation label of a trial without a push
EVENT_PREFIX = "event:"  # a column headed "event:go" holds the times of the event "go"

_DEGREE = math.pi / 180
_POUND_FORCE = 4.4482216152605  # N
# For each quantity, the factor from a unit to SI, and that unit's spellings in lower case without punctuation.
_SPELLINGS = {
    "time": {
        1.0: "s sec secs second seconds",
        1e-3: "ms msec millisecond milliseconds",
        1e-6: "us μs usec μsec microsecond microseconds",
        1e-9: "ns nsec nanosecond nanoseconds",
        60.0: "min",
        86400.0: "days",
    },
    "position": {
        1.0: "m meter meters metre metres",
        1e-2: "cm centimeter centimeters centimetre centimetres",
        1e-3: "mm millimeter millimeters millimetre millimetres",
        1e-6: "um μm micron microns micrometer micrometers micrometre micrometres",
        0.0254: "in inch inches",
        0.3048: "ft foot feet",
    },
    "angle": {1.0: "rad rads radian radians", 1e-3: "mrad", _DEGREE: "deg degs degree degrees ° º"},
    "force": {
        1.0: "n newton newtons",
        1e-3: "mn millinewton millinewtons",
        1e3: "kn kilonewton kilonewtons",
        10.0: "dan",
        9.80665: "kgf",
        _POUND_FORCE: "lbf lb lbs pound pounds poundforce poundsforce",
        _POUND_FORCE / 16: "ozf oz",
    },
    "voltage": {1.0: "v volt volts", 1e-3: "mv millivolt millivolts", 1e-6: "uv μv microvolt microvolts"},
}
_PUNCTUATION = re.compile(r"[\s*·⋅._\-\[\]()]")
# Units of quantities that armid does not read: velocities, accelerations, currents, masses, counts and the like.
_OTHER_UNIT = re.compile(
    r"(m|cm|mm|rad|deg|°|n)/s(ec)?(\^?2|²)?|mv/v|m?a|m?g|kg|k?hz|k?pa|%|°c|a\.?u\.?|counts?|bits?|ticks?|px|hh?:mm:ss\S*"
)
# "X [mm]" or "X (mm)", but not "pos[0]", where the brackets hold an index.
_UNIT_IN_BRACKETS = re.compile(r"(.+?)\s*[\[(](?!\d+[\])])\s*([^\[\]()]*?)\s*[\])]")
# "X_mm", "X/mm", "X, mm" or "X mm".
_UNIT_AS_SUFFIX = re.compile(r"(.+?)\s*[_/, ]\s*(\S+)")
_WORD_BREAK = re.compile(r"[\s_/,]+")
# Within a heading, a short unit may be an abbreviation, as in "hand_CM_x" or "ft_force". It is surely one at the start or in
# capitals, or if it is one of these words.
_SHORT_UNIT_LETTERS = 3
_ALSO_OTHER_WORDS = ("in", "ft", "min", "us")


def _index_by_spelling(units: dict[float, str]) -> dict[str, float]:
    factors = {}
    for factor, spellings in units.items():
        factors.update(dict.fromkeys(spellings.split(), factor))
    return factors


def _torque_factors(forces: dict[str, float], lengths: dict[str, float]) -> dict[str, float]:
    """A torque is any force times any length. With inches or feet the length may come first, as in ft-lb."""
    factors = {}
    for (force, newtons), (length, metres) in itertools.product(forces.items(), lengths.items()):
        factors[force + length] = newtons * metres
        if length.startswith(("in", "f")) and newtons != 1:
            factors[length + force] = newtons * metres
    return factors


_FACTORS = {quantity: _index_by_spelling(units) for quantity, units in _SPELLINGS.items()}
_FACTORS["torque"] = _torque_factors(_FACTORS["force"], _FACTORS["position"])


def to_si(unit: str, quantity: str) -> float | None:
    """Return the factor from `unit` to SI, or None if it is no unit of `quantity`."""
    spelling = _PUNCTUATION.sub("", unit.casefold())
    return _FACTORS[quantity].get(spelling)


def is_unit(text: str) -> bool:
    """Return whether the text is a unit that armid can convert."""
    return any(to_si(text, quantity) for quantity in _FACTORS)


def looks_like_unit(text: str) -> bool:
    """Return whether the text is a unit of any quantity, since a row of units also covers columns that are not read."""
    return is_unit(text) or _OTHER_UNIT.fullmatch(text.strip(" []()").casefold()) is not None


def unit_among_words(heading: str, quantity: str) -> str:
    """Return the unit of this quantity that a heading such as 'Force_lbf' or 'Pos_mm_filtered' holds, or nothing."""
    words = _WORD_BREAK.split(heading.strip())
    if len(words) < 2:
        return ""
    word_counts = (2, 1) if quantity == "torque" else (1,)  # as in "Torque_ft_lb"
    for count in word_counts:
        for stop in range(len(words), count - 1, -1):
            unit = " ".join(words[stop - count : stop])
            if to_si(unit, quantity) and (stop == len(words) or not _is_abbreviation(unit, is_first=stop == count)):
                return unit
    return ""


def _is_abbreviation(word: str, is_first: bool) -> bool:
    if len(word) > _SHORT_UNIT_LETTERS or word.casefold() == "lbf":
        return False
    return is_first or word.isupper() or word in _ALSO_OTHER_WORDS


def split_unit(heading: str) -> tuple[str, str]:
    """Split 'X [mm]', 'X (mm)' or 'X_mm' into ('X', 'mm'). The unit is empty where the heading has none."""
    if match := _UNIT_IN_BRACKETS.fullmatch(heading):
        return match[1], match[2]
    if match := _UNIT_AS_SUFFIX.fullmatch(heading):
        name, suffix = match.groups()
        means_velocity = suffix == "v"  # x_v is not in volts
        is_known = name.casefold() in ALL_COLUMNS or FURTHER_JOINT.fullmatch(name)
        if is_known and is_unit(suffix) and not means_velocity:
            return name, suffix
    return heading, ""
