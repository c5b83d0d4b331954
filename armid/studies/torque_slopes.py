"""How joint stiffness grows with the background torque that the subject holds."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from armid.arrays import Array
from armid.model.limb import Limb
from armid.results.intervals import holm
from armid.studies.welch import GroupEstimate

SLOPE_COLUMNS = "parameter against slope low high p p_adjusted intercept unit subjects"
LEAST_TORQUE_RANGE = 0.5  # N m between a subject's cells, for a slope to mean anything
_FEWEST_SUBJECTS = 3  # with two, the t test has one degree of freedom
_LEAST_SLOPE_SD = 1e-9  # 1/rad; slopes that differ by less are of a stiffness that was fixed


def regress_on_torque(table: pd.DataFrame, limbs: Iterable[Limb], apart: Sequence[str], level: float) -> pd.DataFrame:
    """Return a row for each joint stiffness, with a t test of the subjects' slopes in k = intercept + slope × |torque|.

    k is in N m/rad and the torque in N m, so the slope is in 1/rad.

    Args:
        table: The tidy table of estimates.
        limbs: Those that were fitted.
        apart: The factors at whose every level an arm has a separate line.
        level: The confidence level, from 0 to 1.
    """
    rows = []
    for parameter, torque_column in _torque_columns(limbs).items():
        lines = _fit_subject_lines(table[table["parameter"] == parameter], torque_column, apart)
        count = len(lines)
        if count < _FEWEST_SUBJECTS:
            continue
        slopes, intercepts = lines.T
        slope_sd = slopes.std(ddof=1)
        if slope_sd > _LEAST_SLOPE_SD:
            mean_slope = GroupEstimate(
                value=slopes.mean(),
                standard_error=slope_sd / np.sqrt(count),
                dof=count - 1,
                pooled_sd=slope_sd,
                subjects=count,
            )
            row = {"parameter": parameter, "against": torque_column, "intercept": intercepts.mean(), "unit": "1/rad"}
            rows.append(row | mean_slope.to_row("slope", level))
    results = pd.DataFrame(rows, columns=SLOPE_COLUMNS.split())
    return results.assign(p_adjusted=holm(results["p"]))


def _torque_columns(limbs: Iterable[Limb]) -> dict[str, str]:
    """Return, for each entry of the joint stiffness, the tidy table's column of the torque that it is regressed on.

    An entry that couples two joints goes with the one further from the body. A fit at the hand has no joint torques.
    """
    columns = {}
    for limb in limbs:
        if not limb.is_at_hand:
            for name, joints in limb.terms["stiffness"].entries.items():
                columns[name] = f"torque{max(joints) + 1}"
    return columns


def _fit_subject_lines(rows: pd.DataFrame, torque_column: str, apart: Sequence[str]) -> Array:
    """Return the slope and intercept (subjects, 2) of each subject who has a line, as the mean of their lines."""
    lines_by_subject: dict[object, list[Array]] = {}
    for (subject, *_), arm_rows in rows.groupby(["subject", "side", *apart]):
        torques = arm_rows[torque_column].abs().to_numpy()
        if np.ptp(torques) > LEAST_TORQUE_RANGE:
            line = np.polyfit(torques, arm_rows["estimate"], deg=1)
            lines_by_subject.setdefault(subject, []).append(line)
    return np.array([np.mean(lines, axis=0) for lines in lines_by_subject.values()])
