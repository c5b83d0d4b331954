"""The lag of the damping: a muscle's fibres resist stretch through a tendon, which gives first."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from armid.arrays import Array
from armid.columns import MOST_JOINTS
from armid.mechanics.regressor import Motion
from armid.rig.effect import Effect, ErrorSource, NuisanceParameter, Prior, PriorKnowledge, ReportedValue, RigValues
from armid.rig.readings import Readings, Sensors

MUSCLE_LAG = ErrorSource(
    name="muscle_lag",
    phrase="the lag of the muscles' damping",
    remedy=(
        "Faster perturbations, up to 20 Hz, or a further condition with the muscles relaxed, would separate the lag from the "
        "inertia."
    ),
    usual_sd=0.008,
    label="muscle lag",
    shown_unit=" ms",
    shown_factor=1000,
    is_one_sided=True,
)

# What the data leave open of a lag that was fitted, beyond its sampling error.
_FITTED_LAG = replace(MUSCLE_LAG, name="fitted_lag", usual_sd=0.0, is_one_sided=False)

_MOST_AXES = 3
# With more axes than that, only the entries on B's diagonal have lags of their own.
_ENTRIES = list(itertools.combinations_with_replacement(range(_MOST_AXES), 2))
_ENTRIES += [(axis, axis) for axis in range(_MOST_AXES, MOST_JOINTS)]

# The lag in s that the prior is centred on. It is never fitted, and where it is 0 the tendons are rigid.
_TYPICAL = NuisanceParameter("typical_lag", "s", MUSCLE_LAG)
_LOG_RATIO = NuisanceParameter("log_lag_ratio", "1", _FITTED_LAG)
_LOG_CELL_RATIO = NuisanceParameter("log_cell_ratio", "1", _FITTED_LAG, is_per_cell=True)
_LOG_ENTRY_RATIOS = {
    (row, column): NuisanceParameter(f"log_ratio{row + 1}{column + 1}", "1", _FITTED_LAG) for row, column in _ENTRIES
}
_EXTRA_SPREAD = NuisanceParameter("extra_spread", "1", _FITTED_LAG)
_ENTRY_SPREADS = {
    (row, column): NuisanceParameter(f"extra_spread{row + 1}{column + 1}", "1", _FITTED_LAG) for row, column in _ENTRIES
}

# The six muscles of OpenSim's arm26 have lags of 3 to 20 ms, and the entries of its B have 3 to 13 ms. The priors allow that.
_TYPICAL_SHARE = 0.75  # of [uncertainty] muscle_lag, which is about the median of a half-normal distribution
_LOG_RATIO_SD = 0.9
_LOG_CELL_RATIO_SD = 0.3
_LOG_ENTRY_RATIO_SD = 0.4
_TYPICAL_SPREAD = 0.25
_SPREAD_SD = 0.15
_ENTRY_SPREAD_SD = 0.15
_OUTER_LAGS = 0.7  # The quick and the slow part of a damping lie this share of the mean lag to either side of it.
_LONGEST_LAG = 0.1  # s. No muscle is so slow, and a step of the search that went further would need a very long filter.


class MuscleLag(Effect):
    """The damping acts through a spring, and so lags the motion by τ. With the Laplace variable s, the impedance is

        Z(s) = I s² + K + B s / (1 + τ s) ≈ (I − B τ) s² + B s + K + B τ² s³.

    A fit without the lag therefore finds the inertia too small by B τ. Only the last term tells the two apart, unless several
    conditions with different B share the inertia.

    Muscles differ. So each entry of B in each cell has a mean lag of its own, which the priors hold near the common one:

        τ_ij = typical lag × ratio × cell's ratio × entry's ratio.

    Several muscles add to one entry, so its damping has a quick, a middle and a slow part. The *spread* is the variance of their
    lags over τ_ij². It sets how much of the damping each part has, so that the load is linear in it. Each entry has
    a spread of its own too, near the common one.
    """

    name = "muscle"
    phrase = "a lag of the muscles' damping"
    parameters = (
        _TYPICAL,
        _LOG_RATIO,
        _LOG_CELL_RATIO,
        *_LOG_ENTRY_RATIOS.values(),
        _EXTRA_SPREAD,
        *_ENTRY_SPREADS.values(),
    )
    table = "muscle"
    is_part_of_limb = True
    acts_at_rest = False
    logarithmic_rows = ("lag", *(f"lag{row + 1}{column + 1}" for row, column in _ENTRIES))
    row_names = (*logarithmic_rows, "lag_spread", *(f"lag_spread{row + 1}{column + 1}" for row, column in _ENTRIES))

    def typical_values(self, stated_lag: float) -> dict[str, float]:
        """Return the values at the centre of the prior, for [uncertainty] muscle_lag in s."""
        return {_TYPICAL.name: _TYPICAL_SHARE * (stated_lag or MUSCLE_LAG.usual_sd)}

    def shares_by_lag(self, lag: float, spread: float = _TYPICAL_SPREAD) -> dict[float, float]:
        """Return the share of a damping that has each lag in s, for this mean lag and this spread."""
        outer_share = spread / _OUTER_LAGS**2 / 2
        return {lag * (1 - _OUTER_LAGS): outer_share, lag: 1 - 2 * outer_share, lag * (1 + _OUTER_LAGS): outer_share}

    def prior(self, parameter: NuisanceParameter, knowledge: PriorKnowledge) -> Prior | None:
        prior_sds = {_LOG_RATIO: _LOG_RATIO_SD, _EXTRA_SPREAD: _SPREAD_SD}
        if knowledge.cells > 1:
            prior_sds[_LOG_CELL_RATIO] = _LOG_CELL_RATIO_SD
        for row, column in _ENTRIES:
            if column < knowledge.axes and knowledge.axes > 1 and (row == column or knowledge.axes <= _MOST_AXES):
                prior_sds[_LOG_ENTRY_RATIOS[row, column]] = _LOG_ENTRY_RATIO_SD
                prior_sds[_ENTRY_SPREADS[row, column]] = _ENTRY_SPREAD_SD
        if parameter not in prior_sds:
            return None
        return Prior(stated_sd=prior_sds[parameter], search_sd=prior_sds[parameter])

    def correct(self, readings: Readings, values: RigValues) -> Readings:
        """The sensors read the truth."""
        return readings

    def act_on_limb(self, motion: Motion, values: RigValues) -> Motion:
        past = motion.past
        assert past
        axes = len(motion.velocity)
        felt = np.empty((axes, *motion.velocity.shape))

        @functools.cache
        def lagged(column: int, lag: float, spread: float) -> Array:
            return past.lagged(motion.velocity[column, None], self.shares_by_lag(min(lag, _LONGEST_LAG), spread))[0]

        for row, column in itertools.product(range(axes), repeat=2):
            entry = (min(row, column), max(row, column))
            own_ratio, own_spread = (
                ([_LOG_ENTRY_RATIOS[entry]], [_ENTRY_SPREADS[entry]]) if entry in _ENTRIES else ([], [])
            )
            lag = _lag(values, _LOG_RATIO, _LOG_CELL_RATIO, *own_ratio)
            felt[row, column] = lagged(column, lag, _spread(values, _EXTRA_SPREAD, *own_spread))
        return replace(motion, lagged_velocity=felt)

    def report(self, values: Mapping[str, float], sensors: Sensors) -> list[ReportedValue]:
        """A cell has one row, its mean lag. The rows that hold for all are the mean lag, each entry's, and the spreads."""
        if _LOG_CELL_RATIO.name in values:
            return [_lag_row("lag", values, _LOG_RATIO, _LOG_CELL_RATIO)]
        rows = [_lag_row("lag", values, _LOG_RATIO)]
        for (row, column), entry_ratio in _LOG_ENTRY_RATIOS.items():
            if entry_ratio.name in values:
                rows.append(_lag_row(f"lag{row + 1}{column + 1}", values, _LOG_RATIO, entry_ratio))
        rows.append(_spread_row("lag_spread", values, _EXTRA_SPREAD))
        for (row, column), entry_spread in _ENTRY_SPREADS.items():
            if entry_spread.name in values:
                rows.append(_spread_row(f"lag_spread{row + 1}{column + 1}", values, _EXTRA_SPREAD, entry_spread))
        return rows

    def values_from_report(self, rows: RigValues, rows_for_all: RigValues) -> dict[str, Any]:
        if "lag" not in rows:
            return {}
        values = {_TYPICAL.name: rows["lag"], _EXTRA_SPREAD.name: rows["lag_spread"] - _TYPICAL_SPREAD}
        for (row, column), entry_ratio in _LOG_ENTRY_RATIOS.items():
            entry_lag = rows.get(f"lag{row + 1}{column + 1}", rows_for_all["lag"])
            values[entry_ratio.name] = np.log(entry_lag / rows_for_all["lag"])
            entry_spread = rows.get(f"lag_spread{row + 1}{column + 1}", rows["lag_spread"])
            values[_ENTRY_SPREADS[row, column].name] = entry_spread - rows["lag_spread"]
        return values


MUSCLE = MuscleLag()


def _lag(values: RigValues, *log_ratios: NuisanceParameter) -> float:
    """Return the typical lag in s times these ratios."""
    return float(values[_TYPICAL.name] * np.exp(sum(values[log_ratio.name] for log_ratio in log_ratios)))


def _spread(values: RigValues, *extras: NuisanceParameter) -> float:
    """Return the typical spread plus these additions."""
    return _TYPICAL_SPREAD + float(sum(values[extra.name] for extra in extras))


def _spread_row(name: str, values: RigValues, *extras: NuisanceParameter) -> ReportedValue:
    return ReportedValue(name, _spread(values, *extras), "1", {extra.name: 1 for extra in extras})


def _lag_row(name: str, values: RigValues, *log_ratios: NuisanceParameter) -> ReportedValue:
    lag = _lag(values, *log_ratios)
    return ReportedValue(name, lag, "s", {log_ratio.name: lag for log_ratio in log_ratios})
