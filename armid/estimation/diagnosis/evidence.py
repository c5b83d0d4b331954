"""What the checks look at."""

import functools
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array, median
from armid.estimation.methods import Solver
from armid.estimation.methods.solution import MethodResult
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.survey.checks import Verdict
from armid.estimation.survey.outcome import Survey
from armid.estimation.survey.sign import apparent_mass, exchanged_axes, is_pushed_along_one_line
from armid.model.model import Model
from armid.model.parameters import scales
from armid.recordings.recording import Recording
from armid.results.estimates import Estimates

_REACH_DEG = 8.0
_EXPLAINED = 0.9  # of the variance


@dataclass(frozen=True, eq=False)
class Evidence:
    recording: Recording
    problem: Problem
    survey: Survey | None
    solver: Solver
    solution: MethodResult
    fit: Estimates

    @functools.cached_property
    def model(self) -> Model:
        return self.fit.model

    @functools.cached_property
    def scales(self) -> Array:
        return scales(self.fit.parameters, self.fit.values)

    @functools.cached_property
    def is_on_one_line(self) -> bool:
        return is_pushed_along_one_line(self.problem)

    @functools.cached_property
    def _mass(self) -> Array | None:
        """The apparent one, where it can tell one axis of a force sensor from another."""
        rows = self.problem.trial_sets[0].equations
        if rows.signals.force is None or rows.mean_subtracted or self._is_a_mass:
            return None
        mass = apparent_mass(self.problem)
        return None if mass is None or np.linalg.eigvalsh(mass + mass.T)[0] > 0 or self.is_on_one_line else mass

    @property
    def _is_a_mass(self) -> bool:
        """Whether a real inertia, on the rig as it is stated, leaves nothing to explain."""
        fit, survey, inertia = self.fit, self.survey, self.model.inertia
        if not (survey and inertia) or survey.outcome.chosen or survey.doubts or fit.vaf < _EXPLAINED:
            return False
        return not inertia.entries and inertia.margin(fit.cell_values(fit.cells[0])) > 0

    @functools.cached_property
    def exchanged_axes(self) -> Array | None:
        return None if self._mass is None else exchanged_axes(self._mass)

    @functools.cached_property
    def reversed_axes(self) -> Array:
        """Along which the limb accelerates against the load. A single axis counts only where a force sensor has it."""
        fit, rows = self.fit, self.problem.trial_sets[0].equations
        if self.exchanged_axes is not None:
            return np.ones(2, dtype=bool)
        if self._mass is not None:
            masses = np.diag(self._mass)
            least, most = masses.min(), masses.max()
            if least < -0.1 * most < 0 and most > -0.1 * least:
                return masses < 0
        free = {parameter.term for parameter, error in zip(fit.parameters, fit.errors, strict=True) if error}
        traces = [np.trace(matrix) for term, matrix in fit.matrices(fit.cells[0]).items() if term in free]
        noise = 3 * fit.errors.max() if fit.method == "static" else 0.0  # it has no inertia, and its K may be all noise
        if traces and traces[0] < 0 and self.is_on_one_line:  # it is then hardly known
            noise = max(noise, 3 * fit.errors[: len(rows.load) + 1].max())
        return np.full(len(rows.load), bool(traces) and traces[0] < -noise and not fit.free_swing)

    @property
    def is_reversed(self) -> bool:
        return bool(self.reversed_axes.any()) and self.recording.lasting_damage != "dead_channel"

    def is_a_reach_at_the_hand(self, trial_set: TrialSet) -> bool:
        rows = trial_set.equations
        if not (self.model.limb.is_linearised and rows.mean_subtracted):
            return False
        mean = rows.position - rows.segments.less_mean_trial(rows.position, 1)
        return bool(np.linalg.norm(self.model.limb.degrees(np.ptp(mean, axis=1))) > _REACH_DEG)

    @functools.cached_property
    def is_undetermined(self) -> bool:
        """No misfit is believed of a fit that determines next to nothing: its own error would pass for one."""
        return bool(median(self.fit.errors / self.scales) > 0.5)

    @functools.cached_property
    def failed_checks(self) -> dict[str, Verdict]:
        if not self.survey or self.is_undetermined:
            return {}
        if self.recording.lasting_damage or any(map(self.is_a_reach_at_the_hand, self.problem.trial_sets)):
            return {}
        return {verdict.check.name: verdict for verdict in self.survey.verdicts if verdict.fails}

    @property
    def named_cause(self) -> str | None:
        """The code of a warning that already says why the model fits badly."""
        if self.recording.lasting_damage:
            return self.recording.lasting_damage
        if self.is_reversed:
            return "force_sign"
        if any(map(self.is_a_reach_at_the_hand, self.problem.trial_sets)):
            return "large_movement"
        if self.survey and self.survey.outcome.failed and not self.survey.unfitted:
            return "not_converged"
        return "lack_of_fit" if self.survey and self.survey.unfitted else next(iter(self.failed_checks), None)
