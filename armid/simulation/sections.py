"""The sections that only a design file has: [subject], [robot], [protocol] and [measurement].

Each checks its keys by themselves. The rules that involve several sections are in design.py.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from armid.arrays import Array, Matrix, Pair
from armid.errors import ArmidError
from armid.mechanics import muscles
from armid.mechanics.arm import Coordinate, Length
from armid.mechanics.regressor import DEFAULT_TERMS
from armid.model.limb import Limb
from armid.model.one_joint import ONE_JOINT
from armid.model.reflex import REFLEX_DELAY
from armid.model.two_link import TWO_LINK
from armid.settings import NonNegative, Settings, Within
from armid.setup import Delay, Mass, Rate

_NO_GAIN = ((0.0, 0.0), (0.0, 0.0))
_DEFAULT_HANDLE_MASS = 1.0  # kg, of a robot without links
_DEFAULT_POSTURES = ((45.0, 60.0),)  # degrees
_DEFAULT_REACH = ((35.0, 80.0), (60.0, 60.0))  # degrees, start and target
_DEFAULT_REACH_CATCH_TRIALS = 16  # to each target

_LARGEST_INERTIA = 50  # kg m², far above any limb's, so that a larger one is in the wrong unit
_LARGEST_DISPLACEMENT = 0.3  # m or rad; a larger amplitude under a position drive was most likely meant as a force
_FEWEST_HARMONICS = 2  # in the band, since a multisine needs one for each axis

Inertia: TypeAlias = tuple[float, float, float]  # a1+a4, a2 and a3 in kg m²
Latency = Annotated[float, Within(0.005, 1, "s")]
Count = Annotated[int, Within(1, 100_000)]
Seconds = Annotated[float, Within(0, 3600, "s")]
Degrees = Annotated[float, Within(-360, 360, "degrees")]
LengthError = Annotated[float, Within(-0.1, 0.1, "m")]
Posture: TypeAlias = tuple[Degrees, Annotated[float, Within(3, 177, "degrees")]] | tuple[Degrees]


def _check_inertia(inertia: Inertia) -> None:
    """Refuse two links whose inertia matrix is not positive definite in every posture."""
    a14, a2, a3 = inertia
    if not (0 < a14 < _LARGEST_INERTIA and 0 < a2 < _LARGEST_INERTIA and a3 * a3 < a14 * a2):
        raise ArmidError(
            f"inertia {list(inertia)} is not that of any arm. Give [a1+a4, a2, a3] in kg m², with the first two "
            "positive and a3² below their product."
        )


@dataclass(frozen=True, kw_only=True)
class Subject(Settings):
    """The `[subject]` section. A single number for `inertia` makes it one joint, whose matrices are single numbers too."""

    inertia: Inertia | Annotated[float, Within(1e-6, _LARGEST_INERTIA, "kg m²")] = (0.429, 0.143, 0.132)
    stiffness: Matrix | float = ((15.0, 6.0), (6.0, 16.0))  # N m/rad
    damping: Matrix | float = ((2.3, 0.9), (0.9, 2.4))  # N m s/rad
    # The time constant τ with which the damping acts through a tendon, as B s / (1 + τ s).
    muscle_lag: Annotated[float, Within(0, 0.2, "s")] = 0.0

    # The standard deviation of a random torque, low-pass filtered at 2 Hz: in N m, and as a share of the subject's torque.
    motor_noise: NonNegative = 0.1
    noise_per_torque: Annotated[float, Within(0, 1)] = 0.0
    # The standard deviation of K from trial to trial, as a share of it.
    stiffness_variability: Annotated[float, Within(0, 1)] = 0.0
    # The time in each trial at which K changes, and the factor by which it does.
    stiffness_change: tuple[Seconds, Annotated[float, Within(0, 20)]] | None = None
    # The share of K that is lost in a large displacement, and the displacement beyond which it is.
    softening: tuple[Annotated[float, Within(-5, 1)], Annotated[float, Within(0.01, 90, "degrees")]] | None = None
    # The change of K from the first trial to the last, as a share of it.
    drift: Annotated[float, Within(-2, 2)] = 0.0
    # The K that the subject learns. From the first trial on, K approaches it with a time constant of so many trials.
    learned_stiffness: Matrix | float | None = None
    learning_trials: Annotated[float, Within(0.1, 1e5)] = 10.0
    # The stiffness and damping between handle and limb: N/m and N s/m, or for one joint N m/rad and N m s/rad.
    grip: tuple[Annotated[float, Within(1, 1e7)], NonNegative] | None = None
    # Whether a reach's feedforward torque allows for the robot's force field.
    adapted: bool = True

    # Delayed feedback. A voluntary correction has the stiffness `correction_gain` × K.
    reflex_stiffness: Matrix | float = _NO_GAIN
    reflex_damping: Matrix | float = _NO_GAIN
    reflex_delay: Latency = 0.05
    correction_gain: NonNegative = 0.0
    correction_delay: Latency = 0.12

    # With a `wrist_stiffness`, the wrist is not braced.
    wrist_stiffness: Annotated[float, Within(0.1, 1e4, "N m/rad")] | None = None
    wrist_damping: Annotated[float, Within(0, 10, "N m s/rad")] = 0.1

    # With a `co_contraction`, muscles at that activation take the place of K and B.
    co_contraction: Annotated[float, Within(0.01, 1)] | None = None
    tendon_strain: Annotated[float, Within(0.001, 0.2)] = 0.04

    # A patient's joint, in a stretch or a swing. Its spring is slack at `rest_deg`, and `weight` is g1 in kg m. Passive tissue
    # adds 1 N m at each end of `range_deg`, and grows by a factor of e in every 1 / `tissue_rate` rad.
    rest_deg: Degrees = 0.0
    weight: Annotated[float, Within(-50, 50, "kg m")] = 0.0
    range_deg: tuple[Degrees, Degrees] | None = None
    tissue_rate: Annotated[float, Within(0.1, 30, "per rad")] = 5.0
    # Its spastic reflex, which has `reflex_delay` too. The gain, in N m/rad, varies between trials by a share of itself.
    threshold_gain: Annotated[float, Within(0, 1e3, "N m/rad")] = 0.0
    threshold_deg: Degrees = 0.0
    threshold_lead: Annotated[float, Within(0, 20, "s")] = 0.1
    reflex_side: Literal["rising", "falling"] = "rising"
    reflex_time_constant: Annotated[float, Within(0.005, 1, "s")] = 0.08
    reflex_variability: Annotated[float, Within(0, 1)] = 0.0

    def _check(self) -> None:
        if self.range_deg and self.range_deg[0] >= self.range_deg[1]:
            raise ArmidError(f"range_deg is {list(self.range_deg)}. Give the lower end first.")
        is_two_link = isinstance(self.inertia, tuple)
        if isinstance(self.inertia, tuple):
            _check_inertia(self.inertia)
        reflex_gains = [gain for gain in (self.reflex_stiffness, self.reflex_damping) if gain != _NO_GAIN]
        matrices = (self.stiffness, self.learned_stiffness or self.stiffness, self.damping, *reflex_gains)
        if any(isinstance(matrix, tuple) != is_two_link for matrix in matrices):
            raise ArmidError(
                "give inertia, damping, each stiffness and any reflex all as single numbers, for one joint, or all as lists."
            )
        has_default_impedance = self.stiffness == Subject.stiffness and self.damping == Subject.damping
        if self.co_contraction and not has_default_impedance:
            raise ArmidError("with co_contraction, muscles make the stiffness and damping. Remove those two keys.")
        if self.co_contraction and self.muscle_lag:
            raise ArmidError("with co_contraction, the muscles' tendons make the lag. Remove muscle_lag.")

    @property
    def limb(self) -> Limb:
        return TWO_LINK if isinstance(self.inertia, tuple) else ONE_JOINT

    @property
    def matrices(self) -> tuple[Array, Array]:
        """K and B, each (joints, joints): as given, or the muscles' linearisation."""
        if self.co_contraction:
            return muscles.joint_impedance(self.co_contraction, self.tendon_strain)
        return np.atleast_2d(self.stiffness), np.atleast_2d(self.damping)

    @property
    def lag_rate(self) -> float:
        """1 / `muscle_lag` in 1/s, or 0 for a subject with no lag."""
        return 1 / self.muscle_lag if self.muscle_lag else 0.0

    @property
    def has_reflex(self) -> bool:
        return bool(np.any(self.reflex_stiffness) or np.any(self.reflex_damping))

    @property
    def parameters(self) -> dict[str, float]:
        """The true inertia, K and B in SI, by the names that a fit gives them."""
        names: list[str] = []
        for term in DEFAULT_TERMS:
            names += self.limb.terms[term].names
        values = np.append(self.inertia, self.matrices).tolist()
        return dict(zip(names, values, strict=True))

    @property
    def reflex_parameters(self) -> dict[str, float]:
        """The reflex's true gains and delay in SI, by the names that a fit gives them."""
        names: list[str] = []
        for term in self.limb.reflex_terms.values():
            names += term.names
        names.append(REFLEX_DELAY.name)
        entry_count = len(self.limb.axes) ** 2  # a gain that is left out is a 2×2 zero, even for one joint
        stiffness = np.ravel(self.reflex_stiffness)[:entry_count].tolist()
        damping = np.ravel(self.reflex_damping)[:entry_count].tolist()
        return dict(zip(names, [*stiffness, *damping, self.reflex_delay], strict=True))

    @property
    def patient_parameters(self) -> dict[str, float]:
        """The true weight and reflex of a patient's joint in SI, by the names that a fit gives them."""
        names = ("threshold_gain", "threshold_lead", "reflex_time_constant")
        threshold = {"threshold_angle": float(np.radians(self.threshold_deg))}
        return {"g1": self.weight} | threshold | {name: getattr(self, name) for name in names}

    @property
    def softening_in_radians(self) -> Pair:
        """The share of K that softening takes, and the displacement in rad beyond which it does."""
        share, knee_deg = self.softening or (0.0, 1.0)  # with a share of 0, any knee but 0 will do
        return share, float(np.radians(knee_deg))

    def inertia_at(self, posture: Array) -> Array:
        """Return the true inertia matrix in kg m² at a posture in rad."""
        return self.limb.terms["inertia"].matrix(self.parameters, posture.tolist())

    def stiffness_by_trial(self, trials: int) -> Array:
        """Return K in each trial n from 0, (trials, joints, joints): learned + (first − learned) exp(−n / learning_trials)."""
        first = np.atleast_2d(self.stiffness)
        learned = first if self.learned_stiffness is None else np.atleast_2d(self.learned_stiffness)
        return learned + np.multiply.outer(np.exp(-np.arange(trials) / self.learning_trials), first - learned)

    def draw_stiffness_factors(self, trials: int, random: np.random.Generator) -> Array:
        """Return the factor on K in each trial: a linear drift about 1, times a log-normal draw with mean 1.

        A log-normal variable with mean 1 and standard deviation v has σ² = ln(1 + v²) and μ = −σ² / 2.
        """
        progress = (np.arange(trials) - (trials - 1) / 2) / max(trials - 1, 1)  # from −½ to ½
        trend = 1 + self.drift * progress
        sigma = np.sqrt(np.log1p(self.stiffness_variability**2))
        if sigma == 0:
            return trend
        return trend * random.lognormal(-(sigma**2) / 2, sigma, trials)

    def shifted(self, base: str, change: float) -> "Subject":
        """Return a copy with `change` added to the parameter named `base`. Muscles become their K and B."""
        values = self.parameters
        values[base] = values.get(base, 0) + change
        changes: dict[str, Any] = {"co_contraction": None}
        for term in DEFAULT_TERMS:
            entries = [values[name] for name in self.limb.terms[term].names]
            changes[term] = np.reshape(entries, np.shape(getattr(self, term)))
        return self.changed(changes)


