"""The Cramér–Rao bound of a design: the least covariance that any unbiased estimate of its parameters can have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, listing
from armid.model.parameters import Parameter, scales
from armid.planning.information import fisher_information, time_origin
from armid.simulation.design import Design
from armid.simulation.feedforward import stiffness_gain
from armid.simulation.motion import TrueMotion, true_motion
from armid.simulation.protocols import posture_label

_UNIDENTIFIABLE_ERROR = 3.0  # times the parameter's scale; a bound this large leaves even its sign unknown
_FEWEST_DIRECTIONS = 3  # evenly spaced pushes in fewer directions all lie on one line
_SMALLEST_SCALE = 1e-9  # in the parameter's unit; below it the truth is taken to be 0
_SMALLEST_SHOWN_WEIGHT = 0.2  # in a combination of unit length, where it carries 4% of the variance
_SMALLEST_EIGENVALUE = 1e-24  # of the normalised information, so that an unseen combination has a huge but finite bound


@dataclass(frozen=True, eq=False)
class Demands:
    """What a design asks of the subject.

    Attributes:
        force: The peak force in N, or the peak torque in N m at a joint.
        excursion: The peak distance from the start of a trial, in m or rad.
        duration: The total time of all trials in s.
    """

    force: float
    force_unit: str
    excursion: float
    duration: float
    excursion_unit: str


class Combination(NamedTuple):
    """A weighted sum of parameters, each divided by its scale, and the bound on that sum's standard error."""

    bound: float
    weights: dict[str, float]


@dataclass(frozen=True, eq=False)
class Bound:
    """The least covariance of a design's parameters, with their true values and what the design asks of the subject."""

    parameters: tuple[Parameter, ...]
    truth: Array
    covariance: Array
    demands: Demands

    @property
    def errors(self) -> Array:
        """The least standard error of each parameter, in its unit."""
        return np.sqrt(np.diag(self.covariance))

    @property
    def scales(self) -> Array:
        """What each error is measured against. A parameter whose truth is 0 is measured against 1 of its unit."""
        true_scales = scales(self.parameters, self.truth)
        return np.where(true_scales > _SMALLEST_SCALE, true_scales, 1.0)

    def reindex(self, parameters: Sequence[Parameter], design: Design) -> "Bound":
        """Return the bound for the parameters that a method reports. It is NaN for any that this bound lacks."""
        padded = np.pad(self.covariance, (0, 1), constant_values=np.nan)
        nan_row = len(self.parameters)
        rows = [
            self.parameters.index(parameter) if parameter in self.parameters else nan_row for parameter in parameters
        ]
        return Bound(tuple(parameters), true_values(design, parameters), padded[np.ix_(rows, rows)], self.demands)

    def least_seen(self, count: int = 3) -> list[Combination]:
        """Return the combinations of parameters with the largest bounds, the worst first.

        They are the leading eigenvectors of the covariance of the parameters, each divided by its scale.
        """
        if np.isnan(self.covariance).all():
            return []
        relative_covariance = np.nan_to_num(self.covariance) / np.outer(self.scales, self.scales)
        variances, eigenvectors = np.linalg.eigh(relative_covariance)
        combinations = []
        for index in range(len(variances))[::-1][:count]:
            bound = float(np.sqrt(max(variances[index], 0)))
            combinations.append(Combination(bound, self._main_weights(eigenvectors[:, index])))
        return combinations

    def _main_weights(self, eigenvector: Array) -> dict[str, float]:
        """Return its large entries by parameter name, in falling size, with the sign that makes the first positive."""
        by_size = np.argsort(-np.abs(eigenvector))
        weights = eigenvector * np.sign(eigenvector[by_size[0]])
        return {
            self.parameters[index].name: float(weights[index])
            for index in by_size
            if abs(weights[index]) > _SMALLEST_SHOWN_WEIGHT
        }


def cramer_rao(design: Design, *, as_fitted: bool = False, plain: bool = False) -> Bound:
    """Return the design's bound, E (Σ Eₚᵀ Fₚ Eₚ)⁻¹ Eᵀ, where the sum is over its postures or targets p.

    Fₚ is the Fisher information of the trials at p. E maps the free parameters to all parameters, of which some may be
    tied or fixed, and Eₚ holds its rows for those that apply at p.

    Args:
        design: The experiment, and the model that will be fitted to it.
        as_fitted: Whether to use the design's own window and cutoff, and not whole trials up to 40 Hz.
        plain: Whether to leave out a reflex. Otherwise one counts if the subject has it and the model fits it.
    """
    model = design.fitted_model
    if design.protocol.is_clinical:  # No bound is worked out for these.
        return Bound((), np.zeros(0), np.zeros((0, 0)), _measure_demands(design, _simulate_one_repeat(design)))
    if plain or not fits_its_reflex(design):
        model = model.only(model.plain)
    motion = _simulate_one_repeat(design)
    cells = _cell_of_each_place(design)
    layout = model.lay_out(list(dict.fromkeys(cells)))
    truth = true_values(design, layout.parameters)

    free_count = layout.expand.shape[1]
    information = np.zeros((free_count, free_count))
    for place, cell in enumerate(cells):
        in_cell = layout.columns[cell]
        angles = motion.angle[motion.schedule.posture == place, :: motion.stride]
        at_place = fisher_information(design, model, truth[in_cell], angles, as_fitted=as_fitted)
        expand = layout.expand[in_cell]
        information += expand.T @ at_place @ expand

    covariance = layout.expand @ _invert_information(information) @ layout.expand.T
    return Bound(layout.parameters, truth, covariance, _measure_demands(design, motion))


