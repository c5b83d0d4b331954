"""What is solved one cell at a time, against the same thing solved whole."""

import itertools

import numpy as np
import pandas as pd
import pytest

import armid
from armid.errors import InseparableError
from armid.estimation.akaike import AkaikeCriterion
from armid.estimation.methods.linear import whitened
from armid.estimation.pipeline import prepare
from armid.estimation.solving import moments
from armid.model.model import Model
from tests.support import GEOMETRY, design

CELLS = ["a", "b", "a", "c"]  # of the trial sets
FIXED_INERTIA = {"a1+a4": 0.4, "a2": 0.1, "a3": 0.1}


def random_moments(settings, spoil=lambda regressor: None):
    """Return a layout, random moments of unequal clusters, and each cluster's Z, W and τ over all free parameters."""
    random = np.random.default_rng(0)
    setup = armid.Setup.from_dict({"model": settings})
    layout = Model(setup.model.limb(), setup.model).lay_out(["a", "b", "c"])
    parts, clusters = [], []
    for cell in CELLS:
        columns = layout.columns[cell]
        products = []
        for rows in random.integers(8, 30, size=4):
            w = random.normal(size=(rows, len(columns)))
            spoil(w)
            z = w + 0.5 * random.normal(size=w.shape)
            torque = random.normal(size=rows)
            products.append(z.T @ np.column_stack([w, torque, z]))
            expand = layout.expand[columns]
            clusters.append((z @ expand, w @ expand, torque - w @ layout.fixed[columns]))
        parts.append(moments.cluster_moments(layout, cell, np.array(products)))
    return layout, moments.Moments(parts), clusters


@pytest.mark.parametrize("settings", [{}, {"symmetric": True, "fixed": {"k11[b]": 3.0}}, {"fixed": FIXED_INERTIA}])
def test_the_jackknife_has_the_variance_and_degrees_of_freedom_of_the_whole_regression(settings):
    layout, by_cell, clusters = random_moments(settings)
    z, w, torque = (np.concatenate(each) for each in zip(*clusters, strict=True))
    cluster = np.repeat(np.arange(len(clusters)), [len(each[0]) for each in clusters])

    def estimator(is_used):
        return np.linalg.solve((z.T * is_used) @ w, z.T * is_used)

    whole = estimator(cluster >= 0)
    shifts = np.array([estimator(cluster != left_out) - whole for left_out in range(len(clusters))])
    covariances = np.einsum("upr,vpr->puv", shifts, shifts)  # for white residuals
    trace = np.einsum("puu->p", covariances)
    inflation = np.clip(trace / np.square(whole).sum(axis=1), 1, 2)
    deviations = shifts @ torque / np.sqrt(inflation) @ layout.expand.T

    estimate = moments.jackknife(by_cell, layout)
    assert estimate.values == pytest.approx(layout.values(whole @ torque))
    assert moments.solve(by_cell, layout) == pytest.approx(estimate.values)
    assert estimate.leave_one_out == pytest.approx(layout.values((whole + shifts) @ torque))
    assert estimate.covariance == pytest.approx(deviations.T @ deviations)
    dof = layout.expand @ (trace**2 / np.square(covariances).sum(axis=(1, 2)))
    assert estimate.dof[layout.is_free] == pytest.approx(dof[layout.is_free])


@pytest.mark.parametrize(("first", "second", "named"), [(0, 1, "a1.a4"), (0, 3, "a1.a4.*k11"), (3, 4, "k11.*k12")])
def test_columns_that_coincide_are_refused_whether_shared_or_a_cells_own(first, second, named):
    def spoil(regressor):
        regressor[:, first] = regressor[:, second]

    layout, by_cell, _ = random_moments({}, spoil)
    with pytest.raises(InseparableError, match=named):
        moments.solve(by_cell, layout)


@pytest.mark.parametrize("conditions", [1, 3])
def test_akaikes_criterion_is_that_of_the_whole_regression(conditions):
    plan = design({"measurement.rate": 200}, kind="stochastic", band=[1, 15], duration=1, waveforms=8, repeats=1)
    tables = [armid.simulate(plan, seed).to_frame().assign(condition=f"c{seed}") for seed in range(conditions)]
    problem = prepare(armid.read(pd.concat(tables), GEOMETRY | {"model": {"vary": "time", "symmetric": True}}))
    model = problem.model.with_variation(window=(0.05, 0.95), margin=0.05, waves={"stiffness": 3, "damping": 3})
    richest = problem.rebuilt(model=model)
    layout = richest.layout

    rows = []
    for trial_set, data, instrument in zip(richest.trial_sets, *whitened(richest), strict=True):
        expand = layout.expand[layout.columns[trial_set.cell]]
        rows.append((instrument.predicted[..., :-1] @ expand, data[..., :-1] @ expand, data[..., -1:]))
    z, w, torque = (np.concatenate(list(itertools.chain(*each))) for each in zip(*rows, strict=True))
    basis = np.linalg.qr(z)[0]

    def score(waves):
        terms = model.with_variation(waves=waves).terms
        is_used = [layout.parameters[index].term in terms for index in layout.expand.argmax(axis=0)]
        regressor, target = basis.T @ w[:, is_used], basis.T @ torque
        return np.square(target - regressor @ np.linalg.lstsq(regressor, target, rcond=None)[0]).sum() + 2 * sum(
            is_used
        )

    criterion = AkaikeCriterion(richest)
    waves = {"stiffness": 2, "damping": 1}
    for name in waves:
        expected = [score(waves | {name: count}) for count in range(4)]
        assert criterion.by_count(name, waves) == pytest.approx(expected)
