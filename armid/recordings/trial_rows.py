"""Reads a sheet's label columns, and divides its rows into trials by them."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from armid.arrays import Array, as_slice, run_bounds
from armid.columns import CELL_LABELS, LABELS
from armid.errors import ArmidError
from armid.recordings.formats.limits import MAX_TRIALS, check_count
from armid.recordings.sheet import Sheet


def read_labels(sheet: Sheet, columns: Mapping[str, int], signals: Mapping[str, Array]) -> dict[str, Array]:
    """Return each row's text in the trial column and in each label column that the sheet has."""
    labels = {name: sheet.texts(columns[name]) for name in ("trial", *LABELS) if name in columns}
    if "trial" in labels:
        labels["trial"] = _continue_over_other_streams(labels["trial"], signals)
    return labels


def _continue_over_other_streams(trial_names: Array, signals: Mapping[str, Array]) -> Array:
    """If only one stream's rows name their trial, give each other row the name before it, or else the first."""
    is_blank = trial_names == ""
    if is_blank.all() or not is_blank.any():
        return trial_names
    belongs_to_a_stream = any(np.array_equal(is_blank, np.isnan(values[:, 0])) for values in signals.values())
    if not belongs_to_a_stream:
        return trial_names
    first_named_row = np.argmin(is_blank)
    named_rows = np.where(is_blank, first_named_row, np.arange(len(trial_names)))
    return trial_names[np.maximum.accumulate(named_rows)]


def split_rows(sheet: Sheet, labels: Mapping[str, Array], time: Array | None, row_count: int) -> Iterator[Array]:
    """Yield the rows of each trial. Trials may be numbered afresh for each subject, condition, posture or perturbation."""
    if "trial" in labels:
        blank_rows = np.flatnonzero(labels["trial"] == "")
        if blank_rows.size:
            raise ArmidError(f"{sheet.place(blank_rows[0])}: the trial is blank. Give every row its trial's label.")
    groups = _group_rows(labels, row_count)
    check_count(len(groups), MAX_TRIALS, "trials", sheet.source)
    for rows in groups:
        if time is None:
            yield rows
        else:
            yield from _split_at_restarts(rows, labels, time)


def _group_rows(labels: Mapping[str, Array], row_count: int) -> list[Array]:
    """Group the rows, adjacent or not, that agree in their trial and in each cell label that every row has."""
    cell_columns = [labels[name] for name in CELL_LABELS if name in labels and (labels[name] != "").all()]
    key_columns = [labels["trial"], *cell_columns] if "trial" in labels else cell_columns
    bounds = np.unique(np.concatenate([[0, row_count], *map(run_bounds, key_columns)]))
    runs_by_key: dict[tuple[str, ...], list[Array]] = {}
    for start, stop in itertools.pairwise(bounds):
        key = tuple(texts[start] for texts in key_columns)
        runs_by_key.setdefault(key, []).append(np.arange(start, stop))
    return [np.concatenate(runs) for runs in runs_by_key.values()]


def _split_at_restarts(rows: Array, labels: Mapping[str, Array], time: Array) -> list[Array]:
    """Split rows where time goes back and any label changes."""
    restarts = np.flatnonzero(np.diff(time[as_slice(rows)]) < 0) + 1
    label_changes = np.zeros(len(restarts), dtype=bool)
    for texts in labels.values():
        label_changes |= texts[rows[restarts]] != texts[rows[restarts - 1]]
    return np.split(rows, restarts[label_changes])


def label_trial(sheet: Sheet, labels: Mapping[str, Array], rows: Array) -> dict[str, str]:
    """Return the labels of the trial in these rows. One row is enough to give a label, but no two may differ."""
    trial_labels = dict(sheet.labels)
    for name, texts in labels.items():
        run_starts = rows[run_bounds(texts[as_slice(rows)])[:-1]]
        labelled_rows = run_starts[texts[run_starts] != ""]
        if not labelled_rows.size:
            continue
        label = str(texts[labelled_rows[0]])
        differing_rows = labelled_rows[texts[labelled_rows] != label]
        if differing_rows.size:
            row = differing_rows[0]
            raise ArmidError(
                f"{sheet.place(row)}: {name} changes from '{label}' to '{texts[row]}' within a "
                "trial. Give all rows of a trial one label, or add a trial column that tells the trials apart."
            )
        trial_labels[name] = label
    return trial_labels
