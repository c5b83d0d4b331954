"""`Fit.predict`: score a fit on another recording."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from armid.arrays import Array, rms
from armid.display import html_table
from armid.errors import ArmidError, Notice, listing
from armid.estimation.movement import aligned_problem
from armid.estimation.preparation.covariates import at_every_sample
from armid.estimation.preparation.inputs import with_zero_load
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.preparation.trial_numbers import at_trial_numbers
from armid.estimation.preparation.trial_signals import gather_signals
from armid.estimation.solving.held_out import predicted_traces
from armid.model.cell import Cell
from armid.model.parameters import without_span
from armid.recordings.recording import Recording, check_is_recording
from armid.recordings.spelling import find_label
from armid.results.fit_data import FitData
from armid.results.traces import Trace, variance_accounted_for
from armid.rig.registry import EFFECTS, Rig
from armid.setup import Sensor
from armid.signals.trial import Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# K and B change with posture, so trials that are further than this from the fitted posture are warned of.
_MAX_POSTURE_CHANGE_DEG = 10.0
# The labels that can make up a cell's name, in their order there.
_CELL_NAME_LABELS = ("condition", "posture", "movement")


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
        """Return a row per trial: trial, cell, perturbation, vaf, and rms_error in N m, or N for a fit at the hand."""
        rows = []
        for trace in self.traces:
            rms_error = rms(trace.measured - trace.predicted)
            rows.append((trace.trial, trace.cell, trace.perturbation, variance_accounted_for([trace]), rms_error))
        return pd.DataFrame(rows, columns=["trial", "cell", "perturbation", "vaf", "rms_error"])

    def plot(self) -> "Figure":
        """Return a matplotlib figure of the measured and the predicted load."""
        from armid.reporting.overviews import prediction_figure

        return prediction_figure(self)

    def __repr__(self) -> str:
        return f"<Prediction: {self.vaf:.1%} of the variance of {len(self.traces)} trials accounted for>"

    def _repr_html_(self) -> str:
        return html_table(repr(self)[1:-1], self.table().set_index("trial"), self.warnings)


def predict(fit: FitData, recording: Recording) -> Prediction:
    """Predict the recording's load from its motion, with the fit's parameters and the rig's flaws that it found."""
    check_is_recording(recording, "predict")
    limb = fit.setup.model.limb(recording.trials)
    if limb is not fit.model.limb:
        raise ArmidError(
            f"the fit is of {fit.limb}, and the recording of {limb.name}. Give a recording of the same limb."
        )
    problem = _prepare_like(fit, recording)
    cells = [_matching_cell(fit, trial_set.trials[0]) for trial_set in problem.trial_sets]
    values = _arrange_values(fit, problem, cells)
    rigs = [_fitted_rig(fit, cell, recording.setup.sensor) for cell in cells]
    problem = problem.with_rigs(rigs).linearised_at(values)

    traces = predicted_traces(problem, values)
    labels = tuple(limb.load_label(axis) for axis in range(len(limb.axes)))
    notices = (*recording.warnings, *problem.notices, *_check_posture(fit, problem, cells), *_unknown_effects(fit))
    return Prediction(traces, labels, notices)


def _prepare_like(fit: FitData, recording: Recording) -> Problem:
    """Prepare the recording with the fit's model and options, in trial sets that each match at most one of its cells."""
    settings = replace(
        fit.setup.model, fixed=fit.setup.model.fixed_in_every_cell, per=("condition", "posture", "movement")
    )
    model = replace(fit.model, settings=settings)
    recording = replace(recording, setup=replace(recording.setup, model=settings, fit=fit.options))
    if fit.free_swing:
        recording, _ = with_zero_load(recording)
    trial_sets = at_every_sample(gather_signals(recording, model.limb), model)
    if model.variation.trials:
        cells = [_matching_cell(fit, signals.trials[0]).name for signals in trial_sets]
        trial_sets = at_trial_numbers(trial_sets, cells, model)
    return aligned_problem(trial_sets, model, fit.options)


