"""The unknowns of a rig, and their columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.decimation import Decimated
from armid.estimation.preparation.problem import Problem
from armid.mechanics.regressor import Motion
from armid.model.model import Model
from armid.model.rig import Rig, Uncertainty
from armid.setup import FitOptions
from armid.signals.smoothing import filter_at

FLAWS = {"delay": "delay", "rotation": "rotation_deg", "grip": "compliance"}  # of [model] rig, each with a key of Rig
LONGEST_RELAXATION = 0.1  # s
_RELAXATION_WIDTH = 0.02  # s
_NUDGE = 1e-3  # of an unknown's width, for its column
_SLOWER = 1e-2  # the same, of a relaxation
_POSTURES_APART = 5.0  # degrees; closer ones say nothing of the geometry

# A key of Rig: the flaw that it is fitted as, and the source that it counts under in [uncertainty].
_KEYS = {
    "delay": ("delay", "delay"),
    "rotation_deg": ("rotation", "rotation_deg"),
    "compliance": ("grip", "grip"),
    "relaxation": ("grip", "grip"),
    "shoulder_x": ("geometry", "shoulder"),
    "shoulder_y": ("geometry", "shoulder"),
    "upper_arm": ("geometry", "lengths"),
    "forearm": ("geometry", "lengths"),
    "handle_mass": ("", "handle_mass"),
    "force_gain": ("", "force_gain"),
}
SOURCES = {key: source for key, (_, source) in _KEYS.items()}


@dataclass(frozen=True)
class Unknown:
    """One key of the Rig, for all groups and axes or only for those of one `part`, such as a condition.

    flaw    what it is fitted as; empty where the data cannot tell it from the limb's own parameters
    stated  its standard deviation before the data are seen
    width   the same in a search, where a flaw that is clear should not be held back by too tight a statement
    """

    key: str
    flaw: str
    source: str
    stated: float
    width: float
    part: str = ""
    trial_sets: tuple[int, ...] | None = None
    axis: int | None = None

    def reaches(self, trial_set: int) -> bool:
        return self.trial_sets is None or trial_set in self.trial_sets

    def of(self, rigs: Sequence[Rig]) -> float:
        """Its present value."""
        value = getattr(rigs[self.trial_sets[0] if self.trial_sets else 0], self.key)
        return float(value[self.axis or 0] if np.ndim(value) else value)

    def moved(self, rig: Rig, change: float, axes: int) -> Rig:
        return rig.shifted(self.key, change if self.axis is None else change * np.eye(axes)[self.axis])


def unknowns_of(problem: Problem, uncertainty: Uncertainty, values: Array) -> list[Unknown]:
    """Those that this limb and its sensors have. `values` are a first fit's."""
    if any(trial_set.equations.swings_freely for trial_set in problem.trial_sets):
        return []
    limb, usual, found = problem.model.limb, Uncertainty(), []
    keys = set.intersection(
        *(set(limb.rig_keys(trial)) for trial_set in problem.trial_sets for trial in trial_set.trials)
    )
    postures = np.array([trial_set.equations.posture for trial_set in problem.trial_sets])
    apart = limb.degrees(np.ptp(postures, axis=0)).max() > _POSTURES_APART
    yielding = _compliance_width(problem, values)
    for key in (key for key in _KEYS if key in keys):
        flaw, source = _KEYS[key]
        if flaw == "grip":
            width = yielding if key == "compliance" else _RELAXATION_WIDTH
            found += [Unknown(key, flaw, source, width, width)] if yielding else []
        else:
            stated = getattr(uncertainty, source)
            width = stated if flaw == "geometry" and stated else max(stated, getattr(usual, source))
            hidden = flaw == "geometry" and not (apart and stated)
            found.append(Unknown(key, "" if hidden else flaw, source, stated, width))
    return found


