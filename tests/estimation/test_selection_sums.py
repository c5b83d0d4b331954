"""The shortcuts of model selection, each against the plain calculation."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from armid.estimation.pipeline import prepare
from armid.estimation.selection.cross_products import ExtraCoefficients, sum_cross_products
from armid.estimation.selection.regression import AugmentedRegression
from armid.signals.segments import Segments
from armid.signals.whitening import innovation_filter, whiten


@pytest.mark.parametrize("lengths", [[30] * 8, [30, 41, 35, 30, 52, 33, 30, 47]])
def test_whitened_columns_are_those_of_generalised_least_squares_with_an_offset_per_run(lengths):
    random, runs = np.random.default_rng(0), Segments(np.arange(8), np.zeros(8, dtype=int), np.array(lengths))
    residual, columns = np.split(random.normal(size=(11, 2, sum(lengths))).cumsum(axis=2), [1])
    innovation = innovation_filter(residual[0], residual[0], runs)
    white = whiten(columns.transpose(1, 2, 0), innovation, runs).T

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


def extra(count):
    return ExtraCoefficients(np.arange(count), np.zeros(count), np.ones(count, dtype=bool))


@pytest.mark.parametrize("apart", [1.0, 1e-7])
def test_a_column_that_the_model_nearly_holds_keeps_its_digits(pulses, apart):
    problem, random = prepare(pulses), np.random.default_rng(1)
    bounds = problem.trial_sets[0].bounds
    model, own, noise = np.split(random.normal(size=(13, 2 * bounds[-1])), [11, 12])
    column, residual = random.normal(size=11) @ model + apart * own, (5 * own + noise)[0]
    columns = np.vstack([model, column]).T
    sums = sum_cross_products(columns, columns, residual, extra(1), bounds)
    left = own[0] - np.linalg.lstsq(model.T, own[0], rcond=None)[0] @ model
    expected = [apart**2 * left @ left, apart * left @ residual]
    assert AugmentedRegression(problem, [sums], 1).products[0] == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_subset_is_solved_as_by_two_stage_least_squares_on_all_columns_with_a_prior(pulses):
    problem, random = prepare(pulses), np.random.default_rng(2)
    bounds = problem.trial_sets[0].bounds
    instruments = 0.1 * random.normal(size=(2 * bounds[-1], 14))
    columns = instruments + 0.03 * random.normal(size=instruments.shape)
    residual = columns @ random.normal(size=14) + random.normal(size=len(columns))
    sums = sum_cross_products(columns, instruments, residual, extra(3), bounds)
    regression = AugmentedRegression(problem, [sums], 3)

    kept = [*range(11), 11, 13]
    first_stage = instruments[:, kept] @ np.linalg.lstsq(instruments[:, kept], columns[:, kept], rcond=None)[0]
    prior = np.diag([0] * 11 + [1, 1])
    expected = np.linalg.solve(first_stage.T @ columns[:, kept] + prior, first_stage.T @ residual)
    posterior = regression.solve([0, 2])
    assert posterior.coefficients == pytest.approx(expected[11:], abs=0.01)
    values = regression.step_at_zero + regression.jacobian @ posterior.padded(3)
    assert values == pytest.approx(expected[:11], abs=0.01)
