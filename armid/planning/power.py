"""`armid.power`: how many subjects a study needs."""

import math
import numbers
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from armid._version import OUTPUT_FORMAT
from armid.analyses.fitted import Fit
from armid.display import html_table, warning_text
from armid.errors import ArmidError, Notice, located, system_faults
from armid.planning.forecast import parse_change
from armid.planning.pilot_study import PilotStudy, Spread
from armid.planning.power_text import PILOT_LEVEL, draft_sentences, summary_text
from armid.planning.sample_size import MOST_SUBJECTS, PlannedTest
from armid.planning.validation import DesignOrFit, load_design_or_fit
from armid.planning.variability import Measurement, find_measurement, measurements_of, simulated_measurements
from armid.simulation.experiment import check_seed
from armid.tables import records

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TINY_CHANGE = 0.03  # of the mean
_LARGEST_SPREAD = 5.0  # A larger one was most likely given in per cent.
_SMALL_PILOT = 10  # degrees of freedom. With fewer, the subjects needed are uncertain by more than a factor of 1.6.
_TINY_STUDY = 6  # subjects. With fewer, not even a sign test within subjects can reach p < 0.05.
_ROUNDING = 1e-9  # of an outcome's mean


@dataclass(frozen=True, eq=False, repr=False)
class Power:
    """What `power` returns.

    Attributes:
        sentence: A draft of the justification of the sample size, for an ethics application or a paper.
        warnings: Each `Notice` of a reason to doubt the numbers.
    """

    tests: tuple[PlannedTest, ...]
    target: float
    warnings: tuple[Notice, ...]

    @property
    def sentence(self) -> str:
        return draft_sentences(self.tests, self.target)

    def table(self) -> pd.DataFrame:
        """Return a row for each effect.

        `subjects` are those in each group, and `power` is what they reach. The `mean`, the `difference` and the standard
        deviations are in the outcome's `unit`. `fewest` and `most` are the subjects at the ends of the 80% confidence
        interval of a pilot's standard deviation.
        """
        rows = []
        for test in self.tests:
            subjects = test.subjects(self.target)
            fewest, most = (test.subjects(self.target, sd) for sd in test.sd_interval(PILOT_LEVEL))
            row = {
                "outcome": test.outcome,
                "change": test.change,
                "subjects": subjects,
                "power": float(test.power(subjects)),
            }
            row |= {"fewest": fewest, "most": most, "mean": test.mean, "difference": test.difference, "sd": test.sd}
            row |= {f"sd_{part}": math.sqrt(getattr(test, part)) for part in ("people", "sampling", "rig")}
            rows.append(row | {"unit": test.unit})
        return pd.DataFrame(rows)

    def summary(self) -> str:
        """Return the subjects needed, what the variation consists of, the draft and the warnings, as text."""
        return "\n".join([summary_text(self.tests, self.target), *map(warning_text, self.warnings)])

    def to_dict(self) -> dict[str, Any]:
        """Return what `armid power --json` prints."""
        return {
            "format": OUTPUT_FORMAT,
            "within": self.tests[0].within,
            "power": self.target,
            "alpha": self.tests[0].alpha,
            "effects": list(records(self.table()).values()),
            "sentence": self.sentence,
            "warnings": [vars(notice) for notice in self.warnings],
        }

    def plot(self) -> "Figure":
        """Return a matplotlib figure of each effect's power against the number of subjects."""
        from armid.reporting.overviews import power_figure

        return power_figure(self)

    def __repr__(self) -> str:
        most = max(test.subjects(self.target) for test in self.tests)
        return f"<Power: {most} subjects{'' if self.tests[0].within else ' in each group'}>"

    def _repr_html_(self) -> str:
        return html_table(repr(self)[1:-1], self.table().set_index("outcome"), self.warnings, self.sentence)