@dataclass(frozen=True, kw_only=True)
class Robot(Settings):
    """The `[robot]` section: a mass and damper at the handle, carried by a two-link robot if `inertia` is given.

    For one joint, the mass is the actuator's inertia, and the units are those of rotation.
    """

    mass: Annotated[float, Within(0, 100, "kg")] | None = None
    damping: NonNegative = 5.0  # N s/m
    servo: tuple[NonNegative, NonNegative] = (4000.0, 75.0)  # N/m and N s/m, under a position drive
    friction: NonNegative = 0.0  # N, of Coulomb friction
    field: Matrix = _NO_GAIN  # N s/m: the force field is this times the hand's velocity
    stiffness_field: Matrix = _NO_GAIN  # N/m: a further force, this times the hand's displacement from its start
    inertia: Inertia | None = None
    lengths: tuple[Length, Length] | None = None
    base: tuple[Coordinate, Coordinate] | None = None

    def _check(self) -> None:
        if self.inertia:
            _check_inertia(self.inertia)
        link_keys = (self.inertia, self.lengths, self.base)
        if any(link_keys) and not all(link_keys):
            raise ArmidError("a two-link robot needs inertia, lengths and base. Give all three, or none.")

    @property
    def point_mass(self) -> float:
        """The mass at the handle in kg. Unless `mass` gives it, a robot whose links are described has none."""
        if self.mass is not None:
            return self.mass
        return 0.0 if self.inertia else _DEFAULT_HANDLE_MASS


