"""`armid.study`: from a manifest to tidy tables and group statistics."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from armid.analyses.fitted import Fit
from armid.display import html_table
from armid.errors import ArmidError, Notice, listing, system_faults
from armid.files import PathLike, digest, read_bytes
from armid.model.limb import Limb
from armid.parallel import in_parallel
from armid.recordings.lookup import SetupLike, as_setup
from armid.results.brief import ELLIPSE
from armid.results.intervals import check_level
from armid.studies import doubts, tidy, wording
from armid.studies.cells import by_quantity
from armid.studies.columns import assign_columns, names_of
from armid.studies.contrasts import group_contrasts
from armid.studies.manifest import Entry, read_manifest
from armid.studies.overview import overview
from armid.studies.relations import relations
from armid.studies.reliability import reliability
from armid.studies.statistics import group_means, torque_slopes
from armid.studies.subjects import Outcome, Plan, fit_subject

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHOWN = 12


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
        fits: Each `Fit`, by subject and by whatever else is fitted apart, such as the arm.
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
    order: dict[str, list[str]]  # the levels of each factor, the reference first
    factors: tuple[str, ...]  # the columns that tell a subject's cells apart
    between: tuple[str, ...]  # those that tell subjects apart
    adjusted: tuple[str, ...]  # the covariates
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
        return next(iter(self.fits.values())).model.limb

    @property
    def significant(self) -> pd.DataFrame:
        """The contrasts that hold after correction."""
        return self.contrasts[self.contrasts["p_adjusted"] < 1 - self.level]

    def plot(self) -> "Figure":
        """A matplotlib figure of the leading outcomes: a line for each subject across the cells, and the groups' means."""
        from armid.reporting.overviews import study_figure

        return study_figure(self)

    def _repr_html_(self) -> str:
        cells = [key for key in (*self.between, *self.factors) if self.means[key].nunique() > 1] or ["unit"]
        own = {entry.base for fit in self.fits.values() for entry in fit.parameters} | set(ELLIPSE)
        shown = self.outcomes if len(self.outcomes) <= _MOST_SHOWN else own.intersection(self.outcomes)
        leading = self.means[self.means["parameter"].isin(shown)]
        table = leading.pivot_table("mean", ["parameter", *["unit"] * (cells != ["unit"])], cells, sort=False)
        doubts = [f"{row.file}: {row.reason}" for row in self.failures.itertuples()][:_MOST_SHOWN]
        doubts += list(self.warnings.loc[self.warnings["subject"] == "", "message"])
        doubts += [
            f"Look at subject {row.subject}: {row.look_at}" for row in self.subjects.itertuples() if row.look_at
        ][:_MOST_SHOWN]
        note = f"Means over subjects. {len(self.significant)} of {len(self.contrasts)} contrasts hold after correction."
        return html_table(repr(self)[1:-1], table, doubts, note)

    def __repr__(self) -> str:
        return f"<Study: {self.parameters['subject'].nunique()} subjects fitted, {len(self.failures)} files failed>"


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
    jobs: int | None = None,
    progress: bool = False,
) -> Study:
    """Fit every arm of a manifest, and compare its conditions, postures, sides, sessions and groups.

    Args:
        manifest: A CSV file, workbook or DataFrame with a row for each recording: file, subject, and any labels.
        setup: For the rows that name none, as for `read`.
        method: As for `fit`.
        level: Of the intervals and tests, from 0 to 1.
        share_inertia: Whether an arm's conditions share one inertia.
        factors: Further columns of the manifest to compare across.
        adjust: Numeric columns, such as age, to adjust the differences between groups for.
        scores: Numeric columns, such as a clinical score, to relate the outcomes to.
        retest: The column whose levels are repeats of one measurement, such as session.
        outcomes: The quantities to test, and to correct over. By default all.
        jobs: Worker processes, or -1 for one per core. None follows joblib's active backend.
        progress: Whether to show a bar on a terminal.

    Returns:
        A `Study`. A file that cannot be used is listed in its `failures`.
    """
    notices: list[Notice] = []
    entries = read_manifest(manifest, notices)
    columns = assign_columns(entries, factors, adjust, scores, retest)
    if setup is not None:
        as_setup(setup)
    share_inertia = share_inertia and columns.retest != "condition"  # repeats must be independent
    plan = Plan(setup, method, check_level(level), share_inertia, columns.within)
    fitted = _fitted(entries, plan, jobs, progress)
    if pooled := [name for name in columns.unasked if _names_parts(name, fitted)]:
        columns = assign_columns(entries, factors, adjust, scores, retest, pooled)
        fitted = _fitted(entries, replace(plan, apart=columns.within), jobs, progress)
    fits = _fits_of_one_limb(fitted)
    table = pd.concat([rows for own in fitted for rows in own.tables], ignore_index=True)
    columns = tidy.clear_of(columns, table)
    table = tidy.with_columns(table, columns.values)
    listed = {key: [entry.texts.get(key, "") for entry in entries] for key in ("condition", "posture", "group")}
    listed |= {key: list(columns.values[key]) for key in (*columns.within, *columns.between)}
    design = tidy.factors_of(table, columns, listed)
    chosen = tidy.outcomes_of(table, names_of(outcomes))
    tested = pd.concat([table[table["parameter"] == name] for name in chosen])
    quantities = list(by_quantity(tested, design, columns.scores))
    carried = [name for name in columns.values if name not in (*design.order, *columns.adjusted, *columns.scores)]
    contrasts = group_contrasts(quantities, design, level)
    remarks = [
        *columns.remarks,
        *doubts.of_labels(table, design, listed),
        *doubts.of_arms(table),
        *doubts.of_fits(fitted),
        *doubts.of_contrasts(contrasts, design),
        *doubts.of_covariates(table, design, carried),
    ]
    notices += [Notice("study_design", remark) for remark in remarks]
    tables = {
        "parameters": table,
        "means": group_means(table, (*design.within, *design.between)),
        "contrasts": contrasts,
        "torque_slopes": torque_slopes(tested, level, columns.within),
        "relations": relations(quantities, level),
        "subjects": overview(fitted, {entry.subject: entry.group for entry in entries}),
        "failures": pd.DataFrame(
            [row for own in fitted for row in own.failures], columns=["file", "reason", "subject"]
        ),
        "warnings": pd.DataFrame(
            [*(row for own in fitted for row in own.warnings), *(("", own.code, own.message) for own in notices)],
            columns=["subject", "code", "message"],
        ),
    }
    tables["reliability"], tables["retest_pairs"] = reliability(quantities, columns.retest, level)
    return Study(
        **tables,
        fits=fits,
        order={key: list(levels) for key, levels in design.order.items()},
        factors=design.within,
        between=design.between,
        adjusted=design.adjusted,
        carried=tuple(carried),
        retest=columns.retest,
        outcomes=tuple(chosen),
        why_empty=wording.why_empty(tables, design, columns.scores, columns.retest),
        statistics_text=wording.statistics_text(tables, design, chosen if outcomes else (), columns.retest, level),
        level=level,
        share_inertia=share_inertia,
        inputs=_inputs(manifest, entries, fits),
    )


