"""`Fit.design`: build a design for the simulator that is like the experiment that was fitted."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, ArmidWarning, listing, located
from armid.estimation.pipeline import prepare
from armid.mechanics.regressor import DEFAULT_TERMS
from armid.model.cell import Cell, find_cell
from armid.model.settings import ModelSettings
from armid.results.fit_data import FitData
from armid.simulation.design import DEFAULT_ARM, Design

# Seconds of simulated trials from which the motor noise is set. They give the residual's variance to 5%.
_CALIBRATING_SECONDS = 100.0
_MAX_CALIBRATING_REPEATS = 100
# A mean load below this share of the pushes' amplitude is not taken for a steady load.
_MIN_STEADY_LOAD_SHARE = 0.25
# In kg. Behind a compliant grip the handle moves by itself, and so needs some mass.
_MIN_ROBOT_MASS = 0.1
# K is taken to vary between trials if its scatter has a p below this.
_VARIABILITY_P_VALUE = 0.05
# Numbers are rounded so that the design's file is easy to read.
_SIGNIFICANT_DIGITS = 4


class NotSimulatedWarning(ArmidWarning):
    """A design leaves out something that the fit had."""


def design_like(fit: FitData, cell: str | None = None) -> Design:
    """Return a design with the fit's arm, robot, protocol and noise, and the K and B of the named or the first cell."""
    chosen_cell = find_cell(fit.cells, cell)
    if fit.model.limb.is_at_hand or fit.free_swing:
        raise ArmidError(
            "a design is of two links or one joint that a robot pushes, and this fit is of the hand or of a free swing. "
            "For the hand in a plane, fit the joints, with [arm] upper_arm, forearm and shoulder."
        )
    if fit.model.is_for_stretches or len(fit.model.limb.axes) > 2:
        raise ArmidError(
            "no design is read off a fit of large stretches, or of more than two joints. Write a design file."
        )
    if not set(DEFAULT_TERMS) <= fit.model.terms.keys():
        raise ArmidError(
            "a design needs inertia, stiffness and damping, and this fit lacks one. Fit all, by method iv."
        )
    if not fit.experiment:
        raise ArmidError("this fit does not hold its protocol, robot and noise. Fit it again, or write a design file.")
    with located("the design of this fit"):
        try:
            design = Design.from_dict(_round_numbers(_design_sections(fit, chosen_cell)))
            motor_noise = _match_motor_noise(design, fit.experiment["residual"])
        except (LookupError, TypeError):
            raise ArmidError("the saved fit's 'experiment' is damaged. Fit the recording again.") from None
    omissions = _list_omissions(fit, design)
    if omissions:
        text = (
            f"The design leaves out {listing(omissions)}, which the simulator lacks, so its forecasts may be too good."
        )
        warnings.warn(NotSimulatedWarning(text), stacklevel=4)
    return design.changed({"subject.motor_noise": _round_numbers(motor_noise)})


def _list_omissions(fit: FitData, design: Design) -> list[str]:
    """Return the words for whatever the fit had and the design lacks."""
    assert fit.experiment
    terms = fit.model.terms
    omissions = [name for name, term in terms.items() if not term.factor and name not in design.fitted_model.terms]
    if any(term.factor for term in terms.values()):
        omissions.append("the variation of K and B")
    if fit.experiment.get("plans_differ"):
        omissions.append("how the reaches differ")
    return omissions