@system_faults()
def power(
    source: DesignOrFit,
    effect: Mapping[str, float | str] | Sequence[str] | str,
    *,
    spread: float | None = None,
    within: bool = False,
    power: float = 0.8,
    alpha: float = 0.05,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = False,
) -> Power:
    """Find how many subjects a study needs, to detect a difference between two groups or between two conditions.

    A subject's estimate varies with the person, with sampling error, and with the errors of the rig that are made anew
    for each subject. The estimates of a pilot study hold all three.

    Args:
        source: The folder that `study` wrote for a pilot. Or a design or one subject's fit, as for `validate`, with `spread`.
        effect: Each change to detect by its outcome, as in {"k11": "20%", "kxx": 50} or ["k11=20%"]. An outcome is any
            parameter or hand quantity. A change is in its unit, or a percentage of its mean.
        spread: The standard deviation of the true values between subjects, as a share of the outcome's mean. With
            `within`, it is that of the subjects' true changes. It overrules a pilot's.
        within: Whether each subject is measured in both conditions.
        power: The chance of detecting the change, from 0 to 1.
        alpha: The level of the two-sided test, from 0 to 1.
        seed: Of the simulations of a design. The result depends on it, and not on `jobs`.
        jobs: Worker processes for them, or -1 for one per core. None follows joblib's active backend.
        progress: Whether to show a bar on a terminal.

    Returns:
        A `Power`.
    """
    changes = _parse_effects(effect)
    _check_options(spread, power, alpha)
    check_seed(seed)
    names = [name for name, _ in changes]
    observed: dict[str, Spread] = {}
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        with located(str(source)):
            pilot = PilotStudy.load(Path(source))
            measurements = {name: pilot.measurement(name) for name in names}
            if spread is None:
                observed = {name: pilot.spread(name, within) for name in names}
    else:
        measurements = _measure_one_subject(source, names, spread, seed, jobs, progress)

    tests = []
    doubts: list[Notice] = []
    for name, change in changes:
        tests.append(_plan_test(name, change, measurements[name], spread, observed.get(name), within, alpha))
        doubts += _warn_of_misread_shares(tests[-1], measurements[name], spread)
        if name not in observed:
            doubts += _warn_of_imprecise_subjects(name, measurements[name])
        if tests[-1].subjects(power) >= MOST_SUBJECTS:
            raise _too_many_subjects_error(tests[-1])
    return Power(tuple(tests), power, (*_warn_of_small_pilot(tests), *_warn_of_tiny_study(tests, power), *doubts))


def _too_many_subjects_error(test: PlannedTest) -> ArmidError:
    standard_error = math.sqrt(test.sampling)
    remedy = "Check its unit."
    if standard_error > abs(test.mean):
        remedy = (
            f"One subject's standard error is {standard_error:.3g} {test.unit}, which is more than the value itself. Give each "
            "subject stronger pushes or more trials, and check the design with armid validate."
        )
    return ArmidError(
        f"a change of {test.change} in {test.outcome} would take over {MOST_SUBJECTS:,} subjects. {remedy}"
    )


def _parse_effects(effect: Mapping[str, float | str] | Sequence[str] | str) -> list[tuple[str, str]]:
    if isinstance(effect, Mapping):
        changes = [(str(name), str(change)) for name, change in effect.items()]
    else:
        requests = [effect] if isinstance(effect, str) else effect
        changes = [
            (name.strip(), change.strip()) for name, _, change in (str(text).rpartition("=") for text in requests)
        ]
    if not changes or not all(name for name, _ in changes):
        raise ArmidError("give each effect as an outcome and its change, as in k11=20% or kxx=50.")
    return changes


def _check_options(spread: float | None, power: float, alpha: float) -> None:
    if not all(isinstance(value, numbers.Real) for value in (power, alpha)) or not 0 < alpha < power < 1:
        raise ArmidError(
            f"power is {power} and alpha {alpha}, but both must lie between 0 and 1, with the power above alpha."
        )
    if spread is not None and not (isinstance(spread, numbers.Real) and 0 <= spread <= _LARGEST_SPREAD):
        raise ArmidError(
            f"spread is {spread}, but must be a share of the mean from 0 to {_LARGEST_SPREAD:g}, as in 0.25."
        )


def _measure_one_subject(
    source: DesignOrFit, names: Sequence[str], spread: float | None, seed: int, jobs: int | None, progress: bool
) -> dict[str, Measurement]:
    subject = load_design_or_fit(source)
    if spread is None:
        raise ArmidError(
            "one subject or a design does not show how people differ. Give the spread between subjects as a share of the "
            "mean, as in --spread 0.25, or name the folder of a pilot study."
        )
    if isinstance(subject, Fit):
        measurements = measurements_of(subject)
        return {name: find_measurement(measurements, name) for name in names}
    return simulated_measurements(subject, names, seed, jobs, progress)


