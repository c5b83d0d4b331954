"""`armid.study`: from a manifest to tidy tables and group statistics."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import pandas as pd

from armid.analyses.fitted import Fit
from armid.display import html_table
from armid.errors import ArmidError, Notice, listing, system_faults
from armid.files import PathLike, digest, read_bytes
from armid.model.limb import Limb
from armid.parallel import in_parallel
from armid.recordings.lookup import SetupLike, as_setup
from armid.results.derived import ELLIPSE
from armid.results.intervals import check_level
from armid.studies import design_checks, tidy, wording
from armid.studies.cells import Factors, by_quantity
from armid.studies.columns import ColumnRoles, as_names, assign_columns
from armid.studies.comparisons import Comparison
from armid.studies.contrasts import group_contrasts
from armid.studies.correlations import correlate_with_scores
from armid.studies.manifest import Entry, read_manifest
from armid.studies.overview import SubjectReview, review_subject, summarise_subjects
from armid.studies.reliability import assess_reliability
from armid.studies.subjects import FailedFile, StudyOptions, SubjectFits, SubjectTask, SubjectWarning, fit_subject
from armid.studies.torque_slopes import regress_on_torque

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHOWN = 12  # outcomes, failures or subjects in a notebook, so that the display fits a screen


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What `study` returns: its tables as DataFrames in SI, and each subject's fits.

    Attributes:
        parameters: Each subject's estimates and intervals, a row for each cell and quantity.
        means: Their means over the subjects of each group.
        contrasts: The differences between cells and between groups, with p before and after Holm's correction.
        torque_slopes: Joint stiffness against background torque.
        reliability: With `retest`, the ICC (Shrout and Fleiss, 1979), the standard error of measurement and the minimal
            detectable change. Its `condition` names the whole cell, as in "rest/left/patient".
        retest_pairs: The values that those rest on.
        relations: With `scores`, each outcome's slope on each score.
        subjects: A row for each, which says whose data to look at.
        failures: The files that could not be used, and why.
        warnings: Those of each fit, and of the study's design.
        fits: Each `Fit`, by subject and by whatever else is fitted separately, such as the arm.
    """

    parameters: pd.DataFrame
    means: pd.DataFrame
    contrasts: pd.DataFrame
    torque_slopes: pd.DataFrame
    reliability: pd.DataFrame
    retest_pairs: pd.DataFrame
    relations: pd.DataFrame
    subjects: pd.DataFrame
    failures: pd.DataFrame
    warnings: pd.DataFrame
    fits: dict[str, Fit]
    comparisons: tuple[Comparison, ...]  # what each row of `contrasts` is a test of
    reviews: dict[str, SubjectReview]  # by subject
    order: dict[str, list[str]]  # the levels of each factor, the reference first
    factors: tuple[str, ...]  # the columns that tell a subject's cells apart
    between: tuple[str, ...]  # those that tell subjects apart
    adjusted: tuple[str, ...]  # the covariates
    scores: tuple[str, ...]
    emg: tuple[str, ...]  # the columns whose responses were measured
    carried: tuple[str, ...]  # the manifest's columns that are in no analysis
    retest: str | None
    outcomes: tuple[str, ...]
    why_empty: dict[str, str]  # a sentence for each table that has no rows, by its name
    statistics_text: str
    level: float
    share_inertia: bool
    inputs: dict[str, str]

    @property
    def limb(self) -> Limb:
        """The limb of the first fit, with which all the others can be pooled."""
        first_fit = next(iter(self.fits.values()))
        return first_fit.model.limb

    @property
    def significant(self) -> pd.DataFrame:
        """The contrasts that are significant after correction."""
        return self.contrasts[self.contrasts["p_adjusted"] < 1 - self.level]

    def plot(self) -> "Figure":
        """Return a matplotlib figure of the leading outcomes: each subject's line across the cells, and the groups' means."""
        from armid.reporting.overviews import study_figure

        return study_figure(self)

    def __repr__(self) -> str:
        return f"<{self._title()}>"

    def _repr_html_(self) -> str:
        note = (
            f"Means over subjects. {len(self.significant)} of {len(self.contrasts)} contrasts are significant (Holm)."
        )
        return html_table(self._title(), self._means_by_cell(), self._cautions(), note)

    def _title(self) -> str:
        return f"Study: {self.parameters['subject'].nunique()} subjects fitted, {len(self.failures)} files failed"

    def _means_by_cell(self) -> pd.DataFrame:
        """Return the means with a column for each cell. Of many outcomes, only fitted parameters and the ellipse show."""
        shown = set(self.outcomes)
        if len(shown) > _MOST_SHOWN:
            leading = set(ELLIPSE)
            for fit in self.fits.values():
                leading.update(parameter.base for parameter in fit.parameters)
            shown &= leading
        means = self.means[self.means["parameter"].isin(shown)]

        varying_factors = [name for name in (*self.between, *self.factors) if self.means[name].nunique() > 1]
        if varying_factors:
            return means.pivot_table("mean", index=["parameter", "unit"], columns=varying_factors, sort=False)
        return means.pivot_table("mean", index=["parameter"], columns=["unit"], sort=False)

    def _cautions(self) -> list[str]:
        """Return the failed files, the warnings about the design, and the subjects to look at."""
        failures = [f"{row.file}: {row.reason}" for row in self.failures.itertuples()]
        design_warnings = self.warnings.loc[self.warnings["subject"] == "", "message"]
        doubtful = [review for review in self.reviews.values() if review.concerns]
        flagged = [f"Look at subject {review.subject}: {'; '.join(review.concerns)}" for review in doubtful]
        return [*failures[:_MOST_SHOWN], *design_warnings, *flagged[:_MOST_SHOWN]]