def _matching_cell(fit: FitData, trial: Trial) -> Cell:
    """Return the fit's only cell, or the one with this trial's labels. Of a profile, return its first span."""
    cells: dict[str, Cell] = {}
    for cell in fit.cells:
        cells.setdefault(without_span(cell.name, cell.span), cell)
    if len(cells) == 1:
        return fit.cells[0]

    labels = [trial.labels.get(key, "") for key in _CELL_NAME_LABELS]
    # A cell's name has only those labels that the fit told apart, so every subset of them is tried.
    subsets: list[list[str]] = [[]]
    for label in labels:
        subsets += [[*subset, label] for subset in subsets]
    for subset in subsets[1:]:
        index = find_label("/".join(subset), list(cells))
        if index is not None:
            return list(cells.values())[index]
    raise ArmidError(
        f"{trial.place}: the fit has its own K and B for {listing(cells)}, and this trial is labelled "
        f"'{'/'.join(filter(None, labels))}'. Give it the condition and posture of one of those."
    )


def _arrange_values(fit: FitData, problem: Problem, cells: list[Cell]) -> Array:
    """Return the fit's estimates in the order of the problem's parameters. `cells` has the fit's cell for each trial set."""
    values = np.zeros(len(problem.layout.parameters))
    for trial_set, cell in zip(problem.trial_sets, cells, strict=True):
        cell_name = without_span(cell.name, cell.span)
        estimates = {}
        for parameter, value in zip(fit.parameters, fit.values, strict=True):
            if parameter.whole_cell in ("", cell_name):
                estimates[parameter.base, parameter.span] = value
        for column in problem.layout.columns[trial_set.cell]:
            parameter = problem.layout.parameters[column]
            values[column] = estimates[parameter.base, parameter.span]
    return values


def _fitted_rig(fit: FitData, cell: Cell, sensor: Sensor) -> Rig:
    """Return the effects that the fit found in a cell, less what the other recording's `sensor` settings have corrected."""
    by_part: dict[str, dict[str, float]] = {}
    for row in (*fit.flaws, *fit.geometry, *fit.muscle_rows):
        by_part.setdefault(row.base, {})[row.part] = row.estimate - getattr(sensor, row.base, 0.0)

    cell_name = without_span(cell.name, cell.span)
    rows_for_all = {name: estimates[""] for name, estimates in by_part.items() if "" in estimates}
    rows: dict[str, Any] = {}
    for name, estimates in by_part.items():
        if cell_name and cell_name in estimates:
            rows[name] = estimates[cell_name]
        elif cell.condition in estimates:
            rows[name] = estimates[cell.condition]
        elif set(estimates) == set(fit.model.limb.axes):
            rows[name] = np.array([estimates[axis] for axis in fit.model.limb.axes])
        elif "" in estimates:
            rows[name] = estimates[""]

    rig = Rig(subtracted_mass=sensor.handle_mass)
    for effect in EFFECTS:
        rig = rig.with_values(effect.values_from_report(rows, rows_for_all))
    return rig


def _unknown_effects(fit: FitData) -> list[Notice]:
    """Warn of the rows of a fit that was saved by a program which had added an effect of its own."""
    unknown = [row.name for row in fit.flaws if row.effect is None]
    if not unknown:
        return []
    text = (
        f"The fit was corrected for {listing(unknown)}, which armid does not know, so the prediction is not. Predict from "
        "the program that made the fit."
    )
    return [Notice("lack_of_fit", text)]


def _check_posture(fit: FitData, problem: Problem, cells: list[Cell]) -> list[Notice]:
    """Warn if any trial set is far from the posture of its cell. A profile has no single posture to compare."""
    distance_deg = 0.0
    for trial_set, cell in zip(problem.trial_sets, cells, strict=True):
        if not cell.span:
            postures = np.array([trial_set.equations.posture, _fitted_posture(fit, cell, trial_set)])
            offset = np.diff(postures - problem.model.limb.turns_apart(postures), axis=0)
            distance_deg = max(distance_deg, np.abs(problem.model.limb.degrees(offset)).max())
    if distance_deg <= _MAX_POSTURE_CHANGE_DEG:
        return []
    text = f"These trials are {distance_deg:.0f} degrees from the posture that was fitted, and K and B change with posture."
    return [Notice("several_postures", text)]


def _fitted_posture(fit: FitData, cell: Cell, trial_set: TrialSet) -> Array:
    """Return the cell's posture or, of a movement, its mean over the times that are predicted."""
    path = next((path for path in fit.paths or () if path.cell == cell.name), None)
    if path is None or not fit.mean_subtracted:
        return np.array(cell.angle)
    return path.interpolate(path.position, trial_set.equations.time).mean(axis=1)
