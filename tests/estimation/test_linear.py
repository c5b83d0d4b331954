"""Least squares, instrumental variables and the jackknife, against statsmodels, linearmodels and plain refits."""

import numpy as np
import pytest
import statsmodels.api as sm
from linearmodels.iv import IV2SLS
from scipy.linalg import block_diag

import armid
from armid.estimation.pipeline import prepare
from armid.estimation.solving import instruments, moments
from armid.model.model import Model
from armid.signals import whitening
from tests.support import GEOMETRY, design


@pytest.fixture(scope="module")
def problem(pulses):
    return prepare(pulses)


def stacked(data):
    """Lay the axes of `data` (axes, rows, columns) one below the other."""
    return data.reshape(-1, data.shape[-1])


def whitened_by(residual, data, equations):
    innovation = whitening.innovation_filter(residual, equations.target, equations.segments)
    return whitening.whiten(data, innovation, equations.segments)


def test_ols_matches_statsmodels_with_an_offset_per_trial_and_joint(pulses, problem):
    equations = problem.trial_sets[0].equations
    trial_indicators = np.eye(24)[equations.trial]
    offsets = block_diag(trial_indicators, trial_indicators)
    reference = sm.OLS(equations.load.ravel(), np.column_stack([stacked(equations.regressor), offsets])).fit()
    assert np.allclose(armid.fit(pulses, method="ols").params, reference.params[:11], rtol=1e-9)
    textbook = armid.fit(pulses, intervals="textbook")
    assert np.allclose(textbook.bse, reference.bse[:11] * np.sqrt(reference.df_resid / textbook.dof), rtol=1e-8)


def test_iv_and_its_jackknife_match_linearmodels(pulses, problem):
    (trial_set,) = problem.trial_sets
    equations = trial_set.equations
    unweighted = moments.cross_products(
        problem, [instruments.from_repeats(trial_set, equations.data)], [equations.data]
    )
    residual = equations.residual(moments.solve(unweighted, problem.layout))
    white = whitened_by(residual, equations.data, equations)
    instrument = instruments.from_repeats(trial_set, white)
    data = stacked(white)
    z = stacked(instrument)[:, :-1]
    trial = np.tile(equations.trial, 2)

    def reference_fit(used):
        return IV2SLS(data[used, -1], None, data[used, :-1], z[used]).fit(cov_type="clustered", clusters=trial[used])

    fit = armid.fit(pulses, method="iv")
    reference = reference_fit(trial >= 0)
    assert np.allclose(fit.params, reference.params, rtol=1e-7)
    assert np.allclose(fit.bse, reference.std_errors, rtol=0.15)
    estimate = moments.jackknife(moments.cross_products(problem, [instrument], [white]), problem.layout)
    assert np.allclose(estimate.leave_one_out[5], reference_fit(trial != 5).params, rtol=1e-7)


def test_the_jackknife_of_a_mean_is_students_interval():
    sample = np.random.default_rng(0).normal(size=9)
    setup = armid.Setup.from_dict({"model": {"terms": ["rotor"]}})  # any model with a single parameter
    layout = Model(setup.model.limb(), setup.model).lay_out([""])
    ones = np.ones((9, 1, 1))
    cell = moments.CellMoments(free=np.array([0]), zw=ones, zz=ones, zt=sample[:, None])
    estimate = moments.jackknife(moments.Moments([cell]), layout)
    assert np.isclose(estimate.values[0], sample.mean())
    assert np.isclose(estimate.covariance[0, 0], sample.var(ddof=1) / 9)
    assert np.isclose(estimate.dof[0], 8)


def test_whitening_leaves_a_white_residual(problem, pulses):
    equations = problem.trial_sets[0].equations
    residual = equations.residual(armid.fit(pulses).values)
    white = whitened_by(residual, residual[..., None], equations)
    assert sm.tsa.acf(residual[1], nlags=1)[1] > 0.7
    assert np.abs(sm.tsa.acf(white[1, :, 0], nlags=3)[1:]).max() < 0.1
    assert white.std() == pytest.approx(1, abs=0.05)


def from_command(trial_set, data):
    return trial_set.command_filter.predict(data)


@pytest.mark.parametrize("predict", [instruments.from_repeats, from_command])
def test_an_instrument_holds_none_of_its_own_trials_noise(predict):
    recording = armid.simulate(design())
    (trial_set,) = prepare(recording).trial_sets
    data = trial_set.equations.data
    noise = np.random.default_rng(0).normal(size=data.shape) * 0.3 * data.std(axis=1, keepdims=True)
    leak = (predict(trial_set, data + noise) - predict(trial_set, data)) * noise
    assert abs(leak.sum() / np.square(noise).sum()) < 0.015


def test_the_jackknife_of_several_cells_is_that_of_refitting_without_each_trial(table):
    is_early = table["trial"].astype(int) <= 10
    problem = prepare(armid.read(table.assign(condition=np.where(is_early, "a", "b")), GEOMETRY))
    parameter_count = 19  # three inertias, and each cell's K and B

    by_trial = []
    for trial_set in problem.trial_sets:
        for cluster in trial_set.clusters:
            cell_data = stacked(trial_set.equations.data[:, cluster])
            spread_out = np.zeros((len(cell_data), parameter_count + 1))
            spread_out[:, [*problem.layout.columns[trial_set.cell], parameter_count]] = cell_data
            by_trial.append(spread_out)
    expected = []
    for left_out in range(len(by_trial)):
        others = np.vstack(by_trial[:left_out] + by_trial[left_out + 1 :])
        expected.append(np.linalg.lstsq(others[:, :-1], others[:, -1], rcond=None)[0])

    data = [trial_set.equations.data for trial_set in problem.trial_sets]
    estimate = moments.jackknife(moments.cross_products(problem, data, data), problem.layout)
    assert estimate.leave_one_out == pytest.approx(np.array(expected), rel=1e-7)
