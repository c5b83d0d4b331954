"""What the diagnostics look at, and the conclusions that several of them share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.errors import amount
from armid.estimation.apparent_mass import apparent_mass, exchanged_axes, is_positive_definite, is_pushed_along_one_line
from armid.estimation.methods.choice import Solver
from armid.estimation.methods.result import MethodResult
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.selection.decision import ModelSelection
from armid.estimation.selection.model_checks import Verdict
from armid.model.model import Model
from armid.model.parameters import scales
from armid.recordings.recording import Recording
from armid.results.fit_data import FitData
from armid.results.varying import at_covariate_means

_REACH_DEG = 8.0  # A mean trial that turns the joints further is a reach, along which the hand's mass changes.
_GOOD_VAF = 0.9  # A fit that accounts for this share of the variance with a real inertia has no reversed axis.
_CLEARLY_NEGATIVE = 3.0  # standard errors
_LEAST_MASS_RATIO = (
    0.1  # The apparent masses on two axes differ in sign only if neither is below this share of the other.
)
_UNDETERMINED = 0.5  # of scale. A fit whose median standard error is larger determines next to nothing.


@dataclass(frozen=True, eq=False)
class FitContext:
    """A fit before its warnings, with everything that it was made from.

    Attributes:
        recording: What was fitted.
        problem: Its equations, corrected for the rig.
        selection: What the data say of the rig and the model. A fit with textbook intervals has none.
        solver: The method, for a diagnostic that fits again.
        solution: What the method gave, which takes the rig as known.
        fit: The estimates as they are reported.
        fit_again: Makes the whole fit of another recording in the same way, to try a remedy. With None, none is tried.
    """

    recording: Recording
    problem: Problem
    selection: ModelSelection | None
    solver: Solver
    solution: MethodResult
    fit: FitData
    fit_again: "Callable[[Recording], FitContext] | None" = None

    @functools.cached_property
    def model(self) -> Model:
        return self.fit.model

    @functools.cached_property
    def scales(self) -> Array:
        return scales(self.fit.parameters, self.fit.values)

    def shift_text(self, name: str, shift: float) -> str:
        """Return a shift that model selection gives as a share of scale in the parameter's unit: "k11 by about 4.2 N m/rad"."""
        assert self.selection
        linearisation = self.selection.result.linearisation
        parameters = linearisation.problem.layout.parameters
        index = [parameter.name for parameter in parameters].index(name)
        size = shift * scales(parameters, linearisation.point.values)[index]
        return f"{name} by about {amount(size, parameters[index].unit)}"

    @functools.cached_property
    def typical_fit(self) -> FitData:
        """The fit with K and B at the covariates' means, which is where the data are."""
        return at_covariate_means(self.fit)

    @functools.cached_property
    def relative_errors(self) -> Array:
        """The standard errors of `typical_fit`, as shares of their scales."""
        fit = self.typical_fit
        return fit.errors / scales(fit.parameters, fit.values)

    @functools.cached_property
    def is_on_one_line(self) -> bool:
        return is_pushed_along_one_line(self.problem)

    @functools.cached_property
    def _impossible_mass(self) -> Array | None:
        """The apparent mass, if it is not positive definite and the data can tell one axis of the sensor from another."""
        equations = self.problem.trial_sets[0].equations
        if equations.signals.force is None or equations.mean_subtracted or self._is_explained_by_a_real_inertia:
            return None
        mass = apparent_mass(self.problem)
        if mass is None or is_positive_definite(mass) or self.is_on_one_line:
            return None
        return mass

    @property
    def _is_explained_by_a_real_inertia(self) -> bool:
        """Whether the inertia of rigid links, on the rig as it is stated, leaves nothing to explain."""
        fit, selection, inertia = self.fit, self.selection, self.model.inertia
        if not (selection and inertia) or fit.vaf < _GOOD_VAF:
            return False
        if selection.result.selected or selection.result.failed or selection.open_questions:
            return False
        return not inertia.entries and inertia.margin(fit.cell_values(fit.cells[0])) > 0

    @functools.cached_property
    def exchanged_axes(self) -> Array | None:
        """The signs that fy and fx need to serve as fx and fy, if they were exchanged."""
        return None if self._impossible_mass is None else exchanged_axes(self._impossible_mass)

    @functools.cached_property
    def reversed_axes(self) -> Array:
        """Whether the limb accelerates against the load, for each axis. One alone counts only with a force sensor."""
        axes = len(self.model.limb.axes)
        if self.exchanged_axes is not None:
            return np.ones(axes, dtype=bool)
        if self._impossible_mass is not None:
            masses = np.diag(self._impossible_mass)
            least, greatest = masses.min(), masses.max()
            if least < 0 < greatest and _LEAST_MASS_RATIO < -least / greatest < 1 / _LEAST_MASS_RATIO:
                return masses < 0
        return np.full(axes, self._has_a_negative_leading_matrix)

    @property
    def _has_a_negative_leading_matrix(self) -> bool:
        """Whether the trace of the first matrix that was fitted, which is the inertia if there is one, is negative."""
        fit = self.fit
        fitted_terms = {parameter.term for parameter, error in zip(fit.parameters, fit.errors, strict=True) if error}
        matrices = [matrix for term, matrix in fit.matrices(fit.cells[0]).items() if term in fitted_terms]
        if fit.free_swing or not matrices or np.trace(matrices[0]) >= 0:
            return False
        error = 0.0
        if fit.method == "static":  # It has no inertia, and its K may be all noise.
            error = fit.errors.max()
        elif self.is_on_one_line:  # The matrix is then hardly known.
            error = fit.errors[: len(matrices[0]) + 1].max()
        return bool(np.trace(matrices[0]) < -_CLEARLY_NEGATIVE * error)

    @property
    def is_reversed(self) -> bool:
        return bool(self.reversed_axes.any()) and self.recording.lasting_damage != "dead_channel"

    def is_a_reach_at_the_hand(self, trial_set: TrialSet) -> bool:
        """Whether a model that holds only about one posture was fitted to these trials of a large movement."""
        equations = trial_set.equations
        if not (self.model.limb.holds_at_one_posture and equations.mean_subtracted):
            return False
        mean_trial = equations.position - equations.segments.less_mean_trial(equations.position, 1)
        return bool(np.linalg.norm(self.model.limb.degrees(np.ptp(mean_trial, axis=1))) > _REACH_DEG)

    @property
    def _has_a_reach_at_the_hand(self) -> bool:
        return any(self.is_a_reach_at_the_hand(trial_set) for trial_set in self.problem.trial_sets)

    @functools.cached_property
    def is_undetermined(self) -> bool:
        """No misfit is believed of a fit that determines next to nothing: its own error would pass for one."""
        return bool(np.median(self.relative_errors) > _UNDETERMINED)

    @functools.cached_property
    def failed_checks(self) -> dict[str, Verdict]:
        """The checks of the model that fail, by name. There are none where something else would account for any misfit."""
        if not self.selection or self.is_undetermined or self.recording.lasting_damage or self._has_a_reach_at_the_hand:
            return {}
        return {verdict.check.name: verdict for verdict in self.selection.verdicts if verdict.fails}

    @property
    def is_a_stretch(self) -> bool:
        """Whether one joint was moved far by something else than the subject, as the model or its checks say."""
        verdicts = self.selection.verdicts if self.selection else ()
        return self.model.is_for_stretches or any(verdict.omitted for verdict in verdicts)

    @property
    def named_cause(self) -> str | None:
        """The code of a warning that already says why the model fits badly."""
        if self.recording.lasting_damage:
            return self.recording.lasting_damage
        if self.is_reversed:
            return "force_sign"
        if self._has_a_reach_at_the_hand:
            return "large_movement"
        if self.selection and self.selection.unfitted:
            return "lack_of_fit"
        if self.selection and self.selection.result.failed:
            return "not_converged"
        return next((verdict.warning_code for verdict in self.failed_checks.values()), None)
