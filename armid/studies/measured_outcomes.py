"""The outcomes of a study that are measured on the trials themselves, beside those that are fitted."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from armid.errors import Notice
from armid.measures.means import Mean, mean_over_trials
from armid.measures.pendulum import UNITS, pendulum
from armid.measures.responses import responses
from armid.recordings.recording import Recording
from armid.signals.swings import Swing


class MeasuredOutcome(NamedTuple):
    """One number of one subject, with the labels of the trials that it was measured in."""

    labels: Mapping[str, str]
    name: str
    value: Mean
    unit: str


def response_outcomes(recording: Recording, emg: Sequence[str], notices: list[Notice]) -> Iterator[MeasuredOutcome]:
    """Yield the response to each perturbation, under names such as R2_biceps_d90 and peak_excursion_d90."""
    result = responses(recording, emg, recording.setup.fit.align or "onset")
    notices += [notice for notice in result.warnings if notice not in recording.warnings]
    for group in result.groups:
        movement = group.labels.get("movement", "") if group.labels.get("movement", "") in group.cell.split("/") else ""
        measures = [entry for entry in group.measures() if entry[1] != "baseline"]
        for muscle, response in group.muscles.items():
            measures += [(muscle, epoch, mean, "1") for epoch, mean in response.epochs.items()]
        for muscle, measure, mean, unit in measures:
            name = "_".join(filter(None, (measure, muscle, movement, group.perturbation)))
            yield MeasuredOutcome(group.labels, name, mean, unit)


def pendulum_outcomes(recording: Recording, notices: list[Notice]) -> Iterator[MeasuredOutcome]:
    """Yield the mean of each measure of the pendulum test, over the swings of each condition and posture."""
    result = pendulum(recording)
    notices += [notice for notice in result.warnings if notice not in recording.warnings]
    by_cell: dict[tuple[str, str], list[Swing]] = {}
    for swing in result.swings:
        by_cell.setdefault((swing.labels.get("condition", ""), swing.labels.get("posture", "")), []).append(swing)
    for swings in by_cell.values():
        for name, unit in UNITS.items():
            yield MeasuredOutcome(
                swings[0].labels, name, mean_over_trials(swing.measures()[name] for swing in swings), unit
            )


def outcome_rows(outcomes: Sequence[MeasuredOutcome], fitted_rows: pd.DataFrame, level: float) -> pd.DataFrame:
    """Return tidy rows for the outcomes. Each takes the description of its cell from the rows of the same trials' fit."""
    cells = fitted_rows.drop_duplicates(["condition", "posture"]).to_dict("records")
    rows = []
    for labels, name, value, unit in outcomes:
        if pd.isna(value.estimate):
            continue
        condition, posture = labels.get("condition", ""), labels.get("posture", "")
        is_its_cell = [cell["condition"] == condition and cell["posture"].startswith(posture) for cell in cells]
        cell = cells[is_its_cell.index(True) if any(is_its_cell) else 0]
        low, high = value.interval(level)
        numbers = {"estimate": value.estimate, "se": value.se, "low": low, "high": high}
        totals = {"total_se": value.se, "total_low": low, "total_high": high}
        description = {"condition": condition, "posture": posture, "trials": value.trials, "shared": False}
        rows.append(cell | {"parameter": name, "unit": unit} | numbers | totals | description)
    return pd.DataFrame(rows, columns=fitted_rows.columns)
