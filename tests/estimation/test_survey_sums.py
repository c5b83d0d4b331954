"""The survey's shortcuts, each against the plain calculation."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from armid.analyses.estimating import prepare
from armid.estimation.survey.block import block_of
from armid.estimation.survey.regression import Regression
from armid.mechanics.regressor import Motion, stacked, stacked_through
from armid.signals.segments import Segments
from armid.signals.whitening import innovation_filter, whiten_columns


@pytest.mark.parametrize("lengths", [[30] * 8, [30, 41, 35, 30, 52, 33, 30, 47]])
def test_whitened_columns_are_those_of_generalised_least_squares_with_an_offset_per_run(lengths):
    random, runs = np.random.default_rng(0), Segments(np.arange(8), np.zeros(8, dtype=int), np.array(lengths))
    residual, columns = np.split(random.normal(size=(11, 2, sum(lengths))).cumsum(axis=2), [1])
    innovation, white = innovation_filter(residual[0], residual[0], runs), np.empty((10, sum(lengths), 2))
    whiten_columns(columns, innovation, runs, out=white)

    def filter_of(rows):
        matrix = np.zeros((rows, 2, rows, 2))
        for row in range(rows):
            known = min(row, len(innovation) - 1)
            matrix[row, :, row - known : row + 1] = innovation[known, :, : known + 1]
        return matrix.reshape(2 * rows, -1)

    matrix = block_diag(*map(filter_of, lengths))
    offsets = matrix @ block_diag(*(np.tile(np.eye(2), (rows, 1)) for rows in lengths))
    filtered = matrix @ columns.transpose(2, 1, 0).reshape(-1, 10)
    assert np.allclose(white.reshape(10, -1).T, filtered - offsets @ np.linalg.lstsq(offsets, filtered, rcond=None)[0])


@pytest.mark.parametrize("apart", [1.0, 1e-7])
def test_a_column_that_the_model_nearly_holds_keeps_its_digits(pulses, apart):
    problem, random = prepare(pulses), np.random.default_rng(1)
    bounds = problem.trial_sets[0].bounds
    model, own, noise = np.split(random.normal(size=(13, 2 * bounds[-1])), [11, 12])
    column, residual = random.normal(size=11) @ model + apart * own, (5 * own + noise).reshape(-1, 2).T
    data = np.vstack([model, column, 0 * column]).reshape(13, -1, 2)
    block = block_of(data, data[:-1].copy(), residual, np.zeros(1, dtype=int), np.zeros(1), np.ones(1, bool), bounds)
    left = own[0] - np.linalg.lstsq(model.T, own[0], rcond=None)[0] @ model
    expected = [apart**2 * left @ left, apart * left @ residual.T.ravel()]
    assert Regression(problem, [block], 1).total[0] == pytest.approx(expected, rel=1e-6, abs=0)


def test_columns_that_share_arrays_go_through_a_filter_as_if_each_had_its_own():
    position, velocity, acceleration = np.random.default_rng(2).normal(size=(3, 2, 9))
    motion, shared = Motion(position, velocity, acceleration), velocity[0]
    columns = [(shared, None), (shared, shared), 2 * position, acceleration, (1.0, None)]
    assert np.array_equal(stacked_through(np.diff, columns, motion), np.diff(stacked(columns, motion)))
