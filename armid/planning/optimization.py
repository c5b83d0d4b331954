"""`armid.optimize`: the protocol with the smallest worst relative error within given limits."""

import math
import textwrap
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from armid.analyses.fitting import fit
from armid.arrays import Pair
from armid.errors import ArmidError, system_faults
from armid.parallel import in_parallel
from armid.planning.cramer_rao import cramer_rao, fits_its_reflex
from armid.planning.forecast import PERCENTAGES, Forecast
from armid.planning.search import SearchTask, search_family
from armid.planning.search_space import Limits, peak_command, protocol_families
from armid.planning.validation import DesignOrFit, Validation, list_worst_errors, load_design, validate
from armid.results.budget import lag_advice
from armid.results.summary import WIDTH
from armid.simulation.design import Design
from armid.simulation.experiment import check_seed, simulate
from armid.tables import align_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The postures that are allowed unless the caller says otherwise. Each range is widened to hold the design's postures.
_DEFAULT_SHOULDER_DEG = (20.0, 100.0)
_DEFAULT_ELBOW_DEG = (45.0, 120.0)
_SHORTLIST_RATIO = 1.3  # predictions are approximate, so any within this factor of the best is simulated too
_CONFIRMING_RUNS = 60  # simulated experiments for each design on the shortlist, which know an error to about 9%


@dataclass(frozen=True, eq=False, repr=False)
class Optimization:
    """What `optimize` returns.

    Attributes:
        before: The `Forecast` of the given design; None if that could not be fitted at all.
        after: The `Forecast` of the better design.
    """

    before: Forecast | None
    after: Forecast

    @property
    def design(self) -> Design:
        """The better design."""
        return self.after.design

    def waveform(self) -> pd.DataFrame:
        """Return the robot's commands for every trial, in N, m or N m in the recording's frame, without the steady load."""
        with_commands = self.design.quiet.changed({"measurement.command": True, "measurement.labels": True})
        table = simulate(with_commands).to_frame()
        commands = [column for column in table.columns if column.startswith("command")]
        return table.filter(["trial", "time", "posture", "perturbation", *commands])

    def plot(self) -> "Figure":
        """Return a matplotlib figure of both designs' errors and coverage."""
        return self._comparison().plot()

    def __repr__(self) -> str:
        return f"<Optimization: {list_worst_errors(self._comparison().designs)}>"

    def _repr_html_(self) -> str:
        return self._comparison()._repr_html_()

    def summary(self) -> str:
        """Return both designs' worst error and demands, and the new [protocol] and [fit], as text."""
        force_unit = self.after.bound.demands.force_unit
        headings = ["", "worst error", "in", "trials", "seconds", f"peak {force_unit}", "excursion, cm"]
        rows = [_summary_row(forecast) for forecast in self._comparison().designs if forecast.tally.fitted]
        lines = [
            align_columns([headings, *rows]),
            f"{PERCENTAGES} They are from {self.after.runs} simulated experiments.",
        ]
        if self.after.worst > 1:
            lines.append(
                "No protocol within these limits determines every parameter. Allow more force, excursion or time."
            )
        lag_in_doubt = lag_advice(fit(simulate(self.design)))
        if lag_in_doubt:
            lines.append(textwrap.fill(lag_in_doubt, WIDTH))
        sections = self.design.to_toml().split("\n\n")
        new_sections = [section.strip() for section in sections if section.startswith(("[protocol]", "[fit]"))]
        return "\n".join(lines) + "\n\n" + "\n\n".join(new_sections)

    def _comparison(self) -> Validation:
        """Return the forecasts side by side, named "given" and "optimised"."""
        forecasts = []
        for name, forecast in (("given", self.before), ("optimised", self.after)):
            if forecast is not None:
                forecasts.append(replace(forecast, name=name, series=name))
        return Validation(tuple(forecasts), swept_key=None)


def _summary_row(forecast: Forecast) -> list[str]:
    demands = forecast.bound.demands
    return [
        forecast.name,
        f"{forecast.worst:.1%}",
        str(forecast.relative_errors.idxmax()),
        str(forecast.design.protocol.trials),
        f"{demands.duration:.4g}",
        f"{demands.force:.3g}",
        f"{100 * demands.excursion:.1f}",
    ]


