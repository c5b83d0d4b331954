"""One cell of a fit as a passive limb, and what of the fit such a limb leaves out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armid._version import __version__
from armid.arrays import Array, central_gradient
from armid.errors import ArmidError, listing
from armid.mechanics.regressor import Motion
from armid.model.cell import Cell, find_cell, where
from armid.results.fit_data import FitData
from armid.results.verdicts import is_correction

_STEP = 1e-5  # rad, of the central difference for gravity's gradient


@dataclass(frozen=True, eq=False)
class FittedSubject:
    """The limb of one cell, about that cell's mean posture.

    Attributes:
        values: The cell's estimates in SI, by their names without the cell.
        inertia: (axes, axes) at that posture. It and the next two are in the units of the fit.
        stiffness: (axes, axes), and zero if it was not fitted.
        damping: Likewise.
    """

    fit: FitData
    cell: Cell
    values: dict[str, float]
    inertia: Array
    stiffness: Array
    damping: Array

    @property
    def posture(self) -> Array:
        return np.array(self.cell.angle)

    def weight_at(self, position: Array) -> Array:
        """Return the load (axes,) that holds the limb still against gravity, as far as the fit has such a term."""
        at_rest = Motion(position[:, None], np.zeros((len(position), 1)), np.zeros((len(position), 1)))
        load = np.zeros(len(position))
        for term in self.fit.model.intrinsic:
            if term.acts_at_rest:
                load += term.load(at_rest, self.values)[:, 0]
        return load

    @property
    def weight_gradient(self) -> Array:
        """∂g/∂q at the posture, (axes, axes), which acts as a further stiffness."""
        if self.cell.pose:
            return np.array(self.cell.pose.weight_gradient)
        return central_gradient(self.weight_at, self.posture, _STEP)

    @property
    def friction(self) -> Array:
        """The Coulomb friction of each joint in N m, (axes,)."""
        for term in self.fit.model.intrinsic:
            if term.opposes_motion:
                return np.array([self.values[name] for name in term.names])
        return np.zeros(len(self.posture))

    def origin(self) -> list[str]:
        """Return the sentences that say where the numbers come from."""
        sentences = [f"A limb that armid {__version__} fitted to {self.cell.trials} trials{where(self.cell.name)}."]
        codes = dict.fromkeys(notice.code for notice in self.fit.warnings if not is_correction(self.fit, notice))
        if codes:
            sentences.append(f"The fit has warnings, which you should read first: {listing(codes)}.")
        return sentences

    def omissions(self) -> Iterator[str]:
        """Yield a sentence for each part of the fit that a constant inertia, K and B do not hold."""
        fit = self.fit
        if fit.model.reflex:
            yield "The fitted reflex is left out, so K and B are the intrinsic ones alone."
        if fit.muscle_rows:
            yield "The lag of the muscles' damping is left out, so B acts at once. Quick pushes meet too much resistance."
        if fit.variation.waves or fit.variation.typical:
            yield "K and B varied in the fit, and these are their means."


def subject_of(fit: FitData, cell_name: str | None) -> FittedSubject:
    """Return the limb of the named cell, or of the only one. Refuse a limb that could not be simulated."""
    cell = _choose_cell(fit, cell_name)
    values = {name: float(value) for name, value in fit.cell_values(cell).items()}
    matrices = fit.matrices(cell)
    if "passive" in fit.model.terms:
        raise ArmidError(
            'a passive curve has no one stiffness to export. Take it from passive_curve, or fit "stiffness".'
        )
    if "inertia" not in matrices:
        raise ArmidError("this fit has no inertia, so it cannot be simulated. Fit again with that term, by method iv.")
    faults = [term.fault(values, where(cell.name)) for term in fit.model.intrinsic]
    if any(faults):
        raise ArmidError(
            f"this fit is not physical, so no simulator could use it: {'; '.join(filter(None, faults))}. Read its warnings. "
            "If noise is the cause, fit again with [model] physical = true."
        )
    none = np.zeros_like(matrices["inertia"])
    stiffness, damping = matrices.get("stiffness", none), matrices.get("damping", none)
    return FittedSubject(fit, cell, values, matrices["inertia"], stiffness, damping)


def _choose_cell(fit: FitData, name: str | None) -> Cell:
    if name is None and len(fit.cells) > 1:
        cells = [cell.name for cell in fit.cells]
        raise ArmidError(
            f"this fit has a K and a B for each of {listing(cells)}. Choose one, with --cell or the argument `cell`."
        )
    return find_cell(fit.cells, name)
