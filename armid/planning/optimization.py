"""`armid.optimize`: the protocol with the smallest worst relative error within given limits."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.optimize import differential_evolution

from armid.analyses.estimating import estimate, prepare
from armid.arrays import Array, Pair
from armid.errors import ArmidError, system_faults
from armid.estimation.methods.linear import best_linear
from armid.parallel import in_parallel
from armid.planning.cramer_rao import cramer_rao, fits_its_reflex
from armid.planning.forecast import Forecast
from armid.planning.search_space import Family, Limits, families, peak_command
from armid.planning.starting import DesignOrFit, starting_design
from armid.planning.validation import Validation, validate
from armid.simulation.design import Design
from armid.simulation.experiment import check_seed, simulate
from armid.tables import aligned

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOULDER_DEG, ELBOW_DEG = (20.0, 100.0), (45.0, 120.0)
_CONFIRMING_RUNS = 60
_SEARCH_RATE = 250.0  # Hz; the search runs on coarser samples with the same noise per second
_IMPOSSIBLE = 1e6


@dataclass(frozen=True, eq=False, repr=False)
class Optimization:
    """What `optimize` returns.

    Attributes:
        before: The `Forecast` of the given design; None if that could not be fitted at all.
        after: That of the better one.
    """

    before: Forecast | None
    after: Forecast

    @property
    def design(self) -> Design:
        """The better design."""
        return self.after.design

    def waveform(self) -> pd.DataFrame:
        """The robot's commands for every trial, in N, m or N m in the recording's frame, without the steady load."""
        table = simulate(
            self.design.quiet.changed({"measurement.command": True, "measurement.labels": True})
        ).to_frame()
        return table.filter(["trial", "time", "posture", "perturbation", "command1", "command2"])

    def _compared(self) -> Validation:
        named = (("given", self.before), ("optimised", self.after))
        return Validation(tuple(replace(own, name=name, series=name) for name, own in named if own), None)

    def plot(self) -> "Figure":
        """A matplotlib figure of both designs' errors and coverage."""
        return self._compared().plot()

    def __repr__(self) -> str:
        return repr(self._compared()).replace("Validation of", "Optimization:", 1)

    def _repr_html_(self) -> str:
        return self._compared()._repr_html_()

    def summary(self) -> str:
        """Both designs' worst error and demands, and the new [protocol] and [fit], as text."""
        rows = [
            [
                "",
                "worst error",
                "in",
                "trials",
                "seconds",
                f"peak {self.after.bound.demands.force_unit}",
                "excursion, cm",
            ]
        ]
        for name, forecast in (("given", self.before), ("optimised", self.after)):
            if forecast and forecast.tally.fitted:
                table, demands = forecast.table(), forecast.bound.demands
                worst = f"{forecast.worst:.1%}", str((table["rmse"] / table["scale"]).idxmax())
                costs = f"{demands.duration:.4g}", f"{demands.force:.3g}", f"{100 * demands.excursion:.1f}"
                rows.append([name, *worst, str(forecast.design.protocol.trials), *costs])
        sections = self.design.to_toml().split("\n\n")
        shown = "\n\n".join(part.strip() for part in sections if part.startswith(("[protocol]", "[fit]")))
        basis = f"Errors are shares of scale, over {self.after.runs} simulated experiments."
        hopeless = "\nNo protocol within these limits determines every parameter. Allow more force, excursion or time."
        return f"{aligned(rows)}\n{basis}{hopeless * bool(self.after.worst > 1)}\n\n{shown}"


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
    """Change `[protocol]` and `[fit]` to make the largest error, as a share of scale, smallest.

    Each family of protocols is searched by its predicted error, and the winners are compared by simulation.

    Args:
        design: A `Design`, a dictionary or file like it, or a pilot's `Fit` or saved fit.
        max_force: The peak force in N, or torque in N m. By default the design's own, as are the next two.
        max_excursion: The hand's peak excursion in m.
        max_time: The total time of all trials in s.
        shoulder_deg: The (lowest, highest) shoulder angle of a posture, in degrees.
        elbow_deg: The same for the elbow.
        keep: What to leave as it is: "postures", "kind", or both.
        seed: Of the search and the noise.
        jobs: Worker processes, as for `validate`.
        progress: Whether to show a bar on a terminal.

    Returns:
        An `Optimization`, whose `design` is the better one.
    """
    check_seed(seed)
    given = starting_design(design)
    if set(keep) - {"postures", "kind"} or given.protocol.amplitude == 0:
        raise ArmidError('keep may hold only "postures" and "kind", and [protocol] amplitude must be above 0.')
    if given.protocol.kind == "reach" or given.protocol.catch_trials or given.fit.profile or given.model.vary:
        raise ArmidError(
            "reaches, catch trials, profiles and curves are not optimised. Compare them with validate --sweep."
        )
    if given.model.reflex and not fits_its_reflex(given):
        raise ArmidError(
            "a design is optimised for the reflex that its subject has. Give [subject] reflex_stiffness or reflex_damping, "
            'and [model] reflex without "stretch".'
        )
    if given.protocol.joints == 1:
        raise ArmidError("only designs for two links are optimised. Compare those for one joint with validate --sweep.")
    own, postures = cramer_rao(given).demands, np.array(given.protocol.postures_deg)
    usual = [
        (min(low, angles.min()), max(high, angles.max()))
        for (low, high), angles in zip((SHOULDER_DEG, ELBOW_DEG), postures.T, strict=True)
    ]
    limits = Limits(
        force=own.force if max_force is None else max_force,
        excursion=own.excursion if max_excursion is None else max_excursion,
        duration=own.duration if max_time is None else max_time,
        shoulder_deg=shoulder_deg or usual[0],
        elbow_deg=elbow_deg or usual[1],
    )
    # The robot is not asked for more than before either, unless the limit on force was raised.
    strongest = math.inf if given.protocol.drive == "position" else max_force or peak_command(given)
    tasks = [(family, strongest, seed) for family in families(given, limits, keep)]
    found = [best for best in in_parallel(_search, tasks, len(tasks), jobs, "searching" if progress else None) if best]
    found.sort(key=lambda best: best[0])

    def confirmed(candidate: Design) -> Forecast | None:
        try:
            return validate(candidate, runs=_CONFIRMING_RUNS, seed=seed, jobs=jobs, progress=progress).designs[0]
        except ArmidError:
            return None

    before = confirmed(given)
    forecasts = [confirmed(candidate) for error, candidate in found if error < 1.3 * found[0][0]] + [before]
    allowed = [f for f in forecasts if f and f.tally.fitted == f.runs and limits.admit(f.design, f.bound.demands)]
    if not allowed:
        raise ArmidError("no protocol within these limits identifies the arm. Allow more force, excursion or time.")
    return Optimization(before, min(allowed, key=lambda forecast: forecast.worst))


