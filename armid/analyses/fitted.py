"""`armid.Fit`: the estimates, with everything that follows from them."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import ArrayLike

from armid.analyses.pilot import design_like
from armid.analyses.prediction import Prediction, predict
from armid.display import html_table, warning_text
from armid.errors import system_faults
from armid.exchange.formats import export, warn_of
from armid.exchange.state_space import state_space_matrices, state_space_omissions
from armid.exchange.subject import subject_of
from armid.files import PathLike, write_files
from armid.recordings.recording import Recording
from armid.results.brief import brief_text, notebook_table
from armid.results.budget import interval_note
from armid.results.contrasts import contrasts
from armid.results.curves import curves
from armid.results.derived import hand_quantities
from armid.results.fit_data import FitData
from armid.results.folding import shown_warnings
from armid.results.instant import hand_at_time
from armid.results.intervals import flaw_table
from armid.results.opening import opening_sentences
from armid.results.storage import as_dict, as_json, load
from armid.results.stretches import passive_curve
from armid.results.summary import reflex_note, summary_text, variation_sentences
from armid.simulation.design import Design

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from scipy.signal import StateSpace


class Fit(FitData):
    """What `fit` returns: estimates in SI, with their intervals. Read-only; tables are labelled by parameter name.

    Attributes:
        warnings: Each `Notice` about the recording or the fit. Read them before the numbers.
        method: The method that was used, such as "iv".
        trials: How many were fitted.
        vaf: The share of the load's variance accounted for, on trials or blocks left out of the fit.
        window: The (start, end) that was fitted, in s from each trial's alignment.
    """

    @property
    def rig(self) -> pd.DataFrame:
        """Like `table`, for those of delay, rotation_deg, grip_stiffness and grip_damping that were fitted."""
        return flaw_table(self.flaws, 0.95)

    @property
    def muscle(self) -> pd.DataFrame:
        """Like `table`, for the lag of the muscles' damping in s. It is empty where no lag was fitted.

        The row `lag` is the mean. Further rows give that of each entry of B and of each cell, and the spread of the lags.
        """
        return flaw_table(self.muscle_rows, 0.95)

    @property
    def checks(self) -> pd.DataFrame:
        """A row per test of the model: name, p, and shift, the most that the departure moves a parameter, over its scale."""
        names = [check.name for check in self.model_checks]
        return pd.DataFrame(map(asdict, self.model_checks), index=names, columns=["name", "p", "shift"])

    def hand(self, level: float = 0.95, at: float | None = None) -> pd.DataFrame:
        """The hand's mass (kg), stiffness (N/m) and damping (N s/m), and their ellipses (Mussa-Ivaldi et al., 1985).

        Args:
            level: The confidence level, from 0 to 1.
            at: A time in s from the alignment. The quantities are then at the mean trial's posture at that time, with
                the K and B of that time if those vary. By default they are at the posture of the samples that were fitted.

        Returns:
            A table like `table`. It is empty without the arm's lengths.
        """
        return hand_quantities(self).table(level) if at is None else hand_at_time(self, at, level)

    def contrasts(self, level: float = 0.95, *, reference: str | None = None) -> pd.DataFrame:
        """Differences and ratios between cells, such as conditions or postures.

        Args:
            level: The confidence level, from 0 to 1.
            reference: The cell to compare with. By default, the first condition and the first posture.

        Returns:
            A row per cell and quantity, in the quantity's unit, with p before and after Holm's (1979) correction.
        """
        return contrasts(self, level, reference)

    def curves(self, times: ArrayLike, level: float = 0.95) -> pd.DataFrame:
        """Each entry of K and B over time or over the trials, with pointwise intervals.

        Args:
            times: In s from the alignment. One outside the fit gets NaN, as does an entry that the input does not show then.
                With `vary = "trial"` they are the trials' numbers, counted from 1.
            level: The confidence level, from 0 to 1.

        Returns:
            A row per time and entry: time, parameter, estimate, se, low, high, total_low and total_high, in SI. Curves over
            the trials have the column trial in place of time, and the entries at the hand too, such as kxx.
        """
        return curves(self, times, level)

    def passive_curve(self, angles: ArrayLike, level: float = 0.95) -> pd.DataFrame:
        """The elastic torque of one joint against its angle, from the term "passive", with pointwise intervals.

        Its level includes any offset of the torque sensor, and the limb's weight unless that is a term of its own.

        Args:
            angles: In rad. One outside the recorded range gets NaN.
            level: The confidence level, from 0 to 1.

        Returns:
            A row per angle: angle, and estimate, low and high in N m. With several cells, a column cell comes first.
        """
        return passive_curve(self, angles, level)

    def summary(self, level: float = 0.95, *, truth: Mapping[str, float] | None = None, full: bool = False) -> str:
        """A verdict, the estimates with the intervals to report, and the warnings, as text that fits a screen.

        Args:
            level: The confidence level, from 0 to 1.
            truth: Known values by name, in SI, to show beside the estimates.
            full: Whether to add the sampling intervals, the hand's matrices, the contrasts, the rig and each check.

        Returns:
            The text.
        """
        text = summary_text(self, level, truth) if full else brief_text(self, level, truth, "summary(full=True)")
        return "\n".join([text, *map(warning_text, shown_warnings(self, full=full))])

    def plot(self, level: float = 0.95, *, truth: Mapping[str, float] | None = None) -> "Figure":
        """The arm with its stiffness ellipse, the measured and the predicted load, and the estimates with their intervals.

        Args:
            level: The confidence level, from 0 to 1.
            truth: Known values by name, in SI, to mark.

        Returns:
            A matplotlib figure, which a notebook shows and `savefig` writes.
        """
        from armid.reporting.overviews import fit_figure

        return fit_figure(self, level=level, truth=truth)

    @system_faults()
    def predict(self, recording: Recording) -> Prediction:
        """Score this fit on other data: the load that it predicts from their motion. Nothing is fitted but offsets.

        The recording is smoothed and windowed as this fit's was, and corrected for the same flaws of the rig.

        Args:
            recording: Of the same limb. If this fit has several cells, each trial needs the labels of one.

        Returns:
            A `Prediction`, whose `vaf` is the score.
        """
        return predict(self, recording)

    @system_faults()
    def design(self, cell: str | None = None) -> Design:
        """The experiment as it was fitted, for `simulate`, `validate` and `optimize` to start from.

        The subject has the fitted inertia, K and B, and the motor noise that leaves the same residual. The protocol, the
        robot and the sensors' noise are estimated from the first cell's trials.

        Args:
            cell: The cell whose K and B the subject gets, at its condition's postures. By default the first.

        Returns:
            A `Design`. Its `to_toml()` shows what was estimated.
        """
        return design_like(self, cell)

    @system_faults()
    def export(self, path: PathLike, cell: str | None = None) -> None:
        """Write the fitted limb for another program. A warning, and a note in the file, say what it cannot hold.

        Args:
            path: Ending in .xml for MuJoCo's MJCF, in .urdf, or in .mat for MATLAB.
            cell: The condition or posture to take, where the fit has several.
        """
        export(self, path, cell)

    def state_space(self, cell: str | None = None) -> "StateSpace":
        """The limb as a linear system from the load to the displacement, about the fitted posture.

        The state is the displacement followed by its velocity. A fitted gravity adds its gradient to K.

        Args:
            cell: The condition or posture to take, where the fit has several.

        Returns:
            A `scipy.signal.StateSpace`, from N m to rad or, for a fit at the hand, from N to m.
        """
        from scipy.signal import StateSpace

        subject = subject_of(self, cell)
        warn_of(state_space_omissions(subject))
        return StateSpace(*state_space_matrices(subject))

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The whole fit but its traces.

        Args:
            level: The confidence level, from 0 to 1.

        Returns:
            What `armid fit --json` prints.
        """
        return as_dict(self, level)

    def save(self, path: PathLike) -> None:
        """Write the whole fit, with its traces, for `load`.

        Args:
            path: The JSON file.
        """
        write_files({Path(path): as_json(self)}, self.inputs)

    @staticmethod
    def load(path: PathLike) -> "Fit":
        """Read a saved fit.

        Args:
            path: What `save` wrote, or what `armid fit --json` printed, which lacks only the traces.

        Returns:
            The fit.
        """
        return as_fit(load(path))

    def _repr_html_(self) -> str:
        note = " ".join([*variation_sentences(self), interval_note(self), reflex_note(self)])
        return html_table(" ".join(opening_sentences(self)), notebook_table(self, 0.95), shown_warnings(self), note)


def as_fit(estimates: FitData) -> Fit:
    return Fit(**{field.name: getattr(estimates, field.name) for field in fields(estimates)})
