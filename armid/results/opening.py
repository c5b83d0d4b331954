"""The sentences that open every account of a fit: what was recorded, how it was fitted, and the verdict."""

import math
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

from armid.errors import listing
from armid.model.cell import Cell
from armid.model.parameters import without_span
from armid.results.fit_data import FitData
from armid.results.labels import describe_check
from armid.results.verdicts import INCONCLUSIVE, check_outcome, describe_failed_checks, is_correction

_METHODS = {
    "iv": "instrumental variables",
    "ols": "ordinary least squares",
    "spectral": "the spectral method, in the frequency domain",
    "output-error": "the output-error method, which matches simulated to measured motion",
    "static": "the static method, from the change between rest and plateau",
}
# Of the inputs that are no recordings: a setup, a robot's fit, and a chain.
_SETTINGS_SUFFIXES = (".toml", ".json", ".urdf")
_MOST_FILES = 3  # that are named

# After these warnings the numbers are wrong, however well the model predicts the load.
_VOIDING_WARNINGS = frozenset({"force_sign", "implausible_size", "chain_mismatch", "not_converged"})


def opening_sentences(fit: FitData) -> list[str]:
    """Return what was recorded, how it was fitted, and the verdict."""
    files = name_files(fit)
    experiment = describe_experiment(fit)
    first = f"{files}: {experiment}." if files else f"{experiment[0].upper()}{experiment[1:]}."
    return [first, describe_method(fit), verdict_text(fit)]


def join_with_and(items: Sequence[str]) -> str:
    """Return "a, b and c"."""
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} and {items[-1]}"


# What was recorded


def name_files(fit: FitData) -> str:
    """Return the names of the recordings; nothing for a fit of a simulation or of a table in memory."""
    paths = [PureWindowsPath(path) for path in fit.inputs]  # which splits at either slash, wherever the fit was saved
    return listing([path.name for path in paths if path.suffix.lower() not in _SETTINGS_SUFFIXES], _MOST_FILES)


def describe_experiment(fit: FitData) -> str:
    """Return a phrase such as "right arm, shoulder at 45°, elbow at 60°; 16 trials of force pulses of about 6 N"."""
    trials = "1 trial" if fit.trials == 1 else f"{fit.trials} trials"
    perturbations = describe_perturbations(fit)
    if perturbations:
        trials += f" of {perturbations}"
    if fit.excluded:
        trials += f", with {len(fit.excluded)} more left out"
    return f"{_describe_limb(fit)}; {trials}"


def _describe_limb(fit: FitData) -> str:
    limb = fit.model.limb
    if limb.is_at_hand:
        words = f"the hand along {join_with_and(limb.axes)}"
    elif limb.has_one_axis:
        words = "one joint"
    elif limb.holds_at_one_posture:
        words = f"{len(limb.axes)} joints"
    else:
        arm = fit.cells[0].arm
        side = arm.side or ("right" if arm.has_lengths else "")  # which is what the geometry then assumes
        words = f"{side} arm".strip()

    if fit.variation.travel:
        least, greatest = map(math.degrees, fit.variation.whole_travel)
        words += f" between {least:z.0f}° and {greatest:z.0f}°"
    elif not has_one_posture(fit):
        posture_count = len({without_span(cell.posture, cell.span) for cell in fit.cells})
        if posture_count > 1:
            words += f" in {posture_count} postures"
    elif limb.holds_at_one_posture or limb.has_one_axis:
        words += f" at {posture_text(fit, fit.cells[0])}"
    else:
        for joint, angle in zip(limb.axes, _format_angles(fit.cells[0]), strict=True):
            words += f", {joint} at {angle}"
    condition_count = len({cell.condition for cell in fit.cells})
    return f"{words}, in {condition_count} conditions" if condition_count > 1 else words


def has_one_posture(fit: FitData) -> bool:
    """Return whether all cells' postures read the same."""
    return len({posture_text(fit, cell) for cell in fit.cells}) == 1


def posture_text(fit: FitData, cell: Cell) -> str:
    """Return the cell's mean joint angles, or the hand's mean position."""
    if fit.model.limb.is_at_hand:
        return ", ".join(f"{position:z.2f}" for position in cell.angle) + " m"
    return ", ".join(_format_angles(cell))


def describe_postures(fit: FitData) -> str:
    """Return each cell's mean posture, with the names of the joints or directions."""
    limb = fit.model.limb
    start = "the hand's mean position" if limb.is_at_hand else "the mean posture"
    if limb.is_at_hand or not limb.has_one_axis:
        start += f" ({', '.join(limb.axes)})"
    start += " was"
    if has_one_posture(fit):
        return f"{start} {posture_text(fit, fit.cells[0])}"
    return f"{start} " + "; ".join(f"{posture_text(fit, cell)} in '{cell.name}'" for cell in fit.cells)


