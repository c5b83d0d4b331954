"""Name a study's cells and comparisons, and choose the quantities that its tables and figures lead with."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from armid.model.limb import Limb
from armid.reporting.wording import append_unit, format_quantity, format_words

if TYPE_CHECKING:
    from armid.studies.analysis import Study

Levels: TypeAlias = tuple[str, ...]  # one level of each of some factors, such as ("affected", "1")

_MAX_LEADING_OUTCOMES = 6  # which fill two rows of panels
_MAX_MAIN_OUTCOMES = 4  # of those, where the user has not narrowed the outcomes down
_ELLIPSE_OUTCOMES = ("stiffness_size", "stiffness_shape", "stiffness_orientation_deg")
_CLINICAL_OUTCOMES = ("threshold_angle", "threshold_gain", "first_swing_deg", "relaxation_index")
_BARE_NUMBER = re.compile(r"[\d.]+")


def choose_leading_outcomes(study: Study) -> list[str]:
    """Return all the outcomes if they are few, and otherwise the first few of those that are usually reported."""
    if len(study.outcomes) <= _MAX_LEADING_OUTCOMES:
        return list(study.outcomes)
    limb = study.limb
    at_joints = [] if limb is limb.hand else _list_main_entries(limb)
    at_hand = _list_main_entries(limb.hand) if limb.hand else []
    usual = [name for name in (*_CLINICAL_OUTCOMES, *at_joints, *_ELLIPSE_OUTCOMES, *at_hand) if name in study.outcomes]
    return (usual or list(study.outcomes))[:_MAX_LEADING_OUTCOMES]


def choose_main_outcomes(study: Study) -> list[str]:
    """Return the outcomes that the report's answer is about: all if they are few, and otherwise the first leading ones."""
    leading = choose_leading_outcomes(study)
    return leading if len(leading) == len(study.outcomes) else leading[:_MAX_MAIN_OUTCOMES]


def title_outcome(study: Study, name: str) -> str:
    """Return a title without a unit. It names the joint of an entry on a diagonal, as in "Elbow stiffness k22"."""
    limb = study.limb
    if limb is not limb.hand and len(limb.axes) > 1:
        for term in ("stiffness", "damping"):
            axes = dict(zip(list_diagonal_names(limb, term), limb.axes, strict=False))
            if name in axes:
                return f"{format_words(axes[name])} {term} {name}"
    unit = study.parameters.loc[study.parameters["parameter"] == name, "unit"].iloc[0]
    return format_quantity(name, unit).removesuffix(append_unit("", unit))


def _list_main_entries(limb: Limb) -> list[str]:
    """Return the names of the stiffness on each axis, and of the damping and the inertia on the first."""
    stiffnesses = list_diagonal_names(limb, "stiffness")
    dampings = list_diagonal_names(limb, "damping")
    inertias = list_diagonal_names(limb, "inertia")
    return [*stiffnesses, *dampings[:1], *inertias[:1]]


def list_diagonal_names(limb: Limb, term: str) -> list[str]:
    """Return the names on the diagonal of a term's matrix, such as k11 and k22; none if its parameters are no entries."""
    return [name for name, (row, column) in limb.terms[term].entries.items() if row == column]


def list_levels(rows: pd.DataFrame, factors: Sequence[str]) -> list[Levels]:
    """Return each row's levels of these factors."""
    return [tuple(levels) for levels in rows[list(factors)].to_numpy().tolist()]


def blank_redundant_sides(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with no side where a label such as "affected" already tells which of a subject's arms it is."""
    if "side" not in study.factors:
        return rows
    for factor in study.factors:
        if factor in ("side", "condition", "posture"):
            continue
        sides_per_subject = study.parameters.groupby([factor, "subject"])["side"].nunique()
        most_sides = sides_per_subject.groupby(factor).max()
        one_sided_levels = set(most_sides.index[most_sides == 1]) - {""}
        rows = rows.assign(side=rows["side"].mask(rows[factor].isin(one_sided_levels), ""))
    return rows


def name_combinations(study: Study, factors: Sequence[str]) -> dict[Levels, str]:
    """Return the name of each combination of these factors' levels that has estimates, in the study's order."""

    def rank(levels: Levels) -> list[int]:
        return [[*study.order[factor], ""].index(level) for factor, level in zip(factors, levels, strict=True)]

    rows = blank_redundant_sides(study, study.parameters)
    names = {}
    for levels in sorted(set(list_levels(rows, factors)), key=rank):
        parts = [name_level(factor, level) for factor, level in zip(factors, levels, strict=True) if level]
        names[levels] = ", ".join(parts)
    return names


def name_cell(study: Study, cell: str) -> str:
    """Return a name such as "affected, session 1" for the cell that a table calls "affected/1"."""
    return ", ".join(_split_levels(study, cell, "/"))


def name_comparison(study: Study, kind: str, level: str, reference: str) -> str:
    """Return a name such as "loaded − rest", or "(loaded − rest) × (patient − control)" for an interaction."""
    if kind != "interaction":
        return f"{name_level(kind, level)} − {name_level(kind, reference)}"
    levels = _split_levels(study, level, " x ")
    references = _split_levels(study, reference, " x ")
    if len(levels) != len(references) or len(levels) < 2:
        return f"interaction: {level} against {reference}"
    return " × ".join(f"({first} − {second})" for first, second in zip(levels, references, strict=True))


def name_level(factor: str, level: str) -> str:
    """Return the level, with its factor in front if it is a bare number, which says nothing alone."""
    return f"{factor} {level}" if _BARE_NUMBER.fullmatch(level) else level


def _split_levels(study: Study, joined: str, separator: str) -> list[str]:
    """Return the names of the levels that a table has joined with this separator.

    A level may itself hold the separator, as "45/70" does. So the text is matched against the study's levels, and is
    left whole unless it can be read in just one way.
    """
    level_names: dict[str, str] = {}
    for factor, levels in study.order.items():
        for level in filter(None, levels):
            is_of_several_factors = level in level_names
            level_names[level] = level if is_of_several_factors else name_level(factor, level)
    readings = _list_readings(joined, separator, level_names)
    return readings[0] if len(readings) == 1 else [joined]


def _list_readings(text: str, separator: str, level_names: Mapping[str, str]) -> list[list[str]]:
    """Return every way in which the text is a sequence of levels with separators between, each as the levels' names."""
    readings = []
    for level, name in level_names.items():
        if text == level:
            readings.append([name])
        elif text.startswith(level + separator):
            remainder = text.removeprefix(level + separator)
            readings += [[name, *later_names] for later_names in _list_readings(remainder, separator, level_names)]
    return readings