def _search(task: tuple[Family, float, int]) -> tuple[float, Design] | None:
    """The family's best design at the largest amplitude that the limits allow, and its predicted worst error."""
    family, strongest, seed = task

    def cost(point: Array) -> float:
        try:
            return _predicted(_coarse(family.design(point)), family.limits, strongest)[0]
        except ArmidError:
            return _IMPOSSIBLE

    cube = [(0, 1)] * family.dimensions
    result = differential_evolution(cost, cube, popsize=4, maxiter=10, tol=0.02, polish=False, seed=seed % 2**32)
    if result.fun >= _IMPOSSIBLE:
        return None
    design = family.design(result.x)
    try:
        for _ in range(4):
            error, amplitude = _predicted(design, family.limits, strongest)
            design = design.changed({"protocol.amplitude": float(f"{0.995 * amplitude:.3g}")})
    except ArmidError:
        return None
    return error, design


def _coarse(design: Design) -> Design:
    sensors = design.measurement
    rate = min(sensors.rate, max(_SEARCH_RATE, 8 * design.fit.cutoff))
    keys = (f"{signal}_{fault}" for signal in ("position", "force") for fault in ("noise", "resolution"))
    quieter = {f"measurement.{key}": getattr(sensors, key) * math.sqrt(rate / sensors.rate) for key in keys}
    return design.changed(quieter | {"measurement.rate": rate})


def _predicted(design: Design, limits: Limits, strongest: float) -> tuple[float, float]:
    """The worst relative error, bias included, at the amplitude that just meets the limits; and that amplitude."""
    amplitude = design.protocol.amplitude * min(strongest / peak_command(design), 1)
    design = design.changed({"protocol.amplitude": amplitude})
    bound = cramer_rao(design, as_fitted=True)
    gain = min(limits.headroom(design, bound.demands), strongest / peak_command(design))
    if gain <= 0:
        raise ArmidError("the steady load alone is above the limit on force.")
    is_biased = design.breaks_model and not design.model.reflex  # a reflex's fit is too slow to search with
    bias = _without_noise(design) - bound.truth if is_biased else 0.0
    return float((np.hypot(bound.errors / gain, bias) / bound.scales).max()), gain * amplitude


def _without_noise(design: Design) -> Array:
    """The estimates. A sound rig is not searched for flaws, which on data that misfit takes seconds."""
    recording = simulate(design.quiet)
    return estimate(recording).fit.values if design.has_flawed_rig else best_linear(prepare(recording)).estimate.values
