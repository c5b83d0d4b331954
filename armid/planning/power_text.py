"""The subjects that a study needs, in words."""

from collections.abc import Sequence

from armid._version import __version__
from armid.errors import amount
from armid.planning.sample_size import PlannedTest
from armid.results.summary import wrap_paragraphs
from armid.tables import Row, align_columns, format_unit

PILOT_LEVEL = 0.8  # of the interval of a pilot's standard deviation, whose ends give the range of subjects


def summary_text(tests: Sequence[PlannedTest], power: float) -> str:
    first = tests[0]
    has_pilot = first.pilot_dof is not None
    comparison = "two conditions, with every subject in both" if first.within else "two groups"
    opening = f"To compare {comparison}, with a power of {100 * power:.4g}% in a two-sided test at p < {first.alpha:g}:"
    headings = [
        "",
        "change",
        "mean",
        "SD",
        "people",
        "noise",
        "rig",
        "subjects" if first.within else "subjects per group",
    ]
    rows: list[Row] = [headings + ["range"] * has_pilot]
    for test in tests:
        shares = [f"{variance / test.sd**2:.0%}" for variance in (test.people, test.sampling, test.rig)]
        name = test.outcome if test.unit == "1" else f"{test.outcome}, {format_unit(test.unit)}"
        row = [name, test.change, _digits(test.mean), _digits(test.sd), *shares, str(test.subjects(power))]
        fewest, most = (test.subjects(power, sd) for sd in test.sd_interval(PILOT_LEVEL))
        rows.append(row + [f"{fewest} to {most}"] * has_pilot)

    notes = (
        f"SD is the standard deviation between subjects of their {'measured change' if first.within else 'estimate'}. The next "
        "three columns divide its variance into true differences between people, sampling error, and those errors of the "
        "rig that differ between subjects. More trials reduce only the noise."
    )
    if has_pilot:
        notes += f" The range is for the {PILOT_LEVEL:.0%} confidence interval of the pilot's SD."
    if len(tests) > 1:
        notes += " Each effect is tested alone. To correct for several tests, divide alpha by their number."
    draft = ["A draft for the application:", draft_sentences(tests, power)]
    return "\n\n".join([opening, align_columns(rows), wrap_paragraphs([notes]), wrap_paragraphs(draft)])


def draft_sentences(tests: Sequence[PlannedTest], power: float) -> str:
    """Return the justification of the sample size, which the effect that needs most subjects decides."""
    test = max(tests, key=lambda test: test.subjects(power))
    subjects = test.subjects(power)
    unit = format_unit(test.unit)
    size = amount(abs(test.difference), unit)
    if test.change.endswith("%"):
        size += f" ({test.change.lstrip('+-')} of its mean)"
    if test.within:
        sample, effect, kind = (
            f"{subjects} subjects",
            f"a change of {size} in {test.outcome} between conditions",
            "paired",
        )
    else:
        sample, kind = f"{subjects} subjects in each group, {2 * subjects} in all,", "two-sample"
        effect = f"a difference of {size} in {test.outcome} between the groups"
    if test.pilot_dof is None:
        basis = (
            f"It combines an assumed true variation between people of {amount(test.people**0.5, unit)} with a measurement "
            f"error of {amount((test.sampling + test.rig) ** 0.5, unit)}"
        )
    else:
        pilot = f"a pilot study {test.pilot_cells}".strip()
        basis = f"It was estimated in {pilot}, with {test.pilot_dof} degrees of freedom, and includes measurement error"
    return (
        f"A sample of {sample} gives a power of at least {100 * power:.4g}% to detect {effect}, in a two-sided {kind} t test at "
        f"a significance level of {test.alpha:g}. The standard deviation {'of the change ' if test.within else ''}between "
        f"subjects was taken as {amount(test.sd, unit)}. {basis} (armid {__version__})."
    )


def _digits(value: float) -> str:
    """Show three digits, but a large number in full."""
    return f"{float(f'{value:.3g}'):g}"
