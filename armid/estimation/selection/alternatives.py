"""Alternative terms: the ways in which a living limb departs from one K and one B, as columns to test.

Each column is built from the fitted K or B, so that its coefficient is a share of that matrix.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array, rms
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import TrialSet
from armid.estimation.selection.candidates import Candidate
from armid.mechanics.regressor import Motion
from armid.model.model import Model
from armid.model.terms import Term, regressor_of
from armid.rig.muscle import MUSCLE
from armid.signals.lagging import History, filtered


@dataclass(frozen=True)
class ColumnLabel:
    """What a column stands for: its alternative term, its `kind` there, and the lag in s of a delayed one."""

    alternative: "Alternative"
    kind: str = ""
    lag: float = 0.0


@dataclass(frozen=True, eq=False)
class FittedLimb:
    """One trial set with the stiffness and the damping (axes, axes) that were fitted to it."""

    model: Model
    trial_set: TrialSet
    stiffness: Array
    damping: Array

    @property
    def equations(self) -> Equations:
        return self.trial_set.equations

    @functools.cached_property
    def displacement(self) -> Array:
        """(axes, rows), counted from the mean trial, or else from where the limb rests."""
        equations = self.equations
        if equations.mean_subtracted:
            return equations.segments.less_mean_trial(equations.position, 1)
        if equations.is_continuous:
            return equations.position - np.median(equations.position, axis=1, keepdims=True)
        return equations.segments.from_start(equations.position)

    @functools.cached_property
    def usual_displacement(self) -> Array:
        """Its root mean square on each axis, (axes, 1)."""
        return _rms_by_axis(self.displacement)

    @functools.cached_property
    def usual_speed(self) -> Array:
        return _rms_by_axis(self.rate_of(self.displacement))

    def rate_of(self, values: Array) -> Array:
        """Return the central difference of `values` (axes, rows), per s."""
        return filtered(values, self.equations.segments, np.array([0.5, 0, -0.5]) / self.equations.interval, -1)


def _rms_by_axis(values: Array) -> Array:
    return np.sqrt(np.mean(np.square(values), axis=1, keepdims=True)) + 1e-12


class Alternative:
    """A term that the model lacks and the limb may have. It gives its columns by one of three methods.

    They differ in how the columns get their instrument, which must be free of the trial's own motor noise.

    Attributes:
        name: Its name.
        phrase: What a message calls it.
        check: The check of the model that it is reported under.
        warning_code: The code of the warning if that check fails.
        mimics_rig: Whether, on one axis, effects of the rig can stand in for it throughout the band.
        scans_lags: Whether its candidates are one term at evenly spaced lags on a log scale.
    """

    name: str
    phrase: str
    check: str
    warning_code: str
    mimics_rig = False
    scans_lags = False

    def linear_columns(self, limb: FittedLimb) -> dict[ColumnLabel, Array]:
        """Return columns (axes, rows) that are linear in the motion. They are instrumented as the model's own are."""
        return {}

    def nonlinear_columns(self, limb: FittedLimb, displacement: Array) -> dict[ColumnLabel, Array]:
        """Return columns (axes, rows) of a `displacement`. Their instrument is the same function of the predicted one."""
        return {}

    def stiffness_factors(self, trial_set: TrialSet) -> dict[ColumnLabel, Array]:
        """Return factors (rows,) on K. Each multiplies K's column and its instrument, once those are whitened."""
        return {}

    def candidates(self, labels: Mapping[int, ColumnLabel]) -> list[Candidate]:
        """Return its forms, given its columns by their index. By default each `kind` is one."""
        by_kind: dict[str, list[int]] = {}
        for index, label in labels.items():
            by_kind.setdefault(label.kind, []).append(index)
        return [Candidate(self, tuple(columns), comparisons=len(by_kind)) for columns in by_kind.values()]

    def shift(self, coefficients: Array, shifts: Array) -> float:
        """Return how much it matters, from its fitted `coefficients` and how far they move each parameter."""
        return float(np.abs(shifts).max())


