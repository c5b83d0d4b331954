"""A Fit in full, as tables to read; and the phrases that other accounts of a fit share with it."""

import itertools
import math
import textwrap
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from armid.results.budget import total_text
from armid.results.contrasts import contrasts
from armid.results.curves import curves
from armid.results.derived import hand_quantities
from armid.results.fit_data import FitData
from armid.results.intervals import flaw_table, possibly_absent
from armid.results.verdicts import check_outcome
from armid.tables import Row, align_columns, p_text, round_to_error

WIDTH = 100  # characters to which prose is wrapped
_CURVE_POINTS = 9  # the times at which a curve is shown: its ends, and each eighth between
_RATIO_RESOLUTION = 0.1  # `figures` shows two digits of this, so a ratio gets two decimals


def summary_text(fit: FitData, level: float, truth: Mapping[str, float] | None = None) -> str:
    """Return the estimates, the rig, the tests of the model, the hand's quantities and the contrasts."""
    rig = flaw_table(fit.flaws + fit.geometry, level)
    rig_headings = {column: column for column in ("estimate", "low", "high", "se")}
    sections = [
        opening_text(fit),
        _estimates_text(fit, level, truth),
        variation_text(fit, level),
        "\n".join(textwrap.fill(paragraph, WIDTH) for paragraph in total_text(fit)),
        _quantities_text("the rig", rig, rig_headings, rigid=possibly_absent(fit.flaws, level)),
        _quantities_text("the muscles", flaw_table(fit.muscle_rows, level), rig_headings),
        _checks_text(fit),
        _quantities_text("at the hand", hand_quantities(fit).table(level), column_headings(fit, level)),
        _contrasts_text(fit, level),
    ]
    return "\n\n".join(section for section in sections if section)


def window_text(fit: FitData) -> str:
    start, end = fit.window
    return f"{start:.3g} to {end:.3g} s from {fit.options.align or 'trial start'}"


def method_text(fit: FitData) -> str:
    instrument = f" (instrument: {fit.instrument})" if fit.instrument else ""
    trials = "1 trial" if fit.trials == 1 else f"{fit.trials} trials"
    excluded = f" ({len(fit.excluded)} excluded)" if fit.excluded else ""
    return f"{fit.method}{instrument}, {trials}{excluded}"


def intervals_text(fit: FitData) -> str:
    if fit.intervals != "jackknife":
        return fit.intervals
    clusters = "trials" if fit.clusters == fit.trials else "blocks"
    return f"jackknife over {fit.clusters} {clusters}"


def interval_prefix(fit: FitData) -> str:
    """Return the prefix of the interval's columns to show first: "total_" where the fit has total intervals."""
    return "total_" if fit.systematic else ""


def opening_text(fit: FitData) -> str:
    """Return the first lines of a summary, which say how the fit was made."""
    lines = [
        f"Method {method_text(fit)}. Intervals: {intervals_text(fit)}.",
        f"Held-out variance accounted for: {fit.vaf:.1%}. Smoothed at {fit.options.cutoff:g} Hz, which reaches "
        f"{1000 * fit.filter_margin:.0f} ms past the window.",
    ]
    if fit.mean_subtracted:
        lines.append("The mean of the trials of each movement was subtracted.")
    if fit.setup.model.prior:
        lines.append("The inertia was drawn toward what body size predicts.")
    if fit.free_swing:
        lines.append("The limb swung freely, so every estimate is in proportion to the fixed values.")
    return "\n".join(lines)


def column_headings(fit: FitData, level: float) -> dict[str, str]:
    """Return the columns of `FitData.table` to show, in order, each with its heading."""
    percent = f"{100 * level:.4g}%"
    if not fit.systematic:
        return {"estimate": "estimate", "se": "se", "low": f"{percent} low", "high": "high"}
    return {
        "estimate": "estimate",
        "total_low": f"{percent} total: low",
        "total_high": "high",
        "se": "sampling: se",
        "low": "low",
        "high": "high",
    }


def reference_columns(fit: FitData, truth: Mapping[str, float] | None) -> dict[str, Mapping[str, float]]:
    """Return the values to show beside the estimates, by their heading: the truth, and what body mass predicts."""
    columns = {"truth": truth, "predicted": fit.predicted}
    return {heading: values for heading, values in columns.items() if values}


def term_heading(fit: FitData, name: str) -> str:
    """Return the line above a term's parameters. That of K and B gives the window, since they depend on it."""
    term = fit.model.terms[name]
    heading = f"{term.name}, {term.unit}"
    if term.per_cell:
        heading += f", over {window_text(fit)}"
    return heading


def format_estimate(row: pd.Series, columns: Sequence[str], references: Sequence[float | None]) -> list[str]:
    """Return the `references` and then these `columns` of a row as text. A fixed parameter shows no interval."""
    texts = round_to_error([*references, *row[list(columns)]], row["se"])
    if row["se"]:
        return texts
    up_to_estimate = texts[: len(references) + 1]
    blanks = [""] * (len(columns) - 2)
    return [*up_to_estimate, "fixed", *blanks]