@system_faults()
def study(
    manifest: PathLike | pd.DataFrame,
    setup: SetupLike | None = None,
    *,
    method: str = "auto",
    level: float = 0.95,
    share_inertia: bool = True,
    factors: Sequence[str] = (),
    adjust: Sequence[str] = (),
    scores: Sequence[str] = (),
    retest: str | None = None,
    outcomes: Sequence[str] = (),
    emg: Sequence[str] = (),
    jobs: int | None = None,
    progress: bool = False,
) -> Study:
    """Fit every arm of a manifest, and compare its conditions, postures, sides, sessions and groups.

    Args:
        manifest: A CSV file, workbook or DataFrame with a row for each recording: file, subject, and any labels.
        setup: For the rows that name none, as for `read`.
        method: As for `fit`.
        level: The confidence level of the intervals and tests, from 0 to 1.
        share_inertia: Whether an arm's conditions share one inertia.
        factors: Further columns of the manifest to compare across.
        adjust: Numeric columns, such as age, to adjust the differences between groups for.
        scores: Numeric columns, such as a clinical score, to relate the outcomes to.
        retest: The column whose levels are repeats of one measurement, such as session.
        outcomes: The quantities to test, and to correct over. By default all.
        emg: Columns of raw EMG. Their `responses`, and the hand's, are then outcomes too.
        jobs: Worker processes, or -1 for one per core. None follows joblib's active backend.
        progress: Whether to show a bar on a terminal.

    Returns:
        A `Study`. A file that cannot be used is listed in its `failures`.
    """
    # Read the manifest, and decide what its columns are for.
    notices: list[Notice] = []
    entries = read_manifest(manifest, notices)
    roles = assign_columns(entries, factors, adjust, scores, retest)
    if setup is not None:
        as_setup(setup)  # a faulty setup is one error here, and not a failure of every file
    if roles.retest == "condition":
        share_inertia = False  # repeats must be independent

    # Fit each subject. If a column was wrongly taken for a factor, fit again with its files together.
    options = StudyOptions(
        setup, method, check_level(level), share_inertia, apart=roles.within, emg=tuple(as_names(emg))
    )
    tasks = _split_by_subject(entries, options)
    subjects = _fit_subjects(tasks, jobs, progress)
    pooled = [name for name in roles.inferred if _must_be_pooled(name, subjects)]
    if pooled:
        roles = assign_columns(entries, factors, adjust, scores, retest, pooled)
        tasks = _split_by_subject(entries, replace(options, apart=roles.within))
        subjects = _fit_subjects(tasks, jobs, progress)
    fits = _collect_fits(subjects)
    _check_responses(subjects)

    # Put all estimates in one table, and read the design off it.
    parameters = pd.concat(chain.from_iterable(subject.tables for subject in subjects), ignore_index=True)
    roles = tidy.rename_clashing_columns(roles, parameters)
    parameters = tidy.add_manifest_columns(parameters, roles.values)
    manifest_labels = _labels_in_manifest(entries, roles)
    design = tidy.find_factors(parameters, roles, manifest_labels)
    carried = [name for name in roles.values if name not in (*design.order, *roles.adjusted, *roles.scores)]

    # Test the outcomes, and check the design.
    chosen_outcomes = tidy.choose_outcomes(parameters, as_names(outcomes))
    tables = _compute_statistics(parameters, chosen_outcomes, design, roles, fits, level)
    comparisons = tuple(tables["contrasts"].pop("comparison"))
    remarks = [
        *roles.remarks,
        *design_checks.check_labels(parameters, design, manifest_labels),
        *design_checks.check_lone_levels(parameters, design),
        *design_checks.check_arms_as_conditions(parameters),
        *design_checks.check_fitted_alike(subjects),
        *design_checks.check_shared_recordings(subjects),
        *design_checks.check_uncompared_factors(tables["contrasts"], design),
        *design_checks.check_covariates(parameters, design, carried),
    ]
    notices += [Notice("study_design", remark) for remark in remarks]
    tables |= _tabulate_quality(subjects, entries, notices)

    named_outcomes = chosen_outcomes if outcomes else ()
    return Study(
        parameters=parameters,
        **tables,
        fits=fits,
        comparisons=comparisons,
        reviews={review.subject: review for review in map(review_subject, subjects, tasks)},
        order={factor: list(levels) for factor, levels in design.order.items()},
        factors=design.within,
        between=design.between,
        adjusted=design.adjusted,
        scores=roles.scores,
        emg=options.emg,
        carried=tuple(carried),
        retest=roles.retest,
        outcomes=tuple(chosen_outcomes),
        why_empty=wording.explain_empty_tables(tables, design, roles.scores, roles.retest),
        statistics_text=wording.describe_statistics(tables, comparisons, design, named_outcomes, roles.retest, level),
        level=level,
        share_inertia=share_inertia,
        inputs=_list_inputs(manifest, entries, fits),
    )