class DelayedResponse(Alternative):
    """A reflex or a voluntary correction: K q(t − d) and B q̇(t − d), at each of many lags d."""

    name = check = warning_code = "delayed_response"
    phrase = "a delayed response of the subject"
    mimics_rig = True
    scans_lags = True

    LAGS = np.geomspace(0.02, 0.3, 12)  # s
    INDEPENDENT_LAGS = 4  # Neighbouring lags are nearly one test.
    SHORTEST_REFLEX = 0.03  # s. A shorter lag can mimic any effect of the rig, and the limb's own K, B and inertia too.
    SHORT_LAG_IMPLAUSIBILITY = 4.0
    LONGEST_REFLEX = 0.15  # s. A later response is not tried on the velocity.
    SHORTEST_CORRECTION = (
        0.08  # s. A voluntary correction need not have the shape of K, so it also gets a uniform spring.
    )

    def linear_columns(self, limb: FittedLimb) -> dict[ColumnLabel, Array]:
        decimated = limb.equations.decimated
        motion = np.concatenate([decimated.motion.position, decimated.motion.velocity])
        position, velocity = np.split(
            filtered(motion, decimated.inner, decimated.kernel, -(len(decimated.kernel) // 2)), 2
        )
        spring = limb.stiffness @ position
        damper = limb.damping @ velocity
        uniform_spring = np.abs(limb.stiffness).max() * position

        now = limb.equations.smoother.centres
        segment_start = decimated.inner.start[decimated.inner.segment_of[now]]
        columns = {}
        for lag in self.LAGS.tolist():
            then = np.maximum(now - round(lag / decimated.step), segment_start)
            columns[ColumnLabel(self, "stiffness", lag)] = spring.take(then, axis=1)
            if lag < self.LONGEST_REFLEX:
                columns[ColumnLabel(self, "damping", lag)] = damper.take(then, axis=1)
            if lag > self.SHORTEST_CORRECTION and not limb.model.limb.has_one_axis:
                columns[ColumnLabel(self, "uniform", lag)] = uniform_spring.take(then, axis=1)
        return columns

    def candidates(self, labels: Mapping[int, ColumnLabel]) -> list[Candidate]:
        by_lag: dict[float, list[int]] = {}
        for index, label in labels.items():
            by_lag.setdefault(label.lag, []).append(index)
        lags = list(by_lag)
        candidates = []
        for position, lag in enumerate(lags):
            neighbours: list[int] = []
            for near_lag in lags[max(position - 1, 0) : position + 2]:
                neighbours += by_lag[near_lag]
            implausibility = self.SHORT_LAG_IMPLAUSIBILITY if lag < self.SHORTEST_REFLEX else 1.0
            candidates.append(
                Candidate(self, tuple(by_lag[lag]), tuple(neighbours), self.INDEPENDENT_LAGS, implausibility)
            )
        return candidates


class Nonlinearity(Alternative):
    """A spring that gives out at half the usual displacement a, or a friction that does at a fifth of the usual speed v:

    K (a / 2) tanh(2 Δq / a),   or   diag(B) v tanh(5 q̇ / v)
    """

    name = check = warning_code = "nonlinear"
    phrase = "a nonlinear limb"

    def nonlinear_columns(self, limb: FittedLimb, displacement: Array) -> dict[ColumnLabel, Array]:
        reach, speed = limb.usual_displacement, limb.usual_speed
        softening = limb.stiffness @ (reach / 2 * np.tanh(2 * displacement / reach))
        friction = np.diag(limb.damping)[:, None] * speed * np.tanh(5 * limb.rate_of(displacement) / speed)
        return {ColumnLabel(self, "softening"): softening, ColumnLabel(self, "friction"): friction}


class Drift(Alternative):
    """K rises or falls over the trials: it is multiplied by a factor from −0.5 in the first cluster to 0.5 in the last."""

    name = check = warning_code = "drift"
    phrase = "a drift of K"

    def stiffness_factors(self, trial_set: TrialSet) -> dict[ColumnLabel, Array]:
        bounds = trial_set.bounds
        cluster_middles = (bounds[1:] + bounds[:-1]) / 2 / bounds[-1]
        return {ColumnLabel(self): np.repeat(cluster_middles - 0.5, np.diff(bounds))}

    def shift(self, coefficients: Array, shifts: Array) -> float:
        """Drift leaves the mean K where it is, so what counts is how far K is from that at either end."""
        return abs(float(coefficients[0])) / 2


class StretchResponse(Alternative):
    """One joint's stretch reflex, which answers only a rising or only a falling position, and sluggishly.

    Each side's velocity passes through twitches u exp(1 − u), with u = (t − latency) / (peak − latency).
    """

    name = "stretch"
    check = warning_code = DelayedResponse.check
    phrase = "a stretch reflex"

    LATENCY = 0.04  # s
    PEAKS = (0.07, 0.1, 0.16)  # s after the stretch
    TWITCH_LENGTH = 0.6  # s

    def nonlinear_columns(self, limb: FittedLimb, displacement: Array) -> dict[ColumnLabel, Array]:
        if not limb.model.limb.has_one_axis:
            return {}
        equations = limb.equations
        velocity = limb.rate_of(displacement)
        stretches = {"rising": np.maximum(velocity, 0), "falling": np.minimum(velocity, 0)}
        time = np.arange(0, self.TWITCH_LENGTH, equations.interval)
        columns = {}
        for peak in self.PEAKS:
            rise = np.maximum(time - self.LATENCY, 0) / (peak - self.LATENCY)
            twitch = rise * np.exp(1 - rise) * equations.interval
            for side, stretch in stretches.items():
                columns[ColumnLabel(self, side, peak)] = limb.stiffness @ filtered(
                    stretch, equations.segments, twitch, 0
                )
        return columns


class ChangeWithinTrial(Alternative):
    """K changes over each trial: it is multiplied by cosines of one to four half periods.

    Under a pulse, time and displacement go together, so this could stand in for any other explanation. It therefore takes no
    part in stepwise selection, and `model_checks.py` tests it last.
    """

    name = check = warning_code = "lack_of_fit"
    phrase = "a K that changes within the trial"

    COSINES = 4

    def stiffness_factors(self, trial_set: TrialSet) -> dict[ColumnLabel, Array]:
        segments = trial_set.equations.segments
        steps = segments.steps - segments.first.min()
        cosines = self.cosines(np.arange(steps.max() + 1) / steps.max())
        return {ColumnLabel(self, f"cosine {count}"): cosine[steps] for count, cosine in enumerate(cosines, 1)}

    def cosines(self, phase: Array) -> Array:
        """Return (cosines, times), at times that go from 0 at the trial's start to 1 at its end."""
        return np.cos(np.pi * np.outer(np.arange(1, self.COSINES + 1), phase))

    def candidates(self, labels: Mapping[int, ColumnLabel]) -> list[Candidate]:
        return []

    def shift(self, coefficients: Array, shifts: Array) -> float:
        """Return the most that K differs from its mean during the trial."""
        return float(np.abs(coefficients @ self.cosines(np.linspace(0, 1))).max())


class LaggingDamping(Alternative):
    """What a lag τ of the muscles would add to the load of B, in a fit that has none.

    The limb's own inertia absorbs the part that is linear in τ, so no column that is linear in τ could test for it. The
    columns are therefore the whole load at each of three lags. The load at any other lag is the cubic through those and
    through 0, so that the three coefficients lie on a curve.

    It takes no part in stepwise selection. `estimation/muscle/likelihood.py` follows that curve.
    """

    name = check = warning_code = "series_elastic"
    phrase = MUSCLE.phrase

    LAGS = np.array([0.005, 0.01, 0.02])  # s

    def linear_columns(self, limb: FittedLimb) -> dict[ColumnLabel, Array]:
        equations = limb.equations
        if "damping" not in limb.model.terms or equations.rig.effects_in_limb or equations.swings_freely:
            return {}
        motion = equations.decimated.motion
        assert motion.past
        damper = limb.damping @ motion.velocity
        columns = {}
        for lag in self.LAGS.tolist():
            added_load = motion.past.lagged(damper, MUSCLE.shares_by_lag(lag)) - damper
            columns[ColumnLabel(self, lag=lag)] = equations.smoother.smoothed(added_load)
        return columns

    def coefficients(self, lags: Array) -> Array:
        """Return the coefficients of its columns, (lags, columns), for these lags in s."""
        powers = np.arange(1, len(self.LAGS) + 1)
        return lags[:, None] ** powers @ np.linalg.inv(self.LAGS[:, None] ** powers)

    def candidates(self, labels: Mapping[int, ColumnLabel]) -> list[Candidate]:
        return []


class OmittedTerm(Alternative):
    """One of the limb's own terms that `is_checked_for` and is not in the model, at its usual nonlinear values."""

    warning_code = "lack_of_fit"

    def __init__(self, term: Term) -> None:
        self.term = term
        self.name = self.check = term.name
        self.phrase = f"a {term.phrase or term.name}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OmittedTerm) and other.term is self.term

    def __hash__(self) -> int:
        return hash(self.term)

    def nonlinear_columns(self, limb: FittedLimb, displacement: Array) -> dict[ColumnLabel, Array]:
        """Each column is scaled to the size of K's, so that its coefficient is a share of K as the others' are."""
        measured = self._columns(limb, limb.displacement)
        size_of_stiffness = rms(limb.stiffness @ limb.displacement)
        columns = {}
        for name, column, of_measured in zip(self.term.names, self._columns(limb, displacement), measured, strict=True):
            columns[ColumnLabel(self, name)] = column * size_of_stiffness / max(rms(of_measured), 1e-150)
        return columns

    def _columns(self, limb: FittedLimb, displacement: Array) -> Array:
        equations = limb.equations
        rest = equations.position - limb.displacement
        velocity = limb.rate_of(rest + displacement)
        past = History(equations.segments, equations.interval)
        motion = Motion(
            rest + displacement, velocity, limb.rate_of(velocity), equations.time, past=past, rest=lambda: rest
        )
        return regressor_of(self.term, motion, {parameter.name: parameter.usual for parameter in self.term.nonlinear})

    def candidates(self, labels: Mapping[int, ColumnLabel]) -> list[Candidate]:
        return [Candidate(self, tuple(labels))]


DRIFT = Drift()
CHANGE_WITHIN_TRIAL = ChangeWithinTrial()
LAGGING_DAMPING = LaggingDamping()
ALTERNATIVES: list[Alternative] = [
    DelayedResponse(),
    Nonlinearity(),
    DRIFT,
    StretchResponse(),
    CHANGE_WITHIN_TRIAL,
    LAGGING_DAMPING,
]


def alternatives_to(model: Model) -> list[Alternative]:
    """Return the alternative terms that a fit of this model is tested for. Without a K there are none."""
    if not model.stiffness:
        return []
    omitted = [term for term in model.limb.terms.values() if term.is_checked_for and term.name not in model.terms]
    return [*ALTERNATIVES, *map(OmittedTerm, omitted)]
