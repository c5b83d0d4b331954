"""A Fit in full, as tables to read; and the phrases that other accounts of a fit share with it."""

import math
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from armid.model.cell import where
from armid.model.parameters import Parameter, name_in_cell
from armid.results.budget import interval_note, total_text
from armid.results.contrasts import contrasts
from armid.results.curves import curve_points, curves
from armid.results.derived import hand_quantities
from armid.results.fit_data import FitData
from armid.results.intervals import flaw_table, possibly_absent
from armid.results.key_numbers import interval_heading, interval_prefix, shown_parameters
from armid.results.labels import describe_check, describe_flaw, describe_hand_quantity, describe_parameter, title_term
from armid.results.opening import join_with_and, opening_sentences, posture_text
from armid.results.stretches import stretch_sentences
from armid.results.uncertainty import FittedFlaw
from armid.results.verdicts import check_outcome
from armid.tables import Row, align_columns, format_unit, p_text, round_to_error

WIDTH = 100  # characters to which prose is wrapped
_CURVE_POINTS = 9  # the times at which a curve is shown: its ends, and each eighth between
_RATIO_RESOLUTION = 0.1  # `figures` shows two digits of this, so a ratio gets two decimals
_INSTRUMENTS = {"repeats": "the other trials", "command": "the robot's command"}


def summary_text(fit: FitData, level: float, truth: Mapping[str, float] | None = None) -> str:
    """Return the estimates, the rig, the tests of the model, the hand's quantities and the contrasts."""
    sections = [
        wrap_paragraphs([*opening_sentences(fit), details_text(fit)]),
        _cells_text(fit),
        _estimates_text(fit, level, truth),
        variation_text(fit, level),
        wrap_paragraphs(total_text(fit) or [interval_note(fit)]),
        _flaws_text("The rig, as fitted", fit.flaws + fit.geometry, level),
        _flaws_text("The lag of the muscles", fit.muscle_rows, level),
        _checks_text(fit),
        _hand_text(fit, level),
        _contrasts_text(fit, level),
    ]
    return "\n\n".join(section for section in sections if section)


def wrap_paragraphs(paragraphs: Sequence[str]) -> str:
    """Return the paragraphs, each starting on a new line. A file's name or an option is never split."""
    return "\n".join(textwrap.fill(text, WIDTH, break_long_words=False, break_on_hyphens=False) for text in paragraphs)


def intervals_text(fit: FitData) -> str:
    """Return how the sampling error was found, as a phrase that can follow "the"."""
    if fit.intervals != "jackknife":
        return f"{fit.intervals} formula"
    clusters = "trials" if fit.clusters == fit.trials else "blocks"
    return f"jackknife over {fit.clusters} {clusters}"


def name_instruments(fit: FitData) -> str:
    """Return what the instruments came from; nothing for a method without them."""
    sources = [phrase for source, phrase in _INSTRUMENTS.items() if source in (fit.instrument or "")]
    return join_with_and(sources) if sources else ""


def details_text(fit: FitData) -> str:
    """Return sentences on the instruments, the smoothing and the sampling error."""
    instruments = name_instruments(fit)
    sentences = []
    if instruments:
        sentences.append(f"To keep noise from biasing the fit, each trial's motion was predicted from {instruments}.")
    sentences.append(
        f"The signals were smoothed at {fit.options.cutoff:g} Hz, by a filter that reaches "
        f"{1000 * fit.filter_margin:.0f} ms past the window. Sampling error is from the {intervals_text(fit)}. "
        "The variance accounted for was measured on data that were left out of the fit."
    )
    return " ".join(sentences)


def reflex_note(fit: FitData) -> str:
    """Return a reminder for a fit without a reflex, since a quick one can pass the checks."""
    if fit.model.reflex or not fit.model.stiffness:
        return ""
    return "Stiffness and damping include any reflexes within the fitted time."


