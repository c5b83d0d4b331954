"""`Fit.predict`: a fit scored on other data."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from armid.arrays import Array, rms
from armid.display import html_table
from armid.errors import ArmidError, Notice, listing
from armid.estimation.movement import aligned_problem
from armid.estimation.preparation.covariates import at_every_sample
from armid.estimation.preparation.inputs import without_load
from armid.estimation.preparation.problem import Group, Problem
from armid.estimation.preparation.selection import select
from armid.estimation.solving.held_out import predicted_traces
from armid.model.cell import Cell
from armid.model.parameters import span_name
from armid.model.rig import Rig
from armid.recordings.recording import Recording
from armid.results.estimates import Estimates
from armid.results.traces import Trace, variance_accounted_for
from armid.setup import Sensor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OTHER_POSTURE = 10.0  # degrees


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """The load that a fit predicts from another recording's motion, beside the load that was measured.

    Attributes:
        warnings: The `Notice` of each doubt about the recording, or about applying this fit to it.
    """

    traces: tuple[Trace, ...]
    labels: tuple[str, ...]
    warnings: tuple[Notice, ...]

    @property
    def vaf(self) -> float:
        """The variance accounted for: 1 − Σ (measured − predicted)² / Σ measured². 1 is all, and it can be negative."""
        return variance_accounted_for(self.traces)

    def table(self) -> pd.DataFrame:
        """A row per trial: trial, cell, perturbation, vaf, and rms_error in N m, or N for a fit at the hand."""
        rows = (
            (own.trial, own.cell, own.perturbation, variance_accounted_for([own]), rms(own.measured - own.predicted))
            for own in self.traces
        )
        return pd.DataFrame(rows, columns=["trial", "cell", "perturbation", "vaf", "rms_error"])

    def plot(self) -> "Figure":
        """A matplotlib figure of the measured and the predicted load."""
        from armid.reporting.overviews import prediction_figure

        return prediction_figure(self)

    def __repr__(self) -> str:
        return f"<Prediction: {self.vaf:.1%} of the variance of {len(self.traces)} trials accounted for>"

    def _repr_html_(self) -> str:
        return html_table(repr(self)[1:-1], self.table().set_index("trial"), self.warnings)


def predict(fit: Estimates, recording: Recording) -> Prediction:
    if not isinstance(recording, Recording):
        raise ArmidError(
            f"predict takes a Recording, not a {type(recording).__name__}. Pass it through armid.read first."
        )
    if (limb := fit.setup.model.limb(recording.trials)) is not fit.model.limb:
        raise ArmidError(
            f"the fit is of {fit.limb}, and the recording of {limb.name}. Give a recording of the same limb."
        )
    fixed = {name: value for name, value in fit.setup.model.fixed.items() if "[" not in name}
    model = replace(fit.model, settings=replace(fit.setup.model, fixed=fixed, per=("condition", "posture", "movement")))
    recording = replace(recording, setup=replace(recording.setup, model=model.settings, fit=fit.options))
    recording = without_load(recording)[0] if fit.free_swing else recording
    problem = aligned_problem(at_every_sample(select(recording, limb), model), model, fit.options)
    cells = [_cell_of(fit, group) for group in problem.groups]
    values, sensor = _values(fit, problem, cells), recording.setup.sensor
    problem = problem.under([_rig(fit, cell, sensor) for cell in cells]).about(values)
    traces = predicted_traces(problem, values)
    labels = tuple(map(limb.load_label, range(len(limb.axes))))
    return Prediction(traces, labels, (*recording.warnings, *problem.notices, *_elsewhere(problem, cells)))


def _cell_of(fit: Estimates, group: Group) -> Cell:
    """The fit's only cell, or the one with these trials' labels; in a profile, its first span."""
    whole = {own.name.removesuffix(span_name("", own.span)).rstrip("/"): own for own in fit.cells[::-1]}
    if len(whole) == 1:
        return fit.cells[0]
    labels = [group.trials[0].labels.get(key, "") for key in ("condition", "posture", "movement")]
    for count in range(1, 2 ** len(labels)):
        if (name := "/".join(own for at, own in enumerate(labels) if count >> at & 1)) in whole:
            return whole[name]
    raise ArmidError(
        f"{group.trials[0].place}: the fit has its own K and B for {listing(list(whole)[::-1])}, and this trial is labelled "
        f"'{'/'.join(filter(None, labels))}'. Give it the condition and posture of one of those."
    )


def _values(fit: Estimates, problem: Problem, cells: list[Cell]) -> Array:
    values = np.zeros(len(problem.layout.parameters))
    for group, cell in zip(problem.groups, cells, strict=True):
        whole = cell.name.removesuffix(span_name("", cell.span)).rstrip("/")
        known = {
            (p.base, p.span): value
            for p, value in zip(fit.parameters, fit.values, strict=True)
            if p.whole_cell in ("", whole)
        }
        for at in problem.layout.columns[group.cell]:
            values[at] = known[problem.layout.parameters[at].base, problem.layout.parameters[at].span]
    return values


def _rig(fit: Estimates, cell: Cell, sensor: Sensor) -> Rig:
    """The flaws that the fit found, less what the other recording's own setup has corrected."""
    found = {flaw.name: flaw.estimate for flaw in (*fit.flaws, *fit.geometry)}

    def of(name: str, otherwise: Any = None) -> Any:
        by_axis = [found[own] for axis in fit.model.limb.axes if (own := f"{name}[{axis}]") in found]
        return found.get(f"{name}[{cell.condition}]", np.array(by_axis) if by_axis else found.get(name, otherwise))

    rig = Rig(subtracted_mass=sensor.handle_mass, **{flaw.name: flaw.estimate for flaw in fit.geometry})
    for key in ("delay", "rotation_deg"):
        rig = rig.shifted(key, of(key, getattr(sensor, key)) - getattr(sensor, key))
    if (stiffness := of("grip_stiffness")) is not None:
        rig = replace(rig, compliance=1 / stiffness, relaxation=of("grip_damping") / stiffness)
    return rig


def _elsewhere(problem: Problem, cells: list[Cell]) -> list[Notice]:
    limb = problem.model.limb
    apart = max(
        np.abs(limb.degrees(group.equations.position.mean(axis=1) - cell.angle)).max() * (not cell.span)
        for group, cell in zip(problem.groups, cells, strict=True)
    )
    text = f"These trials are {apart:.0f} degrees from the posture that was fitted, and K and B change with posture."
    return [Notice("several_postures", text)] * bool(apart > _OTHER_POSTURE)