def _split_by_subject(entries: Sequence[Entry], options: StudyOptions) -> list[SubjectTask]:
    entries_by_subject: dict[str, list[Entry]] = {}
    for entry in entries:
        entries_by_subject.setdefault(entry.subject, []).append(entry)
    return [SubjectTask(subject_entries, options) for subject_entries in entries_by_subject.values()]


def _fit_subjects(tasks: Sequence[SubjectTask], jobs: int | None, progress: bool) -> list[SubjectFits]:
    return list(in_parallel(fit_subject, tasks, len(tasks), jobs, "subjects" if progress else None))


def _must_be_pooled(column: str, subjects: Sequence[SubjectFits]) -> bool:
    """Tell whether a level of the column could be fitted for nobody, as a file of unperturbed trials cannot be alone.

    Such a column names the parts of one measurement. Sessions are never pooled.
    """
    if column.casefold() == "session":
        return False
    tried_levels = set()
    fitted_levels = set()
    for subject in subjects:
        for attempt in subject.attempts:
            tried_levels.add(attempt.entry.texts[column])
            if attempt.succeeded:
                fitted_levels.add(attempt.entry.texts[column])
    return fitted_levels != tried_levels


def _collect_fits(subjects: Sequence[SubjectFits]) -> dict[str, Fit]:
    """Return all fits by name, or raise an `ArmidError` if there are none or their limbs cannot be pooled."""
    fits: dict[str, Fit] = {}
    for subject in subjects:
        fits |= subject.fits
    if not fits:
        reasons = dict.fromkeys(failure.reason for failure in _collect_failures(subjects))
        raise ArmidError(f"no file of the manifest could be fitted. {listing(reasons, 3)}")

    example_by_limb = {}
    for name, fit in fits.items():
        limb = fit.model.limb.hand or fit.model.limb  # fits of the joints and of the hand share the hand's quantities
        example_by_limb[limb.name] = f"{name} is {fit.limb}"
    if len(example_by_limb) > 1:
        raise ArmidError(
            f"the subjects were fitted as different limbs ({listing(example_by_limb.values())}), whose parameters cannot "
            "be pooled. Check their columns and [model], or give each limb its own manifest."
        )
    return fits