def reference_columns(fit: FitData, truth: Mapping[str, float] | None) -> dict[str, Mapping[str, float]]:
    """Return the values to show beside the estimates, by their heading: the truth, and what body mass predicts."""
    columns = {"truth": truth, "predicted": fit.predicted}
    return {heading: values for heading, values in columns.items() if values}


def look_up(values: Mapping[str, float], parameter: Parameter) -> float | None:
    """Return the value that is given for this parameter in its own cell, or else for all cells."""
    return values.get(parameter.name, values.get(parameter.base))


def _cells_text(fit: FitData) -> str:
    if len(fit.cells) == 1:
        return ""
    rows = [["Conditions and postures", "trials", f"mean posture ({', '.join(fit.model.limb.axes)})"]]
    rows += [[f"  {cell.name}", str(cell.trials), posture_text(fit, cell)] for cell in fit.cells]
    return align_columns(rows)


def _interval_headings(fit: FitData, level: float) -> list[str]:
    sampling = ["sampling interval"] if fit.systematic else []
    return ["estimate", interval_heading(fit, level), *sampling, "standard error"]


def _format_estimate(fit: FitData, row: pd.Series, references: Sequence[float | None] = ()) -> list[str]:
    """Return the `references` and then the texts under `_interval_headings`. A fixed parameter shows no interval."""
    prefixes = ["total_", ""] if fit.systematic else [""]
    ends = [row[f"{prefix}{end}"] for prefix in prefixes for end in ("low", "high")]
    texts = round_to_error([*ends, row["se"], *references, row["estimate"]], row["se"])
    end_texts, (se, *values) = texts[: len(ends)], texts[len(ends) :]
    if not row["se"]:
        return [*values, "fixed", *[""] * len(prefixes)]
    return [*values, *map(_join_ends, end_texts[::2], end_texts[1::2]), se]


def _join_ends(low: str, high: str) -> str:
    return f"{low} to {high}" if low and high else ""


def _label_rows(names: Sequence[str], meanings: Sequence[str]) -> list[str]:
    """Return the first column of a group of rows, with the meanings lined up behind the names."""
    width = max(map(len, names))
    return [f"  {name:{width}}  {meaning}".rstrip() for name, meaning in zip(names, meanings, strict=True)]


def _in_cell(cell: str) -> str:
    return f" [{cell}]" if cell else ""


def _estimates_text(fit: FitData, level: float, truth: Mapping[str, float] | None) -> str:
    table = fit.table(level)
    references = reference_columns(fit, truth)
    groups: dict[str, list[Parameter]] = {}
    for parameter in shown_parameters(fit):
        groups.setdefault(title_term(fit, parameter.term) + _in_cell(parameter.cell), []).append(parameter)

    rows: list[Row] = [["", *references, *_interval_headings(fit, level)]]
    for heading, parameters in groups.items():
        rows.append(heading)
        meanings = [describe_parameter(fit, parameter) for parameter in parameters]
        labels = _label_rows([parameter.base for parameter in parameters], meanings)
        for parameter, label in zip(parameters, labels, strict=True):
            known = [look_up(values, parameter) for values in references.values()]
            rows.append([label, *_format_estimate(fit, table.loc[parameter.name], known)])
    return align_columns(rows)


def _hand_text(fit: FitData, level: float) -> str:
    hand = hand_quantities(fit)
    if not hand.entries:
        return ""
    table = hand.table(level)
    groups: dict[str, list[Parameter]] = {}
    for entry in hand.entries:
        groups.setdefault(f"{entry.term.capitalize()} at the hand{_in_cell(entry.cell)}", []).append(entry)

    rows: list[Row] = [["", *_interval_headings(fit, level), "unit"]]
    for heading, entries in groups.items():
        rows.append(heading)
        for entry in entries:
            meaning = describe_hand_quantity(fit, entry)
            label = f"{entry.base}  {meaning}" if entry.entry else meaning or entry.base
            unit = "" if entry.unit == "1" else format_unit(entry.unit)
            rows.append([f"  {label}", *_format_estimate(fit, table.loc[entry.name]), unit])
    return align_columns(rows)


