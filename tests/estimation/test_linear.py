import numpy as np
import pytest
import statsmodels.api as sm
from linearmodels.iv import IV2SLS
from scipy.linalg import block_diag

import armid
from armid.analyses.estimating import prepare
from armid.estimation.solving import instruments, moments
from armid.model.model import Model
from armid.signals import whitening
from tests.support import GEOMETRY, design


@pytest.fixture(scope="module")
def problem(pulses):
    return prepare(pulses)


def stacked(data):
    return data.reshape(-1, data.shape[-1])


def test_ols_matches_statsmodels_with_an_offset_per_trial_and_joint(pulses, problem):
    rows = problem.trial_sets[0].equations
    offsets = block_diag(*[np.eye(24)[rows.trial]] * 2)
    theirs = sm.OLS(rows.load.ravel(), np.column_stack([stacked(rows.data)[:, :-1], offsets])).fit()
    assert np.allclose(armid.fit(pulses, method="ols").params, theirs.params[:11], rtol=1e-9)
    textbook = armid.fit(pulses, intervals="textbook")
    assert np.allclose(textbook.bse, theirs.bse[:11] * np.sqrt(theirs.df_resid / textbook.dof), rtol=1e-8)


def test_iv_and_its_jackknife_match_linearmodels(pulses, problem):
    (group,) = problem.trial_sets
    rows = group.equations
    first = moments.cross_products(problem, [instruments.from_repeats(group, rows.data)], [rows.data])
    residual = rows.residual(moments.solve(first, problem.layout))
    white = whitening.whiten(
        rows.data, whitening.innovation_filter(residual, rows.target, rows.segments), rows.segments
    )
    instrument = instruments.from_repeats(group, white)
    data, z, trial = stacked(white), stacked(instrument)[:, :-1], np.tile(rows.trial, 2)

    def theirs(kept):
        return IV2SLS(data[kept, -1], None, data[kept, :-1], z[kept]).fit(cov_type="clustered", clusters=trial[kept])

    fit, whole = armid.fit(pulses, method="iv"), theirs(trial >= 0)
    assert np.allclose(fit.params, whole.params, rtol=1e-7)
    assert np.allclose(fit.bse, whole.std_errors, rtol=0.15)
    without = moments.jackknife(moments.cross_products(problem, [instrument], [white]), problem.layout).leave_one_out
    assert np.allclose(without[5], theirs(trial != 5).params, rtol=1e-7)


def test_the_jackknife_of_a_mean_is_students_interval():
    sample = np.random.default_rng(0).normal(size=9)
    setup = armid.Setup.from_dict({"model": {"terms": ["rotor"]}})
    layout = Model(setup.model.limb(), setup.model).lay_out([""])
    estimate = moments.jackknife(
        moments.Moments([moments.CellMoments(np.array([0]), np.ones((9, 1, 1)), np.ones((9, 1, 1)), sample[:, None])]),
        layout,
    )
    assert np.allclose(
        [estimate.values[0], estimate.covariance[0, 0], estimate.dof[0]], [sample.mean(), sample.var(ddof=1) / 9, 8]
    )


def test_whitening_leaves_a_white_residual(problem, pulses):
    rows = problem.trial_sets[0].equations
    residual = rows.residual(armid.fit(pulses).values)
    white = whitening.whiten(
        residual[..., None], whitening.innovation_filter(residual, rows.target, rows.segments), rows.segments
    )
    assert sm.tsa.acf(residual[1], nlags=1)[1] > 0.7
    assert np.abs(sm.tsa.acf(white[1, :, 0], nlags=3)[1:]).max() < 0.1
    assert white.std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("predict", [instruments.from_repeats, instruments.from_command])
def test_an_instrument_holds_none_of_its_own_trials_noise(predict):
    recording = armid.simulate(design())
    (group,) = prepare(recording).trial_sets
    data = group.equations.data
    noise = np.random.default_rng(0).normal(size=data.shape) * 0.3 * data.std(axis=1, keepdims=True)
    leak = (predict(group, data + noise) - predict(group, data)) * noise
    assert abs(leak.sum() / np.square(noise).sum()) < 0.015


def test_the_jackknife_of_several_cells_is_that_of_refitting_without_each_trial(table):
    early = table["trial"].astype(int) <= 10
    problem = prepare(armid.read(table.assign(condition=np.where(early, "a", "b")), GEOMETRY))
    data = [group.equations.data for group in problem.trial_sets]
    blocks = []
    for group in problem.trial_sets:
        for cluster in group.clusters:
            rows = group.equations.data[:, cluster].reshape(-1, 12)
            blocks.append(np.zeros((len(rows), 20)))
            blocks[-1][:, [*problem.layout.columns[group.cell], 19]] = rows
    rests = (np.vstack(blocks[:at] + blocks[at + 1 :]) for at in range(len(blocks)))
    expected = [np.linalg.lstsq(rest[:, :-1], rest[:, -1], rcond=None)[0] for rest in rests]
    found = moments.jackknife(moments.cross_products(problem, data, data), problem.layout)
    assert found.leave_one_out == pytest.approx(np.array(expected), rel=1e-7)