def _format_angles(cell: Cell) -> list[str]:
    return [f"{math.degrees(angle):z.0f}°" for angle in cell.angle]


def describe_perturbations(fit: FitData, *, with_timing: bool = False) -> str:
    """Return their kind and size, as they were read off the first cell's trials; nothing where that was not done."""
    try:
        protocol = (fit.experiment or {})["protocol"]
        phrase = _describe_protocol(fit, protocol)
        if with_timing:
            phrase += _describe_timing(protocol)
    except (LookupError, TypeError, ValueError):  # a saved fit's "experiment" is not checked on loading
        return ""
    names = list(dict.fromkeys(without_span(cell.name, cell.span) for cell in fit.cells))
    return f"{phrase} (as measured in '{names[0]}')" if len(names) > 1 else phrase


def _describe_protocol(fit: FitData, protocol: Mapping[str, Any]) -> str:
    drive = protocol["drive"]
    amplitude = protocol["amplitude"]
    if drive != "position":
        size = _two_digits(amplitude) + {"force": " N", "torque": " N m"}[drive]
    elif fit.model.limb.has_one_axis:
        size = f"{_two_digits(math.degrees(amplitude))}°"
    else:
        size = f"{_two_digits(1000 * amplitude)} mm"
    phrases = {
        "pulse": f"{drive} pulses of about {size}",
        "step": f"{drive} steps of about {size}",
        "stochastic": f"continuous {drive} perturbation of about {size} RMS",
        "reach": f"movement, perturbed by about {size}",
    }
    return phrases[protocol["kind"]]


def _describe_timing(protocol: Mapping[str, Any]) -> str:
    if "band" in protocol:
        return ", from about {} to {} Hz".format(*map(_two_digits, protocol["band"]))
    if "width" in protocol:
        return f", lasting about {_two_digits(1000 * protocol['width'])} ms at half their height"
    return ""


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):g}"


# How it was fitted


def name_method(fit: FitData) -> str:
    """Return the method in words. A motion that is its own instrument gives least squares."""
    if fit.method == "iv" and fit.instrument == "motion":
        return "least squares, with the motion taken as imposed"
    return _METHODS.get(fit.method, fit.method)


def window_text(fit: FitData) -> str:
    start, end = fit.window
    return f"{start:.3g} to {end:.3g} s from {fit.options.align or 'trial start'}"


def describe_method(fit: FitData) -> str:
    sentences = [f"Fitted by {name_method(fit)}, over {window_text(fit)}."]
    if fit.mean_subtracted:
        sentences.append("The mean of the trials of each movement was subtracted.")
    if fit.setup.model.prior:
        sentences.append("The inertia was drawn toward what body size predicts.")
    if fit.free_swing:
        sentences.append("The limb swung freely, so every estimate is in proportion to the fixed values.")
    return " ".join(sentences)


# The verdict


def verdict_text(fit: FitData) -> str:
    """Return a sentence on whether to trust the fit. It says that the model fits only if nothing speaks against that."""
    codes = {notice.code for notice in fit.warnings if not is_correction(fit, notice)}
    outcomes = {check.name: check_outcome(fit, check) for check in fit.model_checks}
    failed = describe_failed_checks(fit)
    unclear = [describe_check(name) for name, outcome in outcomes.items() if outcome == INCONCLUSIVE]

    share = f"{min(fit.vaf, 0.999):.1%}" if fit.vaf > 0 else "none"
    predicts = f"predicts {share} of the {fit.model.limb.load_name}'s variance"
    if failed:
        checks = f"failed the check for {join_with_and(failed)}"
    elif unclear:
        checks = f"the check for {join_with_and(unclear)} was inconclusive"
    elif outcomes:
        checks = "passed its check" if len(outcomes) == 1 else f"passed its {len(outcomes)} checks"
    else:
        checks = "was not checked further"

    if codes & _VOIDING_WARNINGS:
        return f"Do not use these numbers until you have acted on the warnings, although the model {predicts}."
    if failed:
        return f"The model does not fit: it {checks}, although it {predicts}. Read the warnings."
    if codes & {"poor_fit", "lack_of_fit"}:
        return f"The model does not fit, so read the warnings. It {predicts}."
    if codes:
        return f"Read the warnings before you use these numbers: the model {predicts}, and {checks}."
    if unclear or not outcomes:
        return f"The model {predicts}, but {checks}."
    return f"The model fits: it {predicts}, and {checks}."