def _flaws_text(title: str, flaws: Sequence[FittedFlaw], level: float) -> str:
    if not flaws:
        return ""
    table = flaw_table(flaws, level)
    rigid = possibly_absent(flaws, level)
    labels = _label_rows([flaw.name for flaw in flaws], [describe_flaw(flaw.base) for flaw in flaws])
    rows = [[title, "estimate", f"{100 * level:.4g}% interval", "standard error", "unit"]]
    for flaw, label in zip(flaws, labels, strict=True):
        row = table.loc[flaw.name]
        estimate, low, high, se = round_to_error(row[["estimate", "low", "high", "se"]], row["se"])
        texts = _format_rigid_grip(row) if flaw.name in rigid else [estimate, _join_ends(low, high), se]
        rows.append([label, *texts, "" if flaw.unit == "1" else format_unit(flaw.unit)])
    return align_columns(rows)


def _format_rigid_grip(row: pd.Series) -> list[str]:
    """Of a grip that may be rigid, only the stiffness's lower limit means anything. It is shown to three digits."""
    lower_limit = ""
    if math.isinf(row["high"]):
        lower_limit = f"over {round_to_error([row['low']], row['low'] / 10)[0]}"
    return ["rigid?", lower_limit, ""]


def variation_text(fit: FitData, level: float) -> str:
    """Return the `variation_sentences`, and a table of any curves."""
    text = wrap_paragraphs(variation_sentences(fit))
    return f"{text}\n{_curves_text(fit, level)}" if fit.variation.waves else text


def variation_sentences(fit: FitData) -> list[str]:
    """Return what is to be said of covariates, a stretch reflex and curves; nothing for a fit without them."""
    limb = fit.model.limb
    lines = []
    for name, (_, mean, _) in fit.variation.typical.items():
        line = f"Stiffness and damping are those where {name} is 0."
        if limb.hand and not limb.is_at_hand:
            line += f" Those at the hand are where it is {mean:.3g}, its mean."
        elif limb.hand and not limb.has_one_axis:
            line += f" The ellipse's axes are where it is {mean:.3g}, its mean."
        lines.append(line)
    if fit.variation.sides:
        directions = []
        for side, axis in zip(fit.variation.sides, limb.axes, strict=False):
            directions.append(f"rising {axis}" if side > 0 else f"falling {axis}")
        lines.append(f"The stretch reflex answers a {' and a '.join(directions)} position.")
    lines += stretch_sentences(fit)
    lines += _describe_gravity(fit)
    if fit.variation.waves:
        course = "from trial to trial" if fit.variation.trials else "over the trial"
        lines.append(f"Stiffness and damping change {course}, and the estimates above are their means.")
    return lines


def _describe_gravity(fit: FitData) -> list[str]:
    """Say what the K of three or more joints holds."""
    if not (fit.setup.model.joints and fit.model.stiffness):
        return []
    where_to_look = "Each matrix also has terms that couple the joints, which the full table gives."
    gradients = [cell.pose.weight_gradient for cell in fit.cells if cell.pose]
    if not gradients:
        return [
            f"{where_to_look} Unless the limb's weight was supported, K includes the stiffness that gravity adds, which can be "
            "a third of it. [arm] chain takes that off."
        ]
    points = np.array(next(cell.pose.points for cell in fit.cells if cell.pose))
    x, y, z = points[-1] - points[0]
    return [
        f"{where_to_look} The stiffness of the limb's weight, up to {np.abs(gradients).max():.2f} N m/rad by the chain's "
        "masses, was taken off K. That holds only if each angle has the chain's zero. Check that the hand was at x = "
        f"{x:z.2f}, y = {y:z.2f} and z = {z:z.2f} m from the first joint{where(fit.cells[0].name)}, with z upward."
    ]