def fits_its_reflex(design: Design) -> bool:
    """Tell whether the subject has a reflex, and the model fits one of the kind that the simulator gives it."""
    return design.subject.has_reflex and bool(design.model.reflex) and not design.fitted_model.has_stretch_reflex


def true_values(design: Design, parameters: Sequence[Parameter]) -> Array:
    """Return the simulated subject's value of each parameter, or 0 for one that it does not have.

    In a span of a profile, the stiffness is its mean over that span. That of a subject who learns is its mean over the trials.
    """
    subject = design.subject
    stiffness, damping = subject.matrices
    by_name = subject.parameters | subject.reflex_parameters | subject.patient_parameters
    if subject.learned_stiffness:
        mean_stiffness = subject.stiffness_by_trial(design.protocol.trials).mean(axis=0)
        by_name |= zip(subject.limb.terms["stiffness"].names, mean_stiffness.ravel(), strict=True)
    by_name["reflex_k"] = _closest_multiple(np.ravel(subject.reflex_stiffness), stiffness)
    by_name["reflex_b"] = _closest_multiple(np.ravel(subject.reflex_damping), damping)

    values = np.array([by_name.get(parameter.base, 0.0) for parameter in parameters])
    for index, parameter in enumerate(parameters):
        if parameter.span and subject.limb.terms[parameter.term].order == 0:
            times = time_origin(design) + np.linspace(*parameter.span)
            values[index] *= stiffness_gain(subject, times).mean()
    return values


def check_identifiable(design: Design, bound: Bound) -> None:
    """Raise an `ArmidError` that gives the reason, if no method could identify the design's parameters."""
    protocol = design.protocol
    if protocol.amplitude == 0:
        raise ArmidError("[protocol] amplitude is 0, so nothing moves and nothing can be identified. Raise it.")

    axes = len(design.subject.limb.axes)
    pushes_on_one_line = not protocol.is_continuous and protocol.directions < _FEWEST_DIRECTIONS
    fits_whole_matrices = not design.model.fixed and any(term.per_cell for term in design.fitted_model.intrinsic)
    if axes > 1 and pushes_on_one_line and fits_whole_matrices:
        raise ArmidError(
            f"[protocol] directions is {protocol.directions}, so every push lies on one line, which cannot identify a "
            f"{axes}×{axes} stiffness or damping. Use at least {_FEWEST_DIRECTIONS}."
        )

    relative_errors = bound.errors / bound.scales
    unidentifiable = [bound.parameters[index].name for index in np.flatnonzero(relative_errors > _UNIDENTIFIABLE_ERROR)]
    if unidentifiable:
        raise ArmidError(
            f"this design cannot identify {listing(unidentifiable)}: the best possible error is over "
            f"{_UNIDENTIFIABLE_ERROR:g} times the parameter's size. Raise [protocol] amplitude, add postures, or take "
            "some out with [model] terms or fixed."
        )


def _simulate_one_repeat(design: Design) -> TrueMotion:
    """Simulate each distinct trial once, without noise or drift. Its repeats would all be the same."""
    unperturbed = min(design.protocol.catch_trials, 1) or design.protocol.unperturbed
    one_repeat = design.quiet.changed({"subject.drift": 0, "protocol.repeats": 1, "protocol.unperturbed": unperturbed})
    return true_motion(one_repeat, np.random.default_rng(0))


def _cell_of_each_place(design: Design) -> list[str]:
    """Return the cell in which each posture or target is fitted. Its name is empty where all share one."""
    places = design.protocol.places
    grouping = "movement" if design.protocol.kind == "reach" else "posture"
    if len(places) > 1 and grouping in design.model.per:
        return [posture_label(place) for place in places]
    return [""] * len(places)


def _invert_information(information: Array) -> Array:
    """Invert a matrix that may be singular. It is scaled to a unit diagonal first, as the parameters' units differ."""
    norms = np.sqrt(np.diag(information)) + 1e-30  # never 0, even for a parameter that nothing excites
    scaling = np.outer(norms, norms)
    eigenvalues, eigenvectors = np.linalg.eigh(information / scaling)
    return (eigenvectors / np.maximum(eigenvalues, _SMALLEST_EIGENVALUE)) @ eigenvectors.T / scaling


def _closest_multiple(gains: Array, matrix: Array) -> float:
    """Return the s for which s × `matrix` is closest to the reflex's flattened `gains`, by least squares."""
    entries = matrix.ravel()
    squared_norm = max(np.square(entries).sum(), 1e-300)  # a matrix of zeros gives 0
    return float(gains[: entries.size] @ entries / squared_norm)


def _measure_demands(design: Design, motion: TrueMotion) -> Demands:
    squared_load = np.einsum("tsj,tsj->ts", motion.load, motion.load)  # (trials, samples)
    displacement = motion.position - motion.position[:, :1]
    return Demands(
        force=float(np.sqrt(squared_load.max())),
        force_unit="N m" if design.on_joints else "N",
        excursion=float(np.linalg.norm(displacement, axis=2).max()),
        duration=design.protocol.trials * design.protocol.duration,
        excursion_unit="m" if design.subject.limb.hand else "rad",
    )