@system_faults()
def optimize(
    design: DesignOrFit,
    *,
    max_force: float | None = None,
    max_excursion: float | None = None,
    max_time: float | None = None,
    shoulder_deg: Pair | None = None,
    elbow_deg: Pair | None = None,
    keep: Collection[str] = (),
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = False,
) -> Optimization:
    """Change `[protocol]` and `[fit]` to minimise the relative error of the worst parameter.

    Each family of protocols is searched by its predicted error, and the winners are compared by simulation.

    Args:
        design: A `Design`, a dictionary or file like it, or a pilot's `Fit` or saved fit.
        max_force: The peak force in N, or torque in N m. By default the design's own, as are the next two.
        max_excursion: The hand's peak excursion in m.
        max_time: The total time of all trials in s.
        shoulder_deg: The (lowest, highest) shoulder angle of a posture, in degrees.
        elbow_deg: The same for the elbow.
        keep: What to leave as it is: "postures", "kind", or both.
        seed: The random seed of the search and the noise.
        jobs: Worker processes, as for `validate`.
        progress: Whether to show a bar on a terminal.

    Returns:
        An `Optimization`, whose `design` is the better one.
    """
    check_seed(seed)
    given = load_design(design)
    _check_optimisable(given, keep)

    demands = cramer_rao(given).demands
    shoulders_deg, elbows_deg = zip(*given.protocol.postures_deg, strict=True)
    limits = Limits(
        force=demands.force if max_force is None else max_force,
        excursion=demands.excursion if max_excursion is None else max_excursion,
        duration=demands.duration if max_time is None else max_time,
        shoulder_deg=shoulder_deg or _widen(_DEFAULT_SHOULDER_DEG, shoulders_deg),
        elbow_deg=elbow_deg or _widen(_DEFAULT_ELBOW_DEG, elbows_deg),
    )
    max_command = _command_limit(given, max_force)
    tasks = [SearchTask(family, max_command, seed) for family in protocol_families(given, limits, keep)]
    shortlist = _search_for_shortlist(tasks, jobs, progress)

    before = _confirm(given, seed, jobs, progress)
    forecasts = [_confirm(candidate, seed, jobs, progress) for candidate in shortlist]
    return Optimization(before, _choose_best([*forecasts, before], limits))


def _check_optimisable(design: Design, keep: Collection[str]) -> None:
    protocol = design.protocol
    if set(keep) - {"postures", "kind"} or protocol.amplitude == 0:
        raise ArmidError('keep may hold only "postures" and "kind", and [protocol] amplitude must be above 0.')
    if protocol.kind == "reach" or protocol.catch_trials or design.fit.profile or design.model.vary:
        raise ArmidError(
            "reaches, catch trials, profiles and curves are not optimised. Compare them with validate --sweep."
        )
    if design.model.reflex and not fits_its_reflex(design):
        raise ArmidError(
            "a design is optimised for the reflex that its subject has. Give [subject] reflex_stiffness or reflex_damping, "
            'and [model] reflex without "stretch".'
        )
    if design.subject.limb.axes != ("shoulder", "elbow"):  # the joints whose angles the search chooses
        raise ArmidError("only designs for two links are optimised. Compare those for one joint with validate --sweep.")


def _widen(angle_range: Pair, angles: Collection[float]) -> Pair:
    """Return the smallest range that holds both this one and the angles."""
    low, high = angle_range
    return min(low, *angles), max(high, *angles)


def _command_limit(given: Design, max_force: float | None) -> float:
    """Return the largest force or torque that the robot may be told to apply.

    It is asked for no more than in the given design, unless the caller set a limit. Under a position drive the command
    is no force, and has no limit but those on the subject.
    """
    if given.protocol.drive == "position":
        return math.inf
    return peak_command(given) if max_force is None else max_force


def _search_for_shortlist(tasks: list[SearchTask], jobs: int | None, progress: bool) -> list[Design]:
    """Search each family, and return the winners whose predicted error is near the smallest, the best first."""
    results = in_parallel(search_family, tasks, len(tasks), jobs, "searching" if progress else None)
    winners = [winner for winner in results if winner is not None]
    if not winners:
        return []
    winners.sort(key=lambda winner: winner.predicted_error)
    error_limit = _SHORTLIST_RATIO * winners[0].predicted_error
    return [winner.design for winner in winners if winner.predicted_error < error_limit]


def _confirm(design: Design, seed: int, jobs: int | None, progress: bool) -> Forecast | None:
    """Return the design's forecast by simulation, or None if it cannot be fitted."""
    try:
        return validate(design, runs=_CONFIRMING_RUNS, seed=seed, jobs=jobs, progress=progress).designs[0]
    except ArmidError:
        return None


def _choose_best(forecasts: list[Forecast | None], limits: Limits) -> Forecast:
    """Return the forecast with the smallest worst error, of those that keep the limits and had no failed fit."""
    acceptable = []
    for forecast in forecasts:
        if forecast is not None and not forecast.failed and limits.admit(forecast.design, forecast.bound.demands):
            acceptable.append(forecast)
    if not acceptable:
        raise ArmidError("no protocol within these limits identifies the arm. Allow more force, excursion or time.")
    return min(acceptable, key=lambda forecast: forecast.worst)
