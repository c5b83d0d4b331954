"""Turn the names of quantities, columns and units into the words that a reader sees.

A table that is to be shown may be any DataFrame, which holds names as text and no `Parameter`. So this module is the
one place in `reporting` that takes a name apart. A name that it does not know is shown as it is.
"""

import re
from typing import NamedTuple

from armid.tables import format_unit

PER_UNIT_OF = " per unit of "  # stands between a slope's unit and its covariate, as in "N m/rad per unit of effort"
NO_BREAK_SPACE = "\u00a0"

_NAME = re.compile(r"(?P<base>[^\[:]*)(?::(?P<covariate>[^\[]*))?(?:\[(?P<cell>.*)\])?", re.DOTALL)
_ELLIPSE_MEASURE = re.compile(
    r"(?P<matrix>stiffness|damping|inertia)_(?P<measure>size|shape|orientation|elevation|major|middle|minor)(?:_deg)?"
)
_RESPONSE = re.compile(r"(?P<measure>R[123]|voluntary|latency|peak_excursion|return_time)(?:_(?P<of>.+))?")
_RESPONSE_TITLES = {"latency": "Latency of the EMG", "peak_excursion": "Peak excursion", "return_time": "Return time"}
_UNIT_TO_A_POWER = re.compile(r"\((?P<numerator>\w+(?: \w+)?)(?:/(?P<denominator>\w+))?\)(?P<power>\^\d)")
_NAME_OF_WORDS = re.compile(r"(stretch|threshold|reflex|grip|stiffness|damping|shoulder|upper)_|forearm$")

# The title for each pattern of a name. The name itself goes in the braces.
_TITLES = {
    r"k\d\d": "Stiffness {}",
    r"b\d\d": "Damping {}",
    r"i\d\d|a[1-4]|a1\+a4": "Inertia {}",
    r"k[xyz]{2}": "Hand stiffness {}",
    r"b[xyz]{2}": "Hand damping {}",
    r"m[xyz]{2}": "Hand mass {}",
    r"rk[\dxyz]{2}": "Reflex stiffness {}",
    r"rb[\dxyz]{2}": "Reflex damping {}",
    r"g[\dxyz]": "Gravity {}",
    r"c[\dxyz]": "Friction {}",
    "reflex_k": "Reflex share of K",
    "reflex_b": "Reflex share of B",
    "first_swing_deg": "First swing",
    "resting_angle_deg": "Resting angle",
    "relaxation_index": "Relaxation index",
    "oscillations": "Oscillations",
    "duration": "Duration of the swing",
    "rotor": "Rotor inertia",
    "a3_offaxis": "Off-axis inertia a3",
    "delay": "Force delay",
    "rotation_deg": "Sensor rotation",
}
_HEADINGS = {
    "parameter": "Quantity",
    "se": "SE",
    "sd": "SD",
    "p": "p",
    "p_adjusted": f"Holm{NO_BREAK_SPACE}p",
    "p_holm": f"Holm{NO_BREAK_SPACE}p",
    "r": "r",
    "subjects": "n",
    "icc": "ICC",
    "sem": "SEM",
    "mdc": "MDC",
    "dof": "df",
    "vaf": "VAF",
    "rmse": "RMS error",
    "name": "Check",
}


class NameParts(NamedTuple):
    """The parts of a name such as "k11:effort[rest]". A part that the name lacks is empty."""

    base: str
    covariate: str = ""
    cell: str = ""


def split_name(name: str) -> NameParts:
    """Split the name of a parameter, a term or a row of `fit.rig`."""
    match = _NAME.fullmatch(name)
    if not match:
        return NameParts(name)
    return NameParts(**match.groupdict(default=""))


def is_ellipse_size(name: str) -> bool:
    """Return whether this is the name of an ellipse's area or an ellipsoid's volume, in any cell."""
    parts = split_name(name)
    match = _ELLIPSE_MEASURE.fullmatch(parts.base)
    return match is not None and match["measure"] == "size" and not parts.covariate


def format_words(name: str) -> str:
    """Return "Grip stiffness" for "grip_stiffness". A single letter, or a name with capitals or signs, keeps its case."""
    words = name.replace("_", " ")
    if words.isascii() and words.islower() and len(words) > 1:
        return words.capitalize()
    return words


def format_heading(column: str) -> str:
    """Return the heading for a column of one of armid's tables."""
    return _HEADINGS.get(column) or format_words(column)


def format_level(level: float) -> str:
    """Return "95%" for a confidence level of 0.95."""
    return f"{100 * level:.4g}%"


def format_quantity(name: str, unit: str = "") -> str:
    """Return a title such as "Stiffness k11, rest (N m/rad)" for "k11[rest]"."""
    parts = split_name(name)
    title = _title_base(parts.base, unit)
    if parts.covariate and PER_UNIT_OF in unit:
        title += PER_UNIT_OF + parts.covariate
        unit = unit.partition(PER_UNIT_OF)[0]
    elif parts.covariate:
        title += f":{parts.covariate}"
    if parts.cell:
        title += f", {parts.cell}"
    return append_unit(title, unit)


def _title_base(base: str, unit: str) -> str:
    for pattern, title in _TITLES.items():
        if re.fullmatch(pattern, base):
            return title.format(base)

    ellipse = _ELLIPSE_MEASURE.fullmatch(base)
    if ellipse:
        matrix = ellipse["matrix"].capitalize()
        measure = ellipse["measure"]
        if measure in ("major", "middle", "minor"):
            return f"{matrix} along the {measure} axis"
        is_volume = unit.endswith(")^3")
        shape = "ellipsoid" if is_volume or measure == "elevation" else "ellipse"
        return f"{matrix} {shape} {measure}"

    response = _RESPONSE.fullmatch(base)
    if response:
        measure = _RESPONSE_TITLES.get(response["measure"], f"EMG in the epoch {response['measure']}")
        return ", ".join(filter(None, (measure, response["of"])))

    return format_words(base) if _NAME_OF_WORDS.match(base) else base


def append_unit(title: str, unit: str) -> str:
    """Return the title with the unit in brackets, or alone for a pure number."""
    if unit in ("", "1"):
        return title
    # Only the first two spaces are unbreakable, which holds "N m s/rad" together and lets a longer phrase wrap.
    unit = format_unit(_expand_power(unit)).replace(" ", NO_BREAK_SPACE, 2)
    return f"{title} ({unit})"


def _expand_power(unit: str) -> str:
    """Return "N^2/m^2" for "(N/m)^2", and any other unit as it is."""
    match = _UNIT_TO_A_POWER.fullmatch(unit)
    if not match:
        return unit
    power = match["power"]
    expanded = " ".join(factor + power for factor in match["numerator"].split())
    if match["denominator"]:
        expanded += f"/{match['denominator']}{power}"
    return expanded
