"""The shortcuts that make a fit quick, each against the plain calculation."""

from dataclasses import replace

import numpy as np
import pytest

import armid
from armid.analyses.estimating import prepare
from armid.arrays import median
from armid.estimation.methods.linear import unweighted_fit
from armid.estimation.survey.flaws import flaw_columns, unknowns_of
from armid.model.rig import Rig, Uncertainty
from armid.signals.segments import Segments
from armid.signals.smoothing import filter_at

FLAWED = Rig(delay=0.003, compliance=8e-5, rotation_deg=3, shoulder_x=0.01, forearm=-0.01, force_gain=0.02)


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
@pytest.mark.parametrize("terms", [[], ["rotor"]], ids=["known slopes", "numerical slopes"])
def test_a_flaws_column_is_the_slope_of_the_residual(rig, from_hand, arm, terms):
    recording = reaching(arm, from_hand)
    setup = recording.setup.changed({"model.terms": ["inertia", "stiffness", "damping", *terms]})
    problem = prepare(replace(recording, setup=setup)).with_rigs([rig])
    rows, values = problem.trial_sets[0].equations, unweighted_fit(problem)
    unknowns = unknowns_of(problem, Uncertainty(), values)

    def residual(own):
        position, load = rows.corrector(own)
        thin = replace(rows.recorded, position=position, load=load)
        return rows.smoother.smoothed(thin.inner_load - problem.model.load(thin.motion, values))

    assert len(unknowns) == (10 if from_hand else 8)
    compliance = next(own for own in unknowns if own.key == "compliance")
    for unknown, column in zip(unknowns, flaw_columns(problem, 0, unknowns, values), strict=True):
        about, per, within = rig, 1.0, 2e-3
        if unknown.key == "relaxation":  # its column is that of its product with the compliance
            about = rig if rig.gives else compliance.moved(rig, 0.01 * compliance.width, 2)
            per, within = about.compliance / compliance.width, 0.05
        less, more = (residual(unknown.moved(about, step * unknown.width, 2)) for step in (-1e-3, 1e-3))
        assert np.linalg.norm(column - (less - more) / (2e-3 * per)) < within * np.linalg.norm(column), unknown.key


@pytest.mark.parametrize(("stride", "taps"), [(1, 5), (4, 7), (3, 33)])
def test_runs_that_are_alike_are_filtered_as_each_is_alone(stride, taps):
    random = np.random.default_rng(0)
    signals, kernel = random.normal(size=(3, 12 * 150)), random.normal(size=taps)
    centres = Segments(np.arange(12), np.zeros(12, dtype=int), np.full(12, 150)).decimated(stride, taps // 2)[1]
    for own in (centres, np.append(centres[:-1], centres[-1] - 1)):
        expected = [np.correlate(signal, kernel, "same")[own] for signal in signals]
        assert np.allclose(filter_at(signals, kernel, own, 12), expected)


@pytest.mark.parametrize("count", [1, 2, 7, 100])
def test_the_median_is_numpys(count):
    values = np.random.default_rng(count).normal(size=(3, count))
    values[2, 0] = np.nan
    assert np.array_equal(median(values), np.median(values, axis=-1), equal_nan=True)
