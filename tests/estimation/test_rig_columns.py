"""The columns of the rig's effects and the filters under them, each against the plain calculation."""

from dataclasses import replace

import numpy as np
import pytest

import armid
from armid.estimation.methods.linear import unweighted_fit
from armid.estimation.pipeline import prepare
from armid.estimation.selection.coefficients import rig_coefficients, rig_columns
from armid.rig.registry import Rig, Uncertainty
from armid.signals.segments import Segments
from armid.signals.smoothing import filter_at

FLAWED = Rig(
    {"delay": 0.003, "compliance": 8e-5, "rotation_deg": 3, "shoulder_x": 0.01, "forearm": -0.01, "force_gain": 0.02}
)


def reaching(arm, from_hand):
    """A reach, so that nothing is nearly constant."""
    protocol = {"kind": "reach", "postures_deg": [[30, 100], [60, 50]], "directions": 2, "repeats": 2}
    recording = armid.simulate({"arm": {"side": arm["side"]}, "protocol": protocol})
    trials = []
    for trial in recording.trials:
        own, signals = replace(trial.arm, **arm), dict(trial.signals)
        if not from_hand:
            signals["angle"] = armid.mechanics.inverse_kinematics(signals.pop("position"), own)
        trials.append(replace(trial, arm=own, signals=signals))
    return replace(recording, trials=tuple(trials))


@pytest.mark.parametrize("rig", [Rig(), FLAWED], ids=["as stated", "flawed"])
@pytest.mark.parametrize("from_hand", [True, False], ids=["hand", "angles"])
@pytest.mark.parametrize("arm", [{"side": "right"}, {"side": "left", "hand_offset": 0.04}], ids=["right", "left"])
@pytest.mark.parametrize("terms", [[], ["rotor"]], ids=["default terms", "rotor"])
def test_a_flaws_column_is_the_slope_of_the_residual(rig, from_hand, arm, terms):
    recording = reaching(arm, from_hand)
    setup = recording.setup.changed({"model.terms": ["inertia", "stiffness", "damping", *terms]})
    problem = prepare(replace(recording, setup=setup)).with_rigs([rig])
    (trial_set,) = problem.trial_sets
    equations, values = trial_set.equations, unweighted_fit(problem)
    coefficients = rig_coefficients(problem, Uncertainty(), values)

    def residual(rig):
        position, load = equations.corrector(rig)
        corrected = replace(equations.recorded, position=position, load=load)
        return equations.smoother.smoothed(corrected.inner_load - problem.model.load(corrected.motion, values))

    assert len(coefficients) == (10 if from_hand else 8)
    compliance = next(coefficient for coefficient in coefficients if coefficient.parameter.is_positive)
    for coefficient, column in zip(coefficients, rig_columns(problem, trial_set, coefficients, values), strict=True):
        about, size, tolerance = rig, 1.0, 2e-3
        if coefficient.is_shape:  # its column is that of its product with the compliance
            about = rig if compliance.value([rig]) else compliance.shifted(rig, 0.01 * compliance.search_sd, 2)
            size, tolerance = compliance.value([about]) / compliance.search_sd, 0.05
        less, more = (residual(coefficient.shifted(about, step * coefficient.search_sd, 2)) for step in (-1e-3, 1e-3))
        error = np.linalg.norm(column - (less - more) / (2e-3 * size))
        assert error < tolerance * np.linalg.norm(column), coefficient.parameter.name


@pytest.mark.parametrize(("stride", "taps"), [(1, 5), (4, 7), (3, 33)])
def test_runs_that_are_alike_are_filtered_as_each_is_alone(stride, taps):
    random = np.random.default_rng(0)
    signals, kernel = random.normal(size=(3, 12 * 150)), random.normal(size=taps)
    centres = Segments(np.arange(12), np.zeros(12, dtype=int), np.full(12, 150)).decimated(stride, taps // 2)[1]
    for own in (centres, np.append(centres[:-1], centres[-1] - 1)):
        expected = [np.correlate(signal, kernel, "same")[own] for signal in signals]
        assert np.allclose(filter_at(signals, kernel, own, 12), expected)


@pytest.mark.parametrize("arm", [{"side": "right"}, {"side": "left", "hand_offset": 0.04}], ids=["right", "left"])
def test_a_corrected_geometry_gives_the_angles_and_torques_of_a_setup_that_states_it(arm):
    recording = reaching(arm, from_hand=True)
    change = {"shoulder_x": 0.01, "shoulder_y": -0.02, "upper_arm": 0.015, "forearm": -0.01}
    corrected = prepare(recording).with_rigs([Rig(change)]).trial_sets[0].equations
    stated = recording.trials[0].arm
    moved = replace(
        stated,
        shoulder=(stated.shoulder[0] + 0.01, stated.shoulder[1] - 0.02),
        upper_arm=stated.upper_arm + 0.015,
        forearm=stated.forearm - 0.01,
    )
    restated = replace(recording, trials=tuple(replace(trial, arm=moved) for trial in recording.trials))
    expected = prepare(restated).trial_sets[0].equations
    assert corrected.position == pytest.approx(expected.position, abs=1e-5)
    assert corrected.load == pytest.approx(expected.load, abs=1e-3)