@dataclass(frozen=True, kw_only=True)
class Protocol(Settings):
    """The `[protocol]` section. `amplitude` is in N, m or N m according to `drive`; times are in s."""

    kind: Literal["pulse", "step", "stochastic", "multisine", "reach", "stretch", "swing"] = "pulse"
    drive: Literal["force", "position", "torque"] = "force"
    postures_deg: tuple[Posture, ...] = _DEFAULT_POSTURES  # for a reach or a stretch, the start and then the targets
    directions: Annotated[int, Within(0, 360)] = 8  # of pulses or steps, evenly spaced
    waveforms: Count = 1  # of a stochastic input or a multisine
    speeds_deg: tuple[Annotated[float, Within(1, 2000, "degrees/s")], ...] = (15.0, 60.0, 120.0, 240.0)  # of stretches
    repeats: Count = 3
    unperturbed: Annotated[int, Within(0, 100_000)] | None = None
    amplitude: NonNegative = 6.0
    steady_load: Pair = (0.0, 0.0)  # N on the hand, or N m under a torque drive
    onset: Seconds = 0.15
    rise: Seconds = 0.03
    width: Seconds = 0.2  # from the start of a pulse's rise to the start of its fall
    duration: Annotated[float, Within(0.02, 3600, "s")] = 0.8  # of each trial
    band: Pair = (0.2, 8.0)  # Hz
    waveform_seed: Annotated[int, Within(0)] = 1

    def _check(self) -> None:
        if self.kind == "reach" and self.postures_deg == _DEFAULT_POSTURES:
            # This default depends on another key, so it is set here, as the last step of construction.
            object.__setattr__(self, "postures_deg", _DEFAULT_REACH)
        self._check_postures()
        if self.drive == "position" and self.amplitude > _LARGEST_DISPLACEMENT:
            raise ArmidError(
                f"amplitude is {self.amplitude:g}, which under a position drive is in m, or rad for one joint. Try 0.008."
            )
        if self.is_clinical:
            self._check_stretches_or_swings()
        elif self.is_continuous:
            self._check_band()
        else:
            self._check_pulses_or_steps()

    def _check_postures(self) -> None:
        if self.kind == "reach" and (len(self.postures_deg) < 2 or self.drive == "position"):
            raise ArmidError(
                "a reach needs a force or torque drive, and postures_deg with its start and then its targets."
            )
        if not self.postures_deg or len(set(self.postures_deg)) < len(self.postures_deg):
            raise ArmidError("postures_deg must list one or more different [shoulder, elbow] pairs.")

    def _check_stretches_or_swings(self) -> None:
        if len(self.postures_deg) != (2 if self.kind == "stretch" else 1) or self.joints != 1:
            example = (
                "its start and its end, as in [[35], [120]]" if self.kind == "stretch" else "its start, as in [[0]]"
            )
            raise ArmidError(f"a {self.kind} is of one joint, and needs postures_deg with {example}.")
        if self.kind == "swing":
            return
        if not self.speeds_deg or len(set(self.speeds_deg)) < len(self.speeds_deg) or self.rise == 0:
            raise ArmidError("a stretch needs one or more different speeds_deg, and a rise above 0.")
        needed = self.onset + float(np.ptp(self.postures_deg)) / min(self.speeds_deg) + self.rise
        if self.duration < needed:
            raise ArmidError(
                f"duration is {self.duration:g} s, but the slowest stretch ends at {needed:.3g} s. Raise it."
            )

    def _check_band(self) -> None:
        low, high = self.band
        if not 0 <= low <= high - _FEWEST_HARMONICS / self.duration:
            raise ArmidError(
                f"band {list(self.band)} Hz holds too few frequencies for a duration of {self.duration:g} s. "
                "Give [low, high], at least 2/duration apart."
            )

    def _check_pulses_or_steps(self) -> None:
        if self.directions == 0:
            raise ArmidError(f"directions is 0, but a {self.kind} needs at least one.")
        if self.onset >= self.duration:
            raise ArmidError(f"onset is {self.onset:g} s, after the trial's end. Make it less than duration.")
        if self.kind != "step" and (self.width < self.rise or self.width == 0):
            raise ArmidError(
                f"width is {self.width:g} s, but it includes the rise: make it at least rise, and above 0."
            )

    @property
    def joints(self) -> int:
        return len(self.postures_deg[0])

    @property
    def is_continuous(self) -> bool:
        """Whether the input lasts the whole trial, unlike a pulse or a step."""
        return self.kind in ("stochastic", "multisine")

    @property
    def is_clinical(self) -> bool:
        """Whether one joint is moved through its range, or dropped."""
        return self.kind in ("stretch", "swing")

    @property
    def trials(self) -> int:
        """The number of trials in the whole experiment."""
        if self.is_clinical:
            return self.repeats * (len(self.speeds_deg) if self.kind == "stretch" else 1)
        perturbations = self.waveforms if self.is_continuous else self.directions
        return len(self.places) * (self.repeats * perturbations + self.catch_trials)

    @property
    def places(self) -> tuple[Posture, ...]:
        """The postures at which the trials are repeated, or a reach's targets."""
        return self.postures_deg[1:] if self.kind == "reach" else self.postures_deg

    @property
    def catch_trials(self) -> int:
        """The number of unperturbed trials at each place."""
        if self.unperturbed is not None:
            return self.unperturbed
        return _DEFAULT_REACH_CATCH_TRIALS if self.kind == "reach" else 0


@dataclass(frozen=True, kw_only=True)
class Measurement(Settings):
    """The `[measurement]` section. Noise and resolution are in m and N, or rad and N m under a torque drive."""

    rate: Rate = 1000.0
    position_noise: NonNegative = 2e-5
    force_noise: NonNegative = 0.1
    position_resolution: NonNegative = 0.0
    force_resolution: NonNegative = 0.0

    # The rig's flaws. With `draw_rig`, each seed adds to them a draw from [uncertainty].
    force_delay: Delay = 0.0
    handle_mass: Mass = 0.0
    rotation_deg: float = 0.0
    shoulder_error: tuple[Coordinate, Coordinate] = (0.0, 0.0)
    length_error: tuple[LengthError, LengthError] = (0.0, 0.0)
    force_gain: Annotated[float, Within(-0.9, 9, "as a share")] = 0.0
    draw_rig: bool = False

    # Whether the recording holds the robot's command, and a label that names each trial's perturbation.
    command: bool = True
    labels: bool = True