def _estimates_text(fit: FitData, level: float, truth: Mapping[str, float] | None) -> str:
    table = fit.table(level)
    headings = column_headings(fit, level)
    references = reference_columns(fit, truth)
    shown = [parameter for parameter in fit.parameters if not fit.model.terms[parameter.term].shapes_a_curve]
    rows: list[Row] = [["", *references, *headings.values()]]
    for term, parameters in itertools.groupby(shown, key=lambda parameter: parameter.term):
        rows.append(term_heading(fit, term))
        for parameter in parameters:
            known = [values.get(parameter.name, values.get(parameter.base)) for values in references.values()]
            texts = format_estimate(table.loc[parameter.name], list(headings), known)
            rows.append([f"  {parameter.name}", *texts])
    return align_columns(rows)


def _quantities_text(title: str, table: pd.DataFrame, headings: Mapping[str, str], rigid: Collection[str] = ()) -> str:
    """Return an `interval_table` as text, or nothing if it is empty. The `rigid` rows are of a grip that may be so."""
    if not len(table):
        return ""
    rows = [[title, *headings.values(), "unit"]]
    for name, row in table.iterrows():
        texts = _format_rigid_grip(row) if name in rigid else round_to_error(row[list(headings)], row["se"])
        rows.append([f"  {name}", *texts, row["unit"]])
    return align_columns(rows)


def _format_rigid_grip(row: pd.Series) -> list[str]:
    """Of a grip that may be rigid, only the stiffness's lower limit means anything. It is shown to three digits."""
    lower_limit = ""
    if math.isinf(row["high"]):
        lower_limit = round_to_error([row["low"]], row["low"] / 10)[0]
    return ["rigid?", lower_limit, "", ""]


def variation_text(fit: FitData, level: float) -> str:
    """Return what is to be said of covariates, a stretch reflex and curves; nothing for a fit without them."""
    limb = fit.model.limb
    lines = []
    for name, (_, mean, _) in fit.variation.typical.items():
        line = f"K and B are those where {name} is 0."
        if limb.hand:
            line += f" At the hand, it is {mean:.3g}."
        lines.append(line)
    if fit.variation.sides:
        directions = []
        for side, axis in zip(fit.variation.sides, limb.axes, strict=False):
            directions.append(f"rising {axis}" if side > 0 else f"falling {axis}")
        lines.append(f"The stretch reflex answers a {' and a '.join(directions)} position.")
    if fit.variation.waves:
        lines.append(_curves_text(fit, level))
    return "\n".join(lines)


def _curves_text(fit: FitData, level: float) -> str:
    times = np.linspace(*fit.variation.window, _CURVE_POINTS)
    time_texts = [f"{time:.2f}" for time in times]
    rows = [["K and B above are means over these times, s:", *time_texts, "sampling ±"]]
    for name, curve in curves(fit, times, level).groupby("parameter", sort=False):
        half_width = (curve["high"] - curve["low"]).median() / 2
        texts = round_to_error([*curve["estimate"], half_width], curve["se"].median())
        rows.append([f"  {name}", *texts])
    return align_columns(rows)


def _checks_text(fit: FitData) -> str:
    if not fit.model_checks:
        return ""
    rows = [["does the model fit?", "p", "shift", ""]]
    for check in fit.model_checks:
        rows.append([f"  {check.name}", p_text(check.p), f"{check.shift:.0%}", check_outcome(fit, check)])
    text = align_columns(rows)
    reflex_was_sought = any(check.name == "delayed_response" for check in fit.model_checks)
    reflex_was_seen = any(notice.code == "delayed_response" for notice in fit.warnings)
    if reflex_was_sought and not reflex_was_seen and not fit.model.reflex:
        text += (
            "\nA pass does not rule out a quick reflex, which only long, wide-band input shows. K and B include any."
        )
    return text


def _contrasts_text(fit: FitData, level: float) -> str:
    table = contrasts(fit, level)
    if not len(table):
        return ""
    prefix = interval_prefix(fit)
    low = "total low" if fit.systematic else "low"
    rows: list[Row] = [["", "difference", low, "high", "ratio", low, "high", "p", "adjusted"]]
    for (cell, reference), pair_table in table.groupby(["cell", "reference"], sort=False):
        rows.append(f"{cell} against {reference}")
        for _, row in pair_table.iterrows():
            differences = round_to_error(row[["difference", f"{prefix}low", f"{prefix}high"]], row["se"])
            ratios = round_to_error(row[["ratio", f"{prefix}ratio_low", f"{prefix}ratio_high"]], _RATIO_RESOLUTION)
            rows.append([f"  {row['parameter']}", *differences, *ratios, p_text(row["p"]), p_text(row["p_adjusted"])])
    return align_columns(rows)