def _design_sections(fit: FitData, cell: Cell) -> dict[str, Any]:
    """Return the sections of the design's file, still without the motor noise."""
    assert fit.experiment
    protocol = _protocol_section(fit, cell)
    subject = _subject_section(fit, cell)
    robot = dict(fit.experiment["robot"])
    measurement = fit.experiment["measurement"] | {"rate": fit.rate, "labels": fit.experiment["protocol"]["labelled"]}

    flaws = {flaw.base: flaw.estimate for flaw in fit.flaws if flaw.part in ("", cell.condition)}
    if "delay" in flaws:
        measurement["force_delay"] = flaws["delay"] - fit.setup.sensor.delay
    if "rotation_deg" in flaws:
        measurement["rotation_deg"] = flaws["rotation_deg"] - fit.setup.sensor.rotation_deg
    if "grip_stiffness" in flaws and protocol["drive"] != "torque":
        subject["grip"] = (flaws["grip_stiffness"], max(flaws["grip_damping"], 0.0))
        if "mass" in robot and len(_mean_load(cell)) == 2:
            robot["mass"] = max(robot["mass"], _MIN_ROBOT_MASS)

    arm = replace(cell.arm, hand_offset=None) if cell.arm.has_lengths else replace(DEFAULT_ARM, side=cell.arm.side)
    return {
        "arm": arm.to_dict(),
        "subject": subject,
        "robot": robot,
        "protocol": protocol,
        "measurement": measurement,
        "model": _model_section(fit),
        "fit": _fit_section(fit),
        "uncertainty": fit.setup.uncertainty,
    }


def _mean_load(cell: Cell) -> tuple[float, ...]:
    """Return the mean force on the hand in N if that was measured, or else the mean torque in N m."""
    return cell.force or cell.torque


def _protocol_section(fit: FitData, cell: Cell) -> dict[str, Any]:
    assert fit.experiment
    protocol = dict(fit.experiment["protocol"])
    del protocol["labelled"]  # a design has it under [measurement]

    same_condition = [other for other in fit.cells if other.condition == cell.condition]
    if cell.span:  # the other cells are then later spans of a profile, and no postures to start from
        same_condition = same_condition[:1]
    postures = [tuple(np.degrees(other.angle).round(1).tolist()) for other in same_condition]
    protocol.setdefault("postures_deg", list(dict.fromkeys(postures)))

    load = _mean_load(cell)
    if len(load) == 2 and protocol["kind"] != "reach" and protocol["drive"] != "position":
        is_loaded = np.hypot(*load) > _MIN_STEADY_LOAD_SHARE * protocol["amplitude"]
        protocol["steady_load"] = load if is_loaded else (0.0, 0.0)
    return protocol


def _subject_section(fit: FitData, cell: Cell) -> dict[str, Any]:
    values = fit.cell_values(cell)
    limb = fit.model.limb
    subject = {}
    for term in DEFAULT_TERMS:
        subject[term] = _as_setting([values[name] for name in limb.terms[term].names])

    # A reflex was fitted either with gains for each entry, or as a share of the limb's K or B.
    for (term, reflex), share in zip(limb.reflex_terms.items(), ("reflex_k", "reflex_b"), strict=True):
        if share in values:
            subject[reflex.name] = values[share] * subject[term]
        elif reflex.name in fit.model.terms:
            subject[reflex.name] = _as_setting([values[name] for name in reflex.names])
        else:
            continue
        subject["reflex_delay"] = values["reflex_delay"]
    lags = {row.part: row.estimate for row in fit.muscle_rows if row.base == "lag"}
    if lags:
        subject["muscle_lag"] = lags.get(cell.name, lags[""])
    subject["stiffness_variability"] = _stiffness_variability(fit, cell)
    return subject


def _as_setting(entries: list[Any]) -> float | Array:
    """Return a term's parameters as a design holds them: one as a number, and four as a 2 × 2 matrix."""
    values = np.array(entries, dtype=float)
    if len(values) == 1:
        return values.item()
    return values.reshape(2, 2) if len(values) == 4 else values


