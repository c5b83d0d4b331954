"""`armid.fit`."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Literal, ParamSpec

from armid.analyses.fitted import Fit, as_fit
from armid.errors import ArmidError, suggestion, system_faults
from armid.estimation.pipeline import estimate, with_warnings
from armid.model.settings import ModelSettings
from armid.recordings.recording import Recording, check_is_recording
from armid.setup import FitOptions


class _AsInTheSetup:
    """A default other than None, since None takes a setup's window or alignment away."""

    def __repr__(self) -> str:
        return "<as in the setup file>"


_SETUP: Any = _AsInTheSetup()


_Arguments = ParamSpec("_Arguments")


def _suggesting_keywords(function: Callable[_Arguments, Fit]) -> Callable[_Arguments, Fit]:
    """Make a misspelt keyword an ArmidError that offers the nearest real one."""
    known = inspect.signature(function).parameters

    @functools.wraps(function)
    def checked(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> Fit:
        for name in keywords:
            if name not in known:
                raise ArmidError(f"there is no setting '{name}'. {suggestion(name, list(known)[1:])}")
        return function(*arguments, **keywords)

    return checked


@system_faults()
@_suggesting_keywords
def fit(
    recording: Recording,
    *,
    method: str = "auto",
    intervals: str = "jackknife",
    cutoff: float = _SETUP,
    align: str | None = _SETUP,
    window: Sequence[float] | None = _SETUP,
    subtract_movement: bool | None = _SETUP,
    profile: Sequence[float] = _SETUP,
    band: Sequence[float] | None = _SETUP,
    plateau: Sequence[float] | None = _SETUP,
    instrument: Literal["auto", "motion"] = _SETUP,
    terms: Sequence[str] = _SETUP,
    space: Literal["joint", "hand"] = _SETUP,
    axes: Literal["x", "xy", "xyz"] = _SETUP,
    joints: int | None = _SETUP,
    per: Sequence[Literal["condition", "posture", "movement"]] = _SETUP,
    fixed: Mapping[str, float | Literal["body"]] = _SETUP,
    symmetric: Sequence[Literal["stiffness", "damping"]] | bool = _SETUP,
    reflex: Sequence[Literal["stiffness", "damping", "stretch", "threshold"]] = _SETUP,
    reflex_form: Literal["matrix", "scaled"] = _SETUP,
    vary: Literal["time", "trial"] | None = _SETUP,
    covariates: Sequence[str] = _SETUP,
    physical: bool = _SETUP,
    rig: Sequence[Literal["delay", "rotation", "grip"]] | Literal["auto"] = _SETUP,
    muscle: Literal["auto", "elastic", "rigid"] = _SETUP,
    prior: Literal["body"] | None = _SETUP,
    uncertainty: Mapping[str, float] = _SETUP,
) -> Fit:
    """Estimate a limb's inertia, stiffness K and damping B from a recording, with confidence intervals.

    The model is I(q) q̈ + C(q, q̇) q̇ + K (q − q0) + B q̇ = Jᵀ F. Every setting from `cutoff` on is a key of the setup's
    [fit], [model] or [uncertainty]. One that you leave out is as in the recording's setup file. The defaults below
    apply where the setup does not give it either.

    Args:
        recording: From `read` or `simulate`: one to seven joints, or the hand.
        method: "auto" takes "iv", instrumental variables, where there are repeats or a command, and otherwise "ols",
            least squares. The others are "spectral", "output-error" and "static".
        intervals: How the confidence intervals are found. "jackknife" leaves out each trial in turn. "textbook" gives those
            of ordinary least squares, which are far too narrow, and serve only for comparison.
        cutoff: The cutoff frequency of the smoothing filter (−3 dB), in Hz. Default 13.
        align: What each trial's time counts from: "onset", or an event's name. Default None, the trial's start.
        window: The (start, end) to fit, in s from the alignment. Default None, the whole trial.
        subtract_movement: Whether to take the mean trial off each, which removes a planned movement. By default it is
            taken off where some trials are unperturbed.
        profile: Times in s, between each two of which K and B take their own values.
        band: The (low, high) in Hz that "spectral" fits. By default, where the input has power.
        plateau: The (start, end) in s that "static" averages. By default it is found in each trial.
        instrument: "motion" if the actuator is so stiff that the limb cannot move it. Default "auto".
        terms: By default "inertia", "stiffness" and "damping". Also "gravity", "friction", "rotor" and "offaxis"; and
            "passive", one joint's elastic torque as a curve in the angle.
        space: "joint", the default; or "hand", which needs no geometry.
        axes: The axes of a fit at the hand. Default "xy".
        joints: From 3 to 7, to fit q1, q2, q3 and so on about one posture. By default there are one or two.
        per: The labels whose levels get their own K and B. By default "condition" and "posture".
        fixed: Known parameters by name, in SI, as in {"a3": 0.13}; or "body" for what body size predicts.
        symmetric: The matrices to make symmetric, or True for both. By default neither.
        reflex: The parts of a reflex to estimate separately from the intrinsic K and B. By default there is none.
        reflex_form: "matrix", the default, for full gains; or "scaled" for gains that are multiples of K and B.
        vary: "time" makes K and B smooth curves over the trial, and "trial" over the order of the trials. Default None.
        covariates: Columns that K and B are linear in; also "torque1", "torque2", or "envelope:NAME" for a raw EMG.
        physical: Whether to keep the estimates to those of a passive limb. Default False.
        rig: Which of sensor delay, sensor rotation and grip compliance to estimate and correct for. The default, "auto",
            takes those that the data clearly show, and [] takes none.
        muscle: Whether the damping lags, as it does through a tendon. The default, "auto", fits the lag where the data
            show it. "elastic" always fits it, and "rigid" takes the damping to act at once.
        prior: "body" combines the data with the inertia that [arm] body_mass predicts, as a prior. Default None.
        uncertainty: Standard deviations of the systematic errors: shoulder and lengths in m, delay and muscle_lag in s,
            angles_deg, rotation_deg, handle_mass in kg, and force_gain and masses as fractions. It replaces the whole section.

    Returns:
        A `Fit`, in SI: kg m², N m/rad and N m s/rad in the joints, and kg, N/m and N s/m at the hand. Read its `warnings`.

    Raises:
        ArmidError: If no number would mean anything. The message gives the cause and the remedy.
    """
    arguments = dict(locals())
    check_is_recording(recording, "fit")
    settings = {}
    for key, value in arguments.items():
        if key not in ("recording", "method", "intervals") and value is not _SETUP:
            settings[key] = value
    context = estimate(with_settings(recording, settings), method, intervals)
    return as_fit(with_warnings(context))


def with_settings(recording: Recording, settings: Mapping[str, Any]) -> Recording:
    """Return the recording with keys of its setup's [model] and [fit] replaced, or its whole [uncertainty]."""
    places = {"uncertainty": "uncertainty"}
    for section, kind in (("model", ModelSettings), ("fit", FitOptions)):
        for key in fields(kind):
            places[key.name] = f"{section}.{key.name}"
    changes = {}
    for name, value in settings.items():
        if name not in places:
            raise ArmidError(f"there is no setting '{name}'. {suggestion(name, [*places, 'method', 'intervals'])}")
        changes[places[name]] = value
    if not changes:
        return recording
    setup = recording.setup.changed(changes)
    if setup.model.joints == recording.setup.model.joints:
        return replace(recording, setup=setup)
    if not recording.read_again:
        raise ArmidError(
            f"joints is {setup.model.joints}, and this recording has no column q3. If it has another heading, name it under "
            "[columns] in a setup that has [model] joints."
        )
    return replace(recording.read_again(setup.model.joints), setup=setup)
