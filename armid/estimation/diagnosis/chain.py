"""Checks that a chain describes the limb that was recorded."""

from collections.abc import Iterator

import numpy as np

from armid.errors import Notice, listing
from armid.estimation.diagnosis.context import FitContext
from armid.mechanics.spatial_chain import WRENCH
from armid.model.cell import where
from armid.results.intervals import half_interval

_USUAL_MASS_ERROR = 0.1
_DEVIATIONS = 2.5  # of the masses' error, by which an entry of the inertia may be off, as a share of the largest
_LEVER = 0.01  # m or rad: a component of the wrench with a smaller Jacobian does not load the joints


def chain_mismatch(context: FitContext) -> Iterator[Notice]:
    """Warn if the fitted inertia is not the chain's. The weight that was taken off K is then wrong too."""
    fit = context.fit
    chain = context.recording.trials[0].chain
    if chain is None or not fit.model.inertia or context.is_reversed:
        return
    tolerance = _DEVIATIONS * max(fit.setup.uncertainty.masses, _USUAL_MASS_ERROR)
    half_widths = half_interval(fit.errors, fit.dof)
    for cell in fit.cells:
        nominal, fitted = chain.inertia(np.array(cell.angle)), fit.matrices(cell)["inertia"]
        excess = np.abs(fitted - nominal) - fit.matrices(cell, half_widths)["inertia"]
        if excess.max() > tolerance * nominal.max():
            worst = int(excess.argmax())
            name = fit.model.inertia.names[worst]
            yield Notice(
                "chain_mismatch",
                f"The inertia{where(cell.name)} is not that of the chain: {name} is {fitted.flat[worst]:.3g} kg m^2, and the "
                f"URDF gives {nominal.flat[worst]:.3g}. So the weight that was taken off K is likely wrong. Check that the URDF "
                "is of this subject's size and side, in m and kg; that each angle has its zero and its direction; and any [arm] "
                "contact. The rig's own links, if they move with the limb, belong in it too.",
            )
            return


def incomplete_wrench(context: FitContext) -> Iterator[Notice]:
    """Say which components of a wrench were taken to be 0, if they would load the joints."""
    trial = context.recording.trials[0]
    if trial.chain is None or "force" not in trial.signals:
        return
    levers = np.abs(trial.chain.jacobian(np.array(context.fit.cells[0].angle))).max(axis=1)
    lacking = [
        name for name, lever in zip(WRENCH[2:], levers[2:], strict=True) if name not in trial.signals and lever > _LEVER
    ]
    if lacking:
        yield Notice(
            "assumed",
            f"There is no column {listing(lacking)}, so that part of the wrench was taken to be 0, as a moment is behind a ball "
            "joint. If it acts on the hand, name it under [columns].",
        )
