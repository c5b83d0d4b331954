"""`armid.check`: whether the trials so far are good, how many more it takes, and what to do now."""

import numbers
import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from armid._version import OUTPUT_FORMAT
from armid.analyses import advice
from armid.analyses.estimating import estimate
from armid.analyses.fitted import Fit
from armid.analyses.fitting import diagnosed
from armid.display import html_table
from armid.errors import ArmidError, InseparableError, Notice, system_faults
from armid.estimation.diagnosis.evidence import Evidence
from armid.estimation.precision import MOST_TRIALS, likely_scale, steady_errors, trials_for
from armid.model.cell import where
from armid.model.parameters import scales
from armid.recordings.live_files import finished, read_so_far
from armid.recordings.lookup import SetupLike
from armid.recordings.reading import Source
from armid.recordings.recording import Recording
from armid.results.brief import plus_minus
from armid.results.intervals import half_interval
from armid.results.summary import WIDTH
from armid.tables import aligned

_FEWEST_TO_JUDGE = 4  # trials; fewer may lack a direction, or be too short to fit, through no fault
_MOST_CELLS_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False)
class Checkup:
    """What `check` returns.

    Attributes:
        verdict: "fix" if something is wrong that more trials would not mend, "good" if K is known as well as was asked
            for, and otherwise "more".
        trials: How many were judged.
        trials_needed: How many it takes in all; None if that cannot yet be told.
        precision: The widest 95% sampling half-interval of K so far, as a share of scale; None without a fit.
        target: The `precision` that was asked for.
        advice: What to do now, the most urgent first.
        warnings: Each `Notice` about the recording or its fit.
        fit: The `Fit` so far, or None.
    """

    verdict: Literal["good", "more", "fix"]
    trials: int
    trials_needed: int | None
    precision: float | None
    target: float
    advice: tuple[str, ...]
    warnings: tuple[Notice, ...]
    fit: Fit | None

    def to_dict(self) -> dict[str, Any]:
        """What `armid check --json` prints."""
        keys = ("verdict", "trials", "trials_needed", "precision", "target")
        lists = {"advice": list(self.advice), "warnings": [asdict(notice) for notice in self.warnings]}
        return {"format": OUTPUT_FORMAT} | {key: getattr(self, key) for key in keys} | lists

    def summary(self) -> str:
        """One screen of text: the verdict, K so far, and what to do now."""
        table = self._stiffness()
        rows = [[table.columns.name, *table.columns], *map(list, table.itertuples())] if table.size else []
        steps = [textwrap.fill(line, WIDTH, initial_indent="- ", subsequent_indent="  ") for line in self.advice]
        parts = [textwrap.fill(self._headline(), WIDTH), rows and aligned(rows), "\n".join(steps)]
        return "\n\n".join(part for part in parts if part)

    def _headline(self) -> str:
        so_far = f"{self.trials} trial{'s' * (self.trials != 1)}"
        if self.verdict == "fix":
            return f"FIX: something is wrong that more trials will not mend. {so_far} so far."
        if self.precision is None or self.trials_needed is None:
            return f"MORE: {so_far} so far, which cannot be judged yet."
        known = (
            f"after {so_far}, K is known to ±{self.precision:.1%} of its scale; the target is ±{100 * self.target:g}%."
        )
        if self.verdict == "good":
            return f"GOOD: {known}"
        if self.trials_needed >= MOST_TRIALS:
            return f"MORE: {known} No number of such trials would reach it."
        return (
            f"MORE: {known} That takes about {self.trials_needed} in all, or {self.trials_needed - self.trials} more."
        )

    def _stiffness(self) -> pd.DataFrame:
        """A row per cell; none while a fault makes the numbers wrong."""
        if not self.fit or self.precision is None or self.verdict == "fix":
            return pd.DataFrame()
        table, term, rows = self.fit.table(), self.fit.model.stiffness, dict[str, dict[str, str]]()
        assert term
        for own in (own for own in self.fit.parameters if own.term == term.name):
            rows.setdefault(own.cell or "so far", {})[own.base] = plus_minus(table.loc[own.name], "")
        return pd.DataFrame(rows).T.tail(_MOST_CELLS_SHOWN).rename_axis(columns=f"K, {term.unit}")

    def __repr__(self) -> str:
        return f"<Checkup: {self._headline()}>"

    def _repr_html_(self) -> str:
        return html_table(self._headline(), self._stiffness(), note=" ".join(self.advice))