def _check_responses(subjects: Sequence[SubjectFits]) -> None:
    """Refuse EMG that could be measured in nobody, as when its column is misspelt."""
    reasons = [reason for subject in subjects for reason in subject.unmeasured]
    if len(reasons) == sum(len(subject.fits) for subject in subjects):
        raise ArmidError(f"the responses could be measured in no subject. {reasons[0]}")


def _collect_failures(subjects: Sequence[SubjectFits]) -> list[FailedFile]:
    return list(chain.from_iterable(subject.failures for subject in subjects))


def _labels_in_manifest(entries: Sequence[Entry], roles: ColumnRoles) -> dict[str, list[str]]:
    """Return each factor's label in every row of the manifest, whether or not that row could be fitted."""
    labels = {}
    for factor in ("condition", "posture", "group"):
        labels[factor] = [entry.texts.get(factor, "") for entry in entries]
    for factor in (*roles.within, *roles.between):
        labels[factor] = list(roles.values[factor])
    return labels


def _compute_statistics(
    parameters: pd.DataFrame,
    outcomes: Sequence[str],
    design: Factors,
    roles: ColumnRoles,
    fits: Mapping[str, Fit],
    level: float,
) -> dict[str, pd.DataFrame]:
    """Return the tables of statistics, by their names in `Study`. All but the means are of the outcomes only."""
    outcome_rows = pd.concat([parameters[parameters["parameter"] == name] for name in outcomes])
    grids = list(by_quantity(outcome_rows, design, roles.scores))
    limbs = [fit.model.limb for fit in fits.values()]
    reliability, retest_pairs = assess_reliability(grids, roles.retest, level)
    return {
        "means": tidy.group_means(parameters, (*design.within, *design.between)),
        "contrasts": group_contrasts(grids, design, level),
        "torque_slopes": regress_on_torque(outcome_rows, limbs, roles.within, level),
        "relations": correlate_with_scores(grids, level),
        "reliability": reliability,
        "retest_pairs": retest_pairs,
    }


def _tabulate_quality(
    subjects: Sequence[SubjectFits], entries: Sequence[Entry], notices: Sequence[Notice]
) -> dict[str, pd.DataFrame]:
    """Return the tables that say how far to trust the data, by their names in `Study`."""
    warnings = list(chain.from_iterable(subject.warnings for subject in subjects))
    warnings += [SubjectWarning("", notice.code, notice.message) for notice in notices]
    return {
        "subjects": summarise_subjects(subjects, {entry.subject: entry.group for entry in entries}),
        "failures": pd.DataFrame(_collect_failures(subjects), columns=list(FailedFile._fields)),
        "warnings": pd.DataFrame(warnings, columns=list(SubjectWarning._fields)),
    }


def _list_inputs(
    manifest: PathLike | pd.DataFrame, entries: Sequence[Entry], fits: Mapping[str, Fit]
) -> dict[str, str]:
    """Return the digest of each file that was used, by its path.

    A file that failed is listed too, with an empty digest, so that no output replaces it.
    """
    inputs = {}
    if not isinstance(manifest, pd.DataFrame):
        inputs[str(manifest)] = digest(read_bytes(manifest))
    for entry in entries:
        if os.path.isfile(entry.path):
            inputs[str(entry.path)] = ""
    for fit in fits.values():
        inputs |= fit.inputs
    return inputs
