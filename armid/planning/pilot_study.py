"""What a pilot study says of an outcome: its mean, and how far it differs between subjects."""

import functools
import io
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from armid.errors import ArmidError, listing, suggestion
from armid.files import decode, read_bytes
from armid.mechanics.hand import axial_difference
from armid.model.parameters import Parameter
from armid.planning.variability import Measurement, mean_errors, measurements_of
from armid.results.fit_data import FitData
from armid.results.storage import load

_FEWEST_SUBJECTS = 3  # Two give a standard deviation that may be off by a factor of 30.
_LABELS = ["subject", "group", "condition", "posture", "side", "parameter", "unit"]
_NUMBERS = ["estimate", "se"]
_CELL = ["condition", "posture", "side"]


class Spread(NamedTuple):
    """A variance between subjects, with its degrees of freedom, and in words what it is the variance of."""

    variance: float
    dof: int
    of: str


@dataclass(frozen=True, eq=False)
class PilotStudy:
    """A study's table of parameters, and its subjects' fits."""

    parameters: pd.DataFrame
    fits: list[FitData]

    @classmethod
    def load(cls, folder: Path) -> "PilotStudy":
        path = folder / "parameters.csv"
        if not path.exists():
            raise ArmidError(f"{folder}: there is no parameters.csv. Name the folder that armid study wrote.")
        try:
            text = io.StringIO(decode(read_bytes(path)))
            table = pd.read_csv(text, dtype=str, keep_default_na=False, usecols=[*_LABELS, *_NUMBERS])
            table[_NUMBERS] = table[_NUMBERS].replace("", "nan").astype(float)
        except ValueError:
            raise ArmidError(f"{path}: this is not the table as armid study wrote it. Run the study again.") from None
        return cls(table, [load(path) for path in sorted(folder.glob("fits/*.json"))])

    @functools.cached_property
    def _fitted(self) -> list[dict[str, Measurement]]:
        return [measurements_of(fit) for fit in self.fits]

    def measurement(self, name: str) -> Measurement:
        """Return the outcome's mean in the first group, with the subjects' mean errors."""
        rows = self._cells(name)[0]
        first_group = rows[rows["group"] == rows["group"].iloc[0]]
        mean = float(first_group["estimate"].mean())
        sampling = float(np.nan_to_num(np.square(rows["se"]).mean()))
        base = str(rows["parameter"].iloc[0])
        fitted = [measurements[base] for measurements in self._fitted if base in measurements]
        if not fitted:
            return Measurement(Parameter(base, "", "", rows["unit"].iloc[0]), mean, sampling, 0.0)
        return Measurement(fitted[0].outcome, mean, sampling, mean_errors(fitted[0], fitted).rig)

    def spread(self, name: str, within: bool) -> Spread:
        """Return the variance within groups of the subjects' estimates, or of their changes between two cells."""
        first, *others = self._cells(name)
        values, described = first["estimate"], f"('{_describe(first)}')" if others else ""
        if within:
            paired = [rows for rows in others if len(rows.index.intersection(first.index))]
            if not paired:
                raise ArmidError(
                    f"no subject of the pilot has {name} in two conditions, so it does not show how the change differs "
                    "between subjects. Give that as the spread."
                )
            values = (paired[0]["estimate"] - values).dropna()
            described = f"(from '{_describe(first)}' to '{_describe(paired[0])}')"
        groups = first["group"][values.index]
        dof = len(values) - groups.nunique()
        if dof < _FEWEST_SUBJECTS - 1:
            raise ArmidError(
                f"the pilot has {name} of only {len(values)} subjects, too few to show how subjects differ. It needs "
                f"{_FEWEST_SUBJECTS - 1} more subjects than groups. Record more, or give the spread from the literature."
            )
        squares = np.square(values - values.groupby(groups).transform("mean")).sum()
        return Spread(float(squares / dof), dof, described)

    def _cells(self, name: str) -> list[pd.DataFrame]:
        """Return the outcome's rows in each cell, by subject. The cell that is named as in k11[rest] comes first."""
        base, _, wanted = name.removesuffix("]").partition("[")
        rows = self.parameters[(self.parameters["parameter"] == base) & self.parameters["estimate"].notna()]
        if rows.empty:
            raise ArmidError(f"there is no outcome '{base}'. {suggestion(base, self.parameters['parameter'].unique())}")
        if base.endswith("orientation_deg"):
            mean_axis = np.degrees(np.angle(np.exp(2j * np.radians(rows["estimate"])).mean())) / 2 % 180
            rows = rows.assign(estimate=mean_axis + axial_difference(rows["estimate"].to_numpy() - mean_axis))
        keys = [key for key in _CELL if (rows.groupby("subject")[key].nunique() > 1).any()]
        rows = rows.assign(cell=rows[keys].agg("/".join, axis=1) if keys else "")
        if rows.groupby("subject")["condition"].nunique().max() == 1:  # conditions between subjects are groups
            rows = rows.assign(group=rows["group"] + "/" + rows["condition"])
        # A subject's later sessions are left out, since the planned study has one.
        cells = {
            cell: of_cell.drop_duplicates("subject").set_index("subject")
            for cell, of_cell in rows.groupby("cell", sort=False)
        }
        if wanted and wanted not in cells:
            raise ArmidError(f"the pilot has no cell '{wanted}'. Its cells are {listing(map(repr, cells))}.")
        return sorted(cells.values(), key=lambda of_cell: _describe(of_cell) != wanted)


def _describe(rows: pd.DataFrame) -> str:
    return str(rows["cell"].iloc[0])
