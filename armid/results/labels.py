"""Plain words for a fit's terms, parameters and checks. A name that has none here is shown as it is."""

from armid.model.parameters import Parameter
from armid.results.fit_data import FitData
from armid.tables import format_unit

_TERM_TITLES = {
    "rotor": "rotor inertia",
    "offaxis": "off-axis inertia",
    "reflex_k": "reflex stiffness",
    "reflex_b": "reflex damping",
    "stretch_gain": "gain of the stretch reflex",
    "stretch_frequency": "speed of the stretch reflex",
    "stretch_damping": "damping of the stretch reflex",
    "threshold_gain": "gain of the reflex",
    "threshold_angle": "threshold of the reflex",
    "threshold_lead": "lead of the threshold",
}
_MEANINGS = {
    "a1+a4": "upper arm, carrying the forearm's mass",
    "a2": "forearm about the elbow",
    "a3": "coupling of the two",
    "a3_offaxis": "coupling by mass beside the forearm's axis",
    "rotor": "at the elbow",
    "reflex_k": "as a share of the intrinsic",
    "reflex_b": "as a share of the intrinsic",
    "reflex_delay": "from motion to response",
    "stretch_frequency": "natural frequency",
    "stretch_damping": "damping ratio",
    "threshold_gain": "beyond its threshold",
    "threshold_angle": "in a very slow stretch",
    "threshold_lead": "how much sooner with speed",
    "reflex_time_constant": "of the muscle's rise",
}
# Of a matrix at the hand, by what follows the term's name in a quantity's, as in "stiffness_size".
_MEASURE_MEANINGS = {
    "size": "size of the ellipse",
    "shape": "shortest axis over longest",
    "major": "longest axis",
    "middle": "middle axis",
    "minor": "shortest axis",
    "orientation_deg": "longest axis, from +x",
    "elevation_deg": "longest axis, above level",
    "curl": "antisymmetric part",
}
_RIG_MEANINGS = {
    "delay": "sensor delay",
    "rotation_deg": "rotation of the force sensor",
    "grip_stiffness": "spring between limb and robot",
    "grip_damping": "damper between limb and robot",
    "shoulder_x": "added to the shoulder's x",
    "shoulder_y": "added to the shoulder's y",
    "upper_arm": "added to the upper arm's length",
    "forearm": "added to the forearm's length",
}
_CHECK_PHRASES = {
    "delayed_response": "a delayed response",
    "nonlinear": "nonlinearity",
    "drift": "a drift of stiffness",
    "lack_of_fit": "any other repeatable misfit",
}


def title_term(fit: FitData, name: str) -> str:
    """Return the heading of a term's parameters, such as "Stiffness, N m/rad"."""
    term = fit.model.terms[name]
    limb = fit.model.limb
    unit = term.unit
    if term.varies:
        words = f"change in {_name_term(term.varies)}"
    elif term.covariate:
        words = f"change in the subject's own {limb.load_name}"
        unit = unit.replace("load", "N" if limb.is_at_hand else "N m", 1)
    elif fit.model.reflex and term.name in limb.reflex_terms:
        words = f"intrinsic {term.name}"
    else:
        words = _name_term(term.name)
    return with_unit(words[0].upper() + words[1:], unit)


def _name_term(name: str) -> str:
    return _TERM_TITLES.get(name, name.replace("_", " "))


def with_unit(title: str, unit: str) -> str:
    """Return "title, unit", or the title alone for a pure number."""
    return title if unit in ("", "1") else f"{title}, {format_unit(unit)}"


def describe_parameter(fit: FitData, parameter: Parameter) -> str:
    """Return which of its term's values a parameter is, such as "elbow" for k22."""
    if parameter.base in _MEANINGS:
        return _MEANINGS[parameter.base]
    limb = fit.model.limb
    term = fit.model.terms[parameter.term]
    if parameter.entry:
        load_axis, motion_axis = (limb.axes[index] for index in parameter.entry)
    elif len(term.names) == len(limb.axes) and term.name not in fit.model.nonlinear_parameters:
        load_axis = motion_axis = limb.axes[term.names.index(parameter.base)]
    else:
        return ""
    if limb.is_at_hand:
        return _describe_directions(load_axis, motion_axis)
    if limb.has_one_axis:
        return "of the joint"
    article = "" if motion_axis[-1].isdigit() else "the "
    return load_axis if load_axis == motion_axis else f"{load_axis}, as {article}{motion_axis} turns"


def _describe_directions(load_axis: str, motion_axis: str) -> str:
    return f"along {load_axis}" if load_axis == motion_axis else f"along {load_axis}, for motion along {motion_axis}"


def describe_hand_quantity(fit: FitData, quantity: Parameter) -> str:
    """Return what a row of `fit.hand()` is."""
    hand = fit.model.limb.hand
    if hand and quantity.entry:
        return _describe_directions(*(hand.axes[index] for index in quantity.entry))
    return _MEASURE_MEANINGS.get(quantity.base.removeprefix(f"{quantity.term}_"), "")


def describe_flaw(base: str) -> str:
    """Return what a row of `fit.rig`, or a correction of the geometry, is."""
    return _RIG_MEANINGS.get(base, "")


def describe_check(name: str) -> str:
    """Return what a check looks for, as a phrase that can follow "tested for"."""
    return _CHECK_PHRASES.get(name, name.replace("_", " "))