def _fitted(entries: Sequence[Entry], plan: Plan, jobs: int | None, progress: bool) -> list[Outcome]:
    subjects: dict[str, list[Entry]] = {}
    for entry in entries:
        subjects.setdefault(entry.subject, []).append(entry)
    tasks = ((own, plan) for own in subjects.values())
    return list(in_parallel(fit_subject, tasks, len(subjects), jobs, "subjects" if progress else None))


def _names_parts(column: str, fitted: Sequence[Outcome]) -> bool:
    """Whether one of its levels could be fitted for nobody, as a file of unperturbed trials cannot be alone."""
    tried = [(entry.texts[column], is_fitted) for own in fitted for entry, is_fitted in own.tried]
    return column.casefold() != "session" and any((label, True) not in tried for label, _ in tried)


def _fits_of_one_limb(fitted: Sequence[Outcome]) -> dict[str, Fit]:
    fits = {name: fit for own in fitted for name, fit in own.fits.items()}
    if not fits:
        reasons = dict.fromkeys(reason for own in fitted for _, reason, _ in own.failures)
        raise ArmidError(f"no file of the manifest could be fitted. {listing(reasons, 3)}")
    limbs = {(fit.model.limb.hand or fit.model.limb).name: f"{name} is {fit.limb}" for name, fit in fits.items()}
    if len(limbs) > 1:
        raise ArmidError(
            f"the subjects were fitted as different limbs ({listing(limbs.values())}), whose parameters cannot be pooled. "
            "Check their columns and [model], or give each limb its own manifest."
        )
    return fits


def _inputs(manifest: PathLike | pd.DataFrame, entries: Sequence[Entry], fits: Mapping[str, Fit]) -> dict[str, str]:
    inputs = {} if isinstance(manifest, pd.DataFrame) else {str(manifest): digest(read_bytes(manifest))}
    inputs |= {str(entry.path): "" for entry in entries if os.path.isfile(entry.path)}
    return inputs | {path: own for fit in fits.values() for path, own in fit.inputs.items()}