def _stiffness_variability(fit: FitData, cell: Cell) -> float:
    """Return K's standard deviation between trials as a share of K, or 0 unless it clearly exceeds their noise.

    This is DerSimonian and Laird's (1986) estimate. For n trials whose factors f on K have weights w = 1 / se²,

        Q = Σ w (f − f̄)²,    variance = (Q − (n − 1)) / (Σ w − Σ w² / Σ w),

    where f̄ is the weighted mean. If K does not vary, Q is χ² on n − 1 degrees of freedom.
    """
    from scipy.special import chdtrc

    if fit.clusters != fit.trials:
        return 0.0
    for by_trial in fit.stiffness_by_trial:
        if by_trial.cell != cell.name or len(by_trial.factor) <= 2:
            continue
        weights = by_trial.se**-2.0
        dof = len(by_trial.factor) - 1
        cochran_q = weights @ np.square(by_trial.factor - np.average(by_trial.factor, weights=weights))
        if chdtrc(dof, cochran_q) < _VARIABILITY_P_VALUE:
            variance = (cochran_q - dof) / (weights.sum() - weights @ weights / weights.sum())
            return min(float(np.sqrt(variance)), 1.0)
    return 0.0


def _model_section(fit: FitData) -> ModelSettings:
    """Return the fit's model without what the simulator lacks, and without values that are fixed in single cells."""
    settings = fit.setup.model
    plain = settings.only([fit.model.terms[name] for name in DEFAULT_TERMS])
    fixed = {name: value for name, value in plain.fixed.items() if "[" not in name}
    reflex = tuple(kind for kind in settings.reflex if kind != "stretch")
    return replace(plain, fixed=fixed, reflex=reflex)


def _fit_section(fit: FitData) -> dict[str, Any]:
    """Return the fit's options, with its window counted from the start of a simulated trial."""
    assert fit.experiment
    start = fit.experiment["start"]
    options = replace(fit.options, align=None, profile=(), plateau=None, window=None).to_dict()
    options["window"] = np.subtract(fit.options.span, start).tolist() if fit.options.span else None
    return options


def _match_motor_noise(design: Design, residual: float) -> float:
    """Return the motor noise that leaves this mean square `residual`, with the sensors' noise and K's variation.

    The mean square is r(σ) = r(0) + c σ² for a motor noise σ. Two simulations give r(0) and c.
    """
    plain = _design_for_calibrating(design)
    probe_noise = np.sqrt(residual)
    without_noise = _simulate_residual(plain, 0.0)
    added_by_probe = max(_simulate_residual(plain, probe_noise) - without_noise, 1e-300)
    still_to_add = max(residual - without_noise, 0.0)
    return float(probe_noise * np.sqrt(still_to_add / added_by_probe))


def _design_for_calibrating(design: Design) -> Design:
    """Return the design without the rig's flaws and the reflex, which the fit had explained, and of a set length."""
    subject = design.subject.to_dict()
    for key in ("grip", "reflex_stiffness", "reflex_damping"):
        subject.pop(key, None)
    measurement = design.measurement.to_dict()
    for key in ("force_delay", "rotation_deg"):
        measurement.pop(key, None)
    sections: dict[str, Any] = {"subject": subject, "measurement": measurement, "model": ModelSettings()}

    protocol = design.protocol
    repeats = round(protocol.repeats * _CALIBRATING_SECONDS / (protocol.trials * protocol.duration))
    repeats = min(max(repeats, 2), _MAX_CALIBRATING_REPEATS)
    return replace(design, **sections).changed({"protocol.repeats": repeats})


def _simulate_residual(design: Design, motor_noise: float) -> float:
    """Return the mean square residual that the true parameters leave in a simulation with this motor noise."""
    from armid.simulation.experiment import simulate

    problem = prepare(simulate(design.changed({"subject.motor_noise": motor_noise})))
    true_values = np.array(list(design.subject.parameters.values()))
    return float(np.square(problem.trial_sets[0].equations.residual(true_values)).mean())


def _round_numbers(value: Any) -> Any:
    """Return `value` as plain lists and dictionaries, with every float in it rounded."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _round_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_round_numbers(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.{_SIGNIFICANT_DIGITS}g}")
    return value
