"""How much one subject's estimate of an outcome varies: between people, by sampling error, and by the rig's errors."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.errors import ArmidError, suggestion
from armid.estimation.pipeline import estimate
from armid.model.parameters import Parameter
from armid.parallel import in_parallel
from armid.planning.validation import without_searches
from armid.results.derived import hand_quantities
from armid.results.fit_data import FitData
from armid.results.varying import at_covariate_means
from armid.rig.registry import error_sources
from armid.rig.sensor import DELAY, FORCE_GAIN, HANDLE_MASS, ROTATION
from armid.simulation.design import Design
from armid.simulation.experiment import simulate

# Each fit's variance has some 15 degrees of freedom, so these give a standard deviation to 2%, or 4% in a noisy design.
_SUBJECTS_FOR_STATED_ERRORS = 80
_REPEATS_FOR_SCATTER = 600  # which give a standard deviation to 3%, or 4% with heavy tails
_TOLERATED_FAILURES = 0.02  # of the fits. More would lower the power by a point.
_ROUGH = 0.1  # A standard error is a linear approximation. Above this share of the value, it can be a tenth too small.


@dataclass(frozen=True)
class Measurement:
    """An outcome's value in one subject, and the variances of the errors in measuring it.

    Attributes:
        sampling: The variance from noise.
        rig: The variance from those errors of the rig that are made anew for each subject, such as the shoulder's position.
            An error that all subjects share, such as the sensor's gain, moves both groups alike.
        is_from_scatter: Whether `sampling` was checked against repeated estimates, and is not only what fits state.
    """

    outcome: Parameter
    value: float
    sampling: float
    rig: float
    is_from_scatter: bool = False

    @property
    def errors_grow_with_value(self) -> bool:
        """Whether it is a size, like an entry on a matrix's diagonal, whose errors are a share of itself."""
        entry = self.outcome.entry
        return self.outcome.kind == "positive" or (entry is not None and entry[0] == entry[1])

    @property
    def is_rough(self) -> bool:
        """Whether it is a size whose estimates may scatter more than their standard error says."""
        return self.errors_grow_with_value and self.sampling**0.5 > _ROUGH * abs(self.value) > 0


def measurements_of(fit: FitData, each_has_own_rig: bool = False) -> dict[str, Measurement]:
    """Return every parameter and hand quantity by its name. A name without a cell stands for the first cell."""
    quantities = hand_quantities(at_covariate_means(fit), parameters=True, mirrored=True)
    sampling = np.square(quantities.standard_errors().sampling)
    rig = np.zeros(len(sampling))
    if fit.systematic:
        counted = [name for name, source in error_sources().items() if source.differs_between_subjects]
        if each_has_own_rig:
            counted += [source.name for source in (DELAY, ROTATION, HANDLE_MASS, FORCE_GAIN)]
        is_counted = [source in counted for source in fit.systematic.sources]
        rig = fit.systematic.variances(np.where(is_counted, quantities.systematic_jacobian, 0.0))
    measurements: dict[str, Measurement] = {}
    for index, entry in enumerate(quantities.entries):
        measurement = Measurement(entry, float(quantities.values[index]), float(sampling[index]), float(rig[index]))
        measurements.setdefault(entry.base, measurement)
        measurements[entry.name] = measurement
    return measurements


def find_measurement(measurements: dict[str, Measurement], name: str) -> Measurement:
    if name not in measurements:
        raise ArmidError(f"there is no outcome '{name}'. {suggestion(name, measurements)}")
    return measurements[name]


def mean_errors(typical: Measurement, subjects: Sequence[Measurement]) -> Measurement:
    """Return the typical subject's outcome, with the mean of the subjects' variances."""
    sampling = np.mean([subject.sampling for subject in subjects])
    rig = np.mean([subject.rig for subject in subjects])
    return Measurement(typical.outcome, typical.value, float(sampling), float(rig))


def simulated_measurements(
    design: Design, names: Sequence[str], seed: int, jobs: int | None, progress: bool
) -> dict[str, Measurement]:
    """Return these outcomes as a noise-free fit gives them, with the errors of fits to simulated subjects.

    The variances are those that the fits state, which a few runs give much better than the scatter of their estimates.
    Only for a rough estimate is that scatter measured too.
    """
    noise_free = measurements_of(estimate(simulate(without_searches(design.quiet))).fit)
    typical = {name: find_measurement(noise_free, name) for name in names}
    random = np.random.default_rng(seed)
    measure = functools.partial(_measure_subjects, random=random, jobs=jobs, progress=progress)

    if design == design.quiet:
        design = without_searches(design)
    subjects = measure(design, _SUBJECTS_FOR_STATED_ERRORS, is_measured_anew=True)
    measurements = {name: mean_errors(typical[name], _of_outcome(subjects, name)) for name in names}

    rough_names = [name for name in names if measurements[name].is_rough]
    if rough_names:
        on_one_rig = design.changed({"measurement.draw_rig": False})
        repeats = measure(on_one_rig, _REPEATS_FOR_SCATTER, is_measured_anew=False)
        measurements |= {name: _with_scatter(measurements[name], _of_outcome(repeats, name)) for name in rough_names}
    return measurements


def _measure_subjects(
    design: Design, count: int, is_measured_anew: bool, random: np.random.Generator, jobs: int | None, progress: bool
) -> list[dict[str, Measurement]]:
    """Simulate and fit so many subjects, leaving out any whose fit fails, as a study does."""
    seeds = random.integers(2**32, size=count).tolist()
    tasks = [(_with_drawn_geometry(design, random) if is_measured_anew else design, seed) for seed in seeds]
    results = list(in_parallel(_measure_subject, tasks, count, jobs, "subjects" if progress else None))
    failures = [result for result in results if isinstance(result, ArmidError)]
    if len(failures) > _TOLERATED_FAILURES * count:
        raise ArmidError(f"{len(failures)} of {count} simulated subjects could not be fitted: {failures[0]}")
    return [result for result in results if not isinstance(result, ArmidError)]


def _measure_subject(task: tuple[Design, int]) -> dict[str, Measurement] | ArmidError:
    design, seed = task
    try:
        fit = estimate(simulate(design, seed)).fit
        return measurements_of(fit, each_has_own_rig=design.measurement.draw_rig)
    except ArmidError as error:
        return error


def _of_outcome(subjects: Sequence[dict[str, Measurement]], name: str) -> list[Measurement]:
    return [subject[name] for subject in subjects if name in subject]


def _with_scatter(stated: Measurement, repeats: Sequence[Measurement]) -> Measurement:
    """Take the variance of repeated estimates as the sampling variance, where it exceeds the stated one."""
    scatter = float(np.var([repeat.value for repeat in repeats], ddof=1))
    return replace(stated, sampling=max(stated.sampling, scatter), is_from_scatter=True)


def _with_drawn_geometry(design: Design, random: np.random.Generator) -> Design:
    """Mismeasure the shoulder and the lengths as [uncertainty] says, unless the design draws its whole rig anyway."""
    if design.measurement.draw_rig or design.protocol.joints != 2:
        return design
    shoulder = design.measurement.shoulder_error + random.normal(0, design.uncertainty.shoulder, 2)
    lengths = np.clip(design.measurement.length_error + random.normal(0, design.uncertainty.lengths, 2), -0.1, 0.1)
    return design.changed(
        {"measurement.shoulder_error": shoulder.tolist(), "measurement.length_error": lengths.tolist()}
    )
