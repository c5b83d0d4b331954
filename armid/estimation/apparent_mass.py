"""Whether the limb moves with the load, against it or across it, by a regression that assumes only a mass on a spring."""

import itertools

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.signals.segments import Segments

# These three are breadths, as `breadth` gives them.
_ON_ONE_LINE = 0.5  # Load and motion that are both narrower than this keep to one line.
_NARROW = (
    0.2  # The same where the pushes are known to go all round; and a load this narrow is of one or two directions.
)
_PEAKS_ALL_ROUND = 0.25  # The trials' peak loads go all round if they are broader than this.

_MOST_ASYMMETRY = 0.25  # of a real mass matrix as this crude regression finds it, as a share of its largest entry
_FEWEST_ROWS = 50


def apparent_mass(problem: Problem) -> Array | None:
    """Return M of the least-squares fit F = M ẍ + B ẋ + K x, (axes, axes), along the force sensor's axes or the joints.

    It is taken from the first trial set. There is none for a free swing, or from very few rows.

    Nor is there one if B and K are both those of a real limb, since a miswired sensor would spoil all three matrices alike.
    M alone is spoilt by a lag τ of the muscles or a late force, which take B τ off it.
    """
    trial_set = problem.trial_sets[0]
    equations = trial_set.equations
    if equations.swings_freely or equations.position.shape[1] < _FEWEST_ROWS:
        return None
    position, load = _at_the_sensor(problem, trial_set)
    segment_of = equations.segments.segment_of
    inside = np.flatnonzero(segment_of[2:] == segment_of[:-2]) + 1
    before, now, after = position[:, inside - 1], position[:, inside], position[:, inside + 1]
    acceleration = (before - 2 * now + after) / equations.interval**2
    motion = np.concatenate([acceleration, after - before, now])
    coefficients = np.linalg.lstsq(motion.T, load[:, inside].T, rcond=None)[0]
    mass, damping, stiffness = np.split(coefficients.T, 3, axis=1)
    if is_positive_definite(damping) and is_positive_definite(stiffness):
        return None
    return mass


def is_positive_definite(matrix: Array) -> bool:
    return bool(np.linalg.eigvalsh(matrix + matrix.T)[0] > 0)


def moves_against_the_load(problem: Problem) -> bool:
    """Whether the apparent mass is negative along some axis."""
    mass = apparent_mass(problem)
    return mass is not None and bool(np.diag(mass).min() < 0)


def _at_the_sensor(problem: Problem, trial_set: TrialSet) -> tuple[Array, Array]:
    """Return the position J q and the load J⁻ᵀ τ, each (axes, rows), without the trials' offsets."""
    equations = trial_set.equations
    jacobian = problem.jacobian(trial_set)
    both = np.array([jacobian @ equations.position, np.linalg.pinv(jacobian.T) @ equations.load])
    centred = equations.smoother.columns(both)
    return centred[..., 0], centred[..., 1]


def exchanged_axes(mass: Array) -> Array | None:
    """Return the signs that fy and fx need to serve as fx and fy, if only that makes this apparent `mass` a real one."""
    if mass.shape != (2, 2) or _asymmetry(mass) < np.inf:
        return None
    all_signs = np.array(list(itertools.product((1, -1), repeat=2)))
    as_named = [_asymmetry(signs[:, None] * mass) for signs in all_signs]
    exchanged = [_asymmetry(signs[:, None] * mass[::-1]) for signs in all_signs]
    if min(exchanged) < min(_MOST_ASYMMETRY, min(as_named) / 2):
        return all_signs[np.argmin(exchanged)]
    return None


def _asymmetry(mass: Array) -> float:
    """Return |m12 − m21| over the largest entry of a 2 × 2 matrix, or infinity if it is not positive definite."""
    if not is_positive_definite(mass):
        return np.inf
    return float(abs(mass[0, 1] - mass[1, 0]) / np.abs(mass).max())


def breadth(values: Array) -> float:
    """Return the spread of `values` (axes, rows) in their second principal direction over that in the first; 1 on one axis."""
    if len(values) < 2:
        return 1.0
    *_, second, first = np.linalg.eigvalsh(values @ values.T)
    return float(np.sqrt(max(second, 0) / max(first, 1e-300)))


def is_pushed_along_one_line(problem: Problem) -> bool:
    """Across that line there is only the robot's answer to the limb, which has the opposite sign to a limb's."""
    return all(_is_on_one_line(problem, trial_set) for trial_set in problem.trial_sets)


def _is_on_one_line(problem: Problem, trial_set: TrialSet) -> bool:
    """Neither the motion nor the load tells alone.

    A force along one line can move the hand in a plane, and displacements all round can give a narrow force. Under pushes all
    round both may be narrow, where the robot's own mass takes most of those along the limb's light axis.
    """
    equations = trial_set.equations
    position, load = _at_the_sensor(problem, trial_set)
    if equations.command is not None and equations.has_command:
        command = equations.command[:, equations.command_rows] * equations.signals.command_weights[:, None]
        command_breadth = breadth(equations.segments.centred(command, axis=1))
        has_few_directions = command_breadth < _NARROW
        goes_all_round = command_breadth > _ON_ONE_LINE
    else:
        has_few_directions = equations.signals.has_repeats and equations.signals.repeat_sets.max() < 2
        goes_all_round = not equations.is_continuous and breadth(_peaks(load, equations.segments)) > _PEAKS_ALL_ROUND
    if has_few_directions and breadth(load) < _NARROW:
        return True
    return max(breadth(position), breadth(load)) < (_NARROW if goes_all_round else _ON_ONE_LINE)


def _peaks(values: Array, segments: Segments) -> Array:
    """Return each segment's greatest departure from its start, (axes, segments)."""
    peaks = []
    for departure in np.split(segments.from_start(values), segments.start[1:], axis=1):
        peaks.append(departure[:, np.square(departure).sum(axis=0).argmax()])
    return np.column_stack(peaks)