@system_faults()
def check(source: Recording | Source, setup: SetupLike | None = None, *, target: float = 0.1) -> Checkup:
    """Judge the trials so far, while the subject is still there. One that is half written is left out.

    Args:
        source: A `Recording`, or whatever `read` takes. The rig may still be writing it.
        setup: As for `read`.
        target: The widest 95% sampling half-interval wanted for an entry of K, as a share of K's largest entry.

    Returns:
        A `Checkup`.
    """
    check_target(target)
    if isinstance(source, Recording) and setup is not None:
        raise ArmidError("a Recording has its setup already. Give the target by name, as in target=0.1.")
    recording = finished(source if isinstance(source, Recording) else read_so_far(source, setup))
    count = len(recording.trials)
    try:
        evidence = estimate(recording)
        fit = diagnosed(evidence)
    except ArmidError as error:
        return _without_a_fit(recording, target, error)
    if not evidence.model.stiffness:
        raise ArmidError('the check is of the precision of K. Add "stiffness" to [model] terms.')
    warnings = (*fit.warnings, *advice.likely_drift(evidence))
    faults, notes = advice.to_do(warnings, evidence)
    if step := advice.GO_ON if advice.is_too_early(evidence, warnings) else advice.obstacle(evidence):
        return Checkup(
            "fix" if faults else "more", count, None, None, target, (*(faults or [step]), *notes), warnings, fit
        )
    precision, needed = _precision(evidence, target)
    is_biased = any(notice.code == "no_instrument" for notice in warnings)
    verdict: Any = "fix" if faults else "good" if precision <= target and not is_biased else "more"
    if is_biased:  # at least one more round, which gives each push its repeat
        needed = {cell: (own, max(more, own)) for cell, (own, more) in needed.items()}
    more = advice.more_trials({cell: more for cell, (_, more) in needed.items()}) if verdict == "more" else []
    total = sum(min(own, own + more) if verdict == "good" else own + max(more, 0) for own, more in needed.values())
    return Checkup(verdict, count, total, precision, target, (*faults, *more * (not is_biased), *notes), warnings, fit)


def check_target(target: float) -> None:
    if not (isinstance(target, numbers.Real) and 1e-4 <= target <= 1):
        raise ArmidError(f"the target is {target!r}, but must be a share from 0.0001 to 1. For ±10%, give 0.1.")


def _without_a_fit(recording: Recording, target: float, error: ArmidError) -> Checkup:
    """Any error that more trials could not mend, and that no damage explains, is raised as a fit would."""
    faults, _ = advice.to_do(recording.warnings, None)
    pushed = sum(not trial.unperturbed for trial in recording.trials)
    if "input does not vary" in str(error) and pushed >= _FEWEST_TO_JUDGE:
        faults.append(f"No push shows in the load: check the sensor and its cable. {error}")
    is_early = pushed < _FEWEST_TO_JUDGE and (isinstance(error, InseparableError) or advice.wants_more_data(error))
    if not (faults or is_early or isinstance(error, InseparableError)):
        raise error
    steps = faults or [advice.GO_ON if is_early else f"{str(error)[0].upper()}{str(error)[1:]}"]
    verdict: Any = "more" if is_early and not faults else "fix"
    return Checkup(verdict, len(recording.trials), None, None, target, tuple(steps), recording.warnings, None)


def _precision(evidence: Evidence, target: float) -> tuple[float, dict[str, tuple[int, int]]]:
    """The widest half-interval of K over its scale; and by cell, its trials and how many more it needs, or fewer."""
    fit, widest, needed = evidence.fit, 0.0, {}
    size = scales(fit.parameters, fit.values)
    halves = half_interval(fit.errors, fit.dof) / size
    for cell, trials, among in _springs(evidence):
        widest = max(widest, float(halves[among].max()))
        errors = steady_errors(evidence, among)
        is_free = size[among].max() <= np.abs(fit.values[among]).max()
        scale = likely_scale(fit.values[among], errors) if is_free else size[among]
        more = trials_for(target, errors / scale, fit.dof[among], trials) - trials
        needed[where(cell)] = trials, max(more, 1) if halves[among].max() > target else min(more, 0)
    if not needed:
        raise ArmidError("the check is of the precision of K, and [model] fixed leaves none of it free.")
    return widest, needed


def _springs(evidence: Evidence) -> Iterator[tuple[str, int, Any]]:
    """Each cell, its trials, and where its free entries of K are among the parameters."""
    problem, term = evidence.problem, evidence.model.stiffness
    assert term
    for cell, columns in problem.layout.columns.items():
        if len(among := columns[problem.layout.free_of(term.name)[columns] & (evidence.fit.errors[columns] > 0)]):
            yield cell, sum(len(group.trials) for group in problem.groups if group.cell == cell), among