def _plan_test(
    name: str,
    change: str,
    measured: Measurement,
    spread: float | None,
    observed: Spread | None,
    within: bool,
    alpha: float,
) -> PlannedTest:
    difference = parse_change(change, measured.value)
    if not 0 < abs(difference) < math.inf:
        raise ArmidError(
            f"the change in {name} is '{change}', but must be a number other than 0, or a percentage such as 20%."
        )

    # With the change, the errors of a size are `growth` times as large. A subject's two conditions share the rig's errors.
    growth = abs(1 + difference / measured.value) if measured.errors_grow_with_value and measured.value else 1.0
    mean_square = (1 + growth**2) / 2
    sampling = measured.sampling * mean_square * (2 if within else 1)
    rig = measured.rig * ((growth - 1) ** 2 if within else mean_square)
    if observed is None:
        people = ((spread or 0.0) * measured.value) ** 2
    else:
        in_pilot = 2 * measured.sampling if within else measured.sampling + measured.rig
        people = max(observed.variance - in_pilot - (rig if within else 0), 0.0)
    variance = people + sampling + rig if observed is None else observed.variance
    if variance <= (_ROUNDING * measured.value) ** 2:
        raise ArmidError(
            f"{name} does not vary, so no test of it can be planned. It may be fixed, or shared by the conditions. "
            "Choose another outcome, or give a spread above 0."
        )
    return PlannedTest(
        outcome=name,
        unit=measured.outcome.unit,
        change=change,
        difference=difference,
        mean=measured.value,
        people=people,
        sampling=sampling,
        rig=rig,
        within=within,
        alpha=alpha,
        pilot_dof=observed.dof if observed else None,
        pilot_cells=observed.of if observed else "",
    )


def _warn_of_misread_shares(test: PlannedTest, measured: Measurement, spread: float | None) -> Iterator[Notice]:
    """Warn of a share of a mean that is no size, and of a change that was probably meant as a share."""
    is_percentage = test.change.endswith("%")
    is_size = measured.errors_grow_with_value or measured.outcome.kind == "share" or test.unit.startswith("kg")
    if not is_size and (spread or is_percentage):
        yield Notice(
            "study_design",
            f"{test.outcome} may be near 0, or depend on where the axes point, so a share of its mean says little. The change "
            f"was taken as {test.difference:.3g} {test.unit}, and the standard deviation between people as "
            f"{math.sqrt(test.people):.3g} {test.unit}. Check that you mean those, or plan from a pilot study.",
        )
    if not is_percentage and abs(test.difference) < min(1, _TINY_CHANGE * abs(test.mean)):
        yield Notice(
            "study_design",
            f"The change in {test.outcome} was taken as {test.change} {test.unit}, which is only "
            f"{abs(test.difference / test.mean):.1%} of its mean. If you meant a share, write {100 * test.difference:g}%.",
        )


def _warn_of_imprecise_subjects(name: str, measured: Measurement) -> Iterator[Notice]:
    if measured.is_rough and not measured.is_from_scatter:
        standard_error = math.sqrt(measured.sampling)
        yield Notice(
            "study_design",
            f"One subject's {name} has a standard error of {standard_error / abs(measured.value):.0%} of its value. Such rough "
            "estimates scatter more than their standard errors say, so the power may be up to 7 points lower than planned. "
            "Give each subject more trials or stronger pushes, plan from a design, or recruit a fifth more subjects.",
        )


def _warn_of_tiny_study(tests: Sequence[PlannedTest], power: float) -> Iterator[Notice]:
    subjects = max(test.subjects(power) for test in tests)
    if subjects < _TINY_STUDY:
        yield Notice(
            "study_design",
            f"With only {subjects} subjects, the test rests wholly on normally distributed values, and one unusual subject or "
            f"lost recording would spoil it. Check the change and the spread, and recruit at least {_TINY_STUDY}.",
        )


def _warn_of_small_pilot(tests: Sequence[PlannedTest]) -> tuple[Notice, ...]:
    if not any(test.pilot_dof is not None and test.pilot_dof < _SMALL_PILOT for test in tests):
        return ()
    message = (
        "So small a pilot shows the spread between subjects only roughly, and more often too small than too large. Plan for "
        "the upper end of the range of subjects, or give a spread from the literature."
    )
    return (Notice("study_design", message),)