def _compliance_width(problem: Problem, values: Array) -> float:
    """That of a grip as stiff as the limb is at 13 Hz, or at a higher cutoff: about 13 kN/m for a hand."""
    trial_set, omega = problem.trial_sets[0], 2 * np.pi * max(problem.options.cutoff, FitOptions.cutoff)
    back = np.linalg.pinv(problem.lever(trial_set))
    impedance = sum(
        np.abs(np.diag(back.T @ matrix @ back)).mean() * omega ** (problem.model.terms[name].order or 0)
        for name, matrix in problem.matrices(trial_set, values).items()
    )
    return float(1 / impedance) if impedance else 0.0


def split(unknowns: Sequence[Unknown], flaw: str, parts: Sequence[Mapping[str, Any]]) -> list[Unknown]:
    """With a flaw's unknowns once for each part, after the others."""
    own = [replace(unknown, **part) for part in parts for unknown in unknowns if unknown.flaw == flaw]
    return [*(unknown for unknown in unknowns if unknown.flaw != flaw), *own]


def compliance_for(unknown: Unknown, unknowns: Sequence[Unknown]) -> int:
    """Where the compliance is that goes with this relaxation."""
    return next(at for at, own in enumerate(unknowns) if (own.key, own.part) == ("compliance", unknown.part))


def flaw_columns(problem: Problem, index: int, unknowns: Sequence[Unknown], values: Array) -> Array:
    """(unknowns, axes, rows): by how much each takes from the smoothed residual of a group, per width.

    A relaxation acts only through its compliance, which may be 0. So its column is that of their product, per the product
    of their widths.
    """
    trial_set = problem.trial_sets[index]
    rows, thin, axes = trial_set.equations, trial_set.equations.decimated, len(problem.model.limb.axes)
    if not unknowns:
        return np.empty((0, *rows.load.shape))
    rigs = [unknown.moved(rows.rig, _NUDGE * unknown.width, axes) for unknown in unknowns]
    relaxations = {at: compliance_for(own, unknowns) for at, own in enumerate(unknowns) if own.key == "relaxation"}
    slower = [unknowns[at].moved(rows.rig, _SLOWER * unknowns[at].width, axes) for at in relaxations]
    for (at, spring), rig in zip(relaxations.items(), slower, strict=True):
        rigs[at] = unknowns[spring].moved(rig, _NUDGE * unknowns[spring].width, axes)
    slower *= rows.rig.gives  # without a grip they change nothing
    moved, gained = zip(*rows.corrector.changes(rows.rig, thin.position, thin.load, rigs + slower), strict=True)
    if moving := [at for at, own in enumerate(moved) if own is not None]:
        own_values = values[problem.layout.columns[trial_set.cell]]
        modelled = _change_of_load(problem.model, thin, own_values, np.array([moved[at] for at in moving]))
        for at, change in zip(moving, modelled, strict=True):
            np.subtract(gained[at], change, out=gained[at])
    centres = thin.inner_centres[rows.smoother.centres]
    columns = filter_at(np.array(gained), thin.kernel, centres, len(rows.segments.length)) / -_NUDGE
    for before, (at, spring) in enumerate(relaxations.items(), len(unknowns)):
        columns[at] = (columns[at] - columns[spring] - (columns[before] if slower else 0)) / _SLOWER
    return columns[: len(unknowns)]


def _change_of_load(model: Model, thin: Decimated, values: Array, moved: Array) -> Array:
    """The model's, for small changes of position `moved` (changes, axes, samples). Only the inner samples count."""
    if (slopes := model.load_slopes(Motion(thin.position, *thin.rates(thin.position)), values)) is not None:
        changes = np.einsum("ajs,kjs->kas", slopes[0], moved)
        for by_rate, rate in zip(slopes[1:], thin.rates(moved), strict=True):
            changes += np.einsum("ajs,kjs->kas", by_rate, rate)
        return changes
    changes, present = np.zeros(moved.shape), model.load(thin.motion, values)
    for change, own in zip(changes, moved, strict=True):
        change[:, thin.inner_centres] = model.load(replace(thin, position=thin.position + own).motion, values) - present
    return changes
