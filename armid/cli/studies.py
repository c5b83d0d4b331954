"""The commands for many subjects: study and simulate-study."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from armid.cli.arguments import Commands, add_command, add_output
from armid.cli.console import show
from armid.errors import located

if TYPE_CHECKING:
    from armid.studies.analysis import Study


def add_study(commands: Commands) -> None:
    purpose = "fit many subjects, and compare conditions and groups"
    parser = add_command(commands, "study", run_study, purpose, ["--setup", "--method", "--level", "--jobs"])
    parser.add_argument("manifest", type=Path, metavar="MANIFEST.csv")
    add_output(parser, "DIR", "the folder for tables, figures and report.html")
    parser.add_argument("--figures", choices=("svg", "pdf", "png"), default="svg", help="their format (default svg)")
    parser.add_argument("--separate-inertia", action="store_true", help="fit each condition alone")
    parser.add_argument(
        "--outcomes", nargs="+", default=(), metavar="NAME", help="the quantities to test (default all)"
    )
    parser.add_argument(
        "--factors", nargs="+", default=(), metavar="COLUMN", help="more columns to compare by, such as sex"
    )
    parser.add_argument("--adjust", nargs="+", default=(), metavar="COLUMN", help="covariates, such as age")
    parser.add_argument(
        "--scores", nargs="+", default=(), metavar="COLUMN", help="clinical scores to relate outcomes to"
    )
    parser.add_argument("--retest", metavar="COLUMN", help="the column that tells visits apart, for reliability")
    parser.add_argument(
        "--emg", nargs="+", default=(), metavar="COLUMN", help="raw EMG, whose responses become outcomes"
    )


def run_study(options: Namespace) -> None:
    from armid.files import check_folder
    from armid.reporting import save_study
    from armid.studies.analysis import study

    check_folder(options.output, options.output)
    with located(str(options.manifest)):
        result = study(
            options.manifest,
            options.setup,
            method=options.method,
            level=options.level,
            share_inertia=not options.separate_inertia,
            factors=options.factors,
            adjust=options.adjust,
            scores=options.scores,
            retest=options.retest,
            outcomes=options.outcomes,
            emg=options.emg,
            jobs=options.jobs,
            progress=True,
        )
    save_study(result, options.output, figures=options.figures, jobs=options.jobs, progress=True)
    note = f"Wrote {options.output / 'report.html'}, with tables, figures, fits and each subject's report beside it."
    show(_study_text(result), _study_warnings(result), note)


def _study_text(study: "Study") -> str:
    """Return what was compared, how the main comparisons came out, and a table of all that are significant."""
    from armid.reporting import exports
    from armid.reporting.study_answer import has_exploratory_outcomes, list_findings
    from armid.tables import align_columns

    significant = study.significant
    subjects = study.parameters["subject"].nunique()
    lines = [f"Fitted {subjects} subjects."]
    if study.factors or study.between:
        lines.append(f"Factors: {', '.join([*study.factors, *study.between])}.")
    if study.carried:
        lines.append(f"Carried into parameters.csv, and in no analysis: {', '.join(study.carried)}.")
    findings = list_findings(study)
    for finding in findings:
        lines += [f"{finding.title}.", f"  {finding.verdict}"]
    if findings and has_exploratory_outcomes(study):
        main_count = sum(len(finding.rows) for finding in findings)
        lines.append(f"Those are the main comparisons, with Holm's correction for their {main_count} tests.")
    count = f"{len(significant)} of all {len(study.contrasts)} comparisons are significant after Holm's correction for them all."
    lines.append(study.why_empty.get("contrasts", count))
    if len(significant):
        table = exports.rounded(significant.drop(columns=["p", "kind", "subjects", "model"]))
        lines.append(align_columns([list(table.columns), *table.to_numpy().tolist()]))
    return "\n".join(lines)


def _study_warnings(study: "Study") -> list[object]:
    """Return each failure and each warning about the whole study, but only the first of each code about a subject."""
    from armid.display import ShownWarning
    from armid.results.verdicts import is_correction

    needs_action: dict[str, bool] = {}
    for fit in study.fits.values():
        for notice in fit.warnings:
            needs_action[notice.code] = needs_action.get(notice.code, False) or not is_correction(fit, notice)

    warnings: list[object] = [f"not used: {reason}" for reason in study.failures["reason"]]
    is_about_study = study.warnings["subject"] == ""
    for row in study.warnings[is_about_study].itertuples():
        warnings.append(f"[{row.code}] {row.message}")
    about_subjects = []
    for code, rows in study.warnings[~is_about_study].groupby("code", sort=False):
        text = f"{len(rows)} times; see warnings.csv. The first: {rows['message'].iloc[0]}"
        about_subjects.append(ShownWarning(str(code), text, is_correction=not needs_action.get(str(code), True)))
    warnings += sorted(about_subjects, key=lambda shown: shown.is_correction)
    return warnings


def add_simulate_study(commands: Commands) -> None:
    purpose = "write the recordings and manifest of a synthetic study"
    parser = add_command(commands, "simulate-study", run_simulate_study, purpose, ["--seed"])
    add_output(parser, "DIR", "the folder for them")
    parser.add_argument("--subjects", type=int, default=12, metavar="N", help="default 12")
    parser.add_argument("--clinic", action="store_true", help="patients and controls, both arms, ages and a retest")


def run_simulate_study(options: Namespace) -> None:
    from armid.studies.example import simulate_study

    manifest = simulate_study(options.output, subjects=options.subjects, seed=options.seed, clinic=options.clinic)
    next_command = f"armid study {manifest} -o results"
    if options.clinic:
        sessions = "with both arms on two days"
        next_command += " --adjust age --scores score --retest session"
    else:
        sessions = "in three conditions"
    show(note=f"Wrote {options.subjects} synthetic subjects {sessions}. Next: {next_command}")