def _trial_curves_text(fit: FitData, level: float) -> str:
    """Return the diagonal of K in each cell's first, middle and last trial."""
    rows: list[Row] = []
    limb = fit.model.limb
    name = next(iter(fit.variation.waves))
    terms = [fit.model.terms[name], *([limb.hand.terms[name]] if limb.hand and limb.hand is not limb else [])]
    diagonal = [entry for term in terms for entry, (row, column) in term.entries.items() if row == column]
    for cell, numbers in fit.variation.trials.items():
        shown = np.quantile(numbers, [0, 0.5, 1], method="lower")
        rows.append([f"Estimate ({100 * level:.4g}% sampling interval){where(cell)}", *(f"trial {n}" for n in shown)])
        table = curves(fit, shown, level)
        for base in diagonal:
            curve = table[table["parameter"] == name_in_cell(base, cell)]
            numbers_text = [round_to_error([at.estimate, at.low, at.high], at.se) for at in curve.itertuples()]
            if numbers_text:
                rows.append([f"  {base}", *(f"{estimate} ({low} to {high})" for estimate, low, high in numbers_text)])
    return align_columns(rows)


def _curves_text(fit: FitData, level: float) -> str:
    if fit.variation.trials:
        return _trial_curves_text(fit, level)
    points = curve_points(fit, _CURVE_POINTS)
    rows = [["Time, s", *(f"{time:.2f}" for time in points), f"median ± ({100 * level:.4g}%, sampling)"]]
    for name, curve in curves(fit, points, level).groupby("parameter", sort=False):
        half_width = (curve["high"] - curve["low"]).median() / 2
        texts = round_to_error([*curve["estimate"], half_width], curve["se"].median())
        rows.append([f"  {name}", *texts])
    return align_columns(rows)


def _checks_text(fit: FitData) -> str:
    if not fit.model_checks:
        return ""
    rows = [["Checks of the model", "p", "largest shift", "outcome"]]
    for check in fit.model_checks:
        label = f"  for {describe_check(check.name)} ({check.name})"
        rows.append([label, p_text(check.p), f"{check.shift:.0%}", check_outcome(fit, check)])
    notes = [
        "A shift is how far an estimate would move if the model allowed for what the check looks for, as a share of the "
        "largest entry of its matrix."
    ]
    reflex_was_sought = any(check.name == "delayed_response" for check in fit.model_checks)
    reflex_was_seen = any(notice.code == "delayed_response" for notice in fit.warnings)
    if reflex_was_sought and not reflex_was_seen and not fit.model.reflex:
        notes.append(
            "A quick reflex can pass these checks unless the perturbation is long and has a wide band of frequencies. "
            "Stiffness and damping then include it."
        )
    return f"{align_columns(rows)}\n{wrap_paragraphs(notes)}"


def _contrasts_text(fit: FitData, level: float) -> str:
    table = contrasts(fit, level)
    if not len(table):
        return ""
    prefix = interval_prefix(fit)
    interval = interval_heading(fit, level)
    meanings = {entry.base: describe_hand_quantity(fit, entry) for entry in hand_quantities(fit).entries}
    meanings |= {parameter.base: describe_parameter(fit, parameter) for parameter in fit.parameters}
    rows: list[Row] = [["Contrasts", "difference", interval, "ratio", interval, "p", "Holm's p"]]
    for (cell, reference), pair_table in table.groupby(["cell", "reference"], sort=False):
        rows.append(f"{cell} against {reference}")
        for _, row in pair_table.iterrows():
            difference, *ends = round_to_error(row[["difference", f"{prefix}low", f"{prefix}high"]], row["se"])
            ratio_columns = ["ratio", f"{prefix}ratio_low", f"{prefix}ratio_high"]
            ratio, *ratio_ends = round_to_error(row[ratio_columns], _RATIO_RESOLUTION)
            texts = [difference, _join_ends(*ends), ratio, _join_ends(*ratio_ends)]
            name = row["parameter"]
            label = f"  {name}" if "_" in name else f"  {name}  {meanings[name]}"  # a name of words explains itself
            rows.append([label, *texts, p_text(row["p"]), p_text(row["p_adjusted"])])
    return f"{align_columns(rows)}\nHolm's p is corrected for the number of contrasts."
