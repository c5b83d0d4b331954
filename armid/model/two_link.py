"""The planar arm of two links: I(q) q̈ + C(q, q̇) q̇ + g(q) + K (q − q0) + B q̇ = Jᵀ(q) F + τ."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armid.arrays import Array, cos_and_sin
from armid.errors import ArmidError, located
from armid.mechanics import equations
from armid.mechanics.arm import Arm
from armid.mechanics.dynamics import inertia_matrix
from armid.mechanics.hand import hand_matrix
from armid.mechanics.kinematics import inverse_kinematics, jacobian, joint_torque, out_of_reach
from armid.mechanics.regressor import COLUMNS, NAMES, TERM_OF, Motion
from armid.model.cell import Cell
from armid.model.hand import Hand
from armid.model.handle import AtHandle
from armid.model.limb import Limb
from armid.model.parameters import Parameter
from armid.model.rig import GEOMETRY, Corrector, OfTorques
from armid.model.terms import CURES, Term, Values, by_name
from armid.signals.segments import Sampled
from armid.signals.trial import Trial, joined, recorded_angles, unwrapped

_ELBOW_ANGLES = np.column_stack([np.zeros(37), np.linspace(0, np.pi, 37)])
_STRAIGHT = 0.02  # sin q2 below which the hand cannot move along the arm
_MOST_TIMES_FOREARM = 6.0
_RIGHT_ANGLE, _VARIES = 0.25, 8.0  # of cos q2; and standard deviations of q2


class _LinkInertia(Term):
    def add_load(self, total: Array, motion: Motion, values: Sequence[Any]) -> None:
        (a14, a2, a3), (cos, sin), (first, second) = values, cos_and_sin(motion.position[1]), motion.acceleration
        i11, i12, i22 = equations.inertia_entries(a14, a2, a3 * cos)
        shoulder, elbow = equations.velocity_torque(a3 * sin, *motion.velocity)
        total[0] += i11 * first + i12 * second + shoulder
        total[1] += i12 * first + i22 * second + elbow

    def add_slopes(self, total: Array, motion: Motion, values: Sequence[float]) -> bool:
        (by_angle, by_velocity, by_acceleration), (v1, v2), (a1, a2) = total, motion.velocity, motion.acceleration
        coupling, slope = (values[2] * own for own in cos_and_sin(motion.position[1]))
        shoulder, elbow = equations.velocity_torque(coupling, v1, v2)
        by_angle[0, 1] += shoulder - slope * (2 * a1 + a2)
        by_angle[1, 1] += elbow - slope * a1
        first, second = 2 * slope * v1, 2 * slope * v2
        by_velocity[0, 0] -= second
        by_velocity[0, 1] -= first + second
        by_velocity[1, 0] += first
        i11, i12, i22 = equations.inertia_entries(values[0], values[1], coupling)
        for entry, inertia in zip(by_acceleration.reshape(4, -1), (i11, i12, i12, i22), strict=True):
            entry += inertia
        return True

    def matrix(self, values: Values, posture: Any) -> Array:
        return inertia_matrix(posture, {base: value for base, value in values.items() if base in TERM_OF})

    def margin(self, values: Values) -> float:
        """In absolute angles the inertia is [[a1+a4, h], [h, a2]], and h is at most the length of its two parts."""
        upper, fore, coupling = values["a1+a4"], values["a2"], np.hypot(values["a3"], values.get("a3_offaxis", 0))
        return (upper + fore) / 2 - np.hypot((upper - fore) / 2, coupling)

    def fault(self, values: Values, where: str) -> str | None:
        least = np.linalg.eigvalsh(self.matrix(values, _ELBOW_ANGLES))[:, 0]
        fault = f"the inertia is not positive definite at {'any' if least.max() <= 0 else 'every'} elbow angle"
        return fault if least.min() <= 0 else None

    def remedy(self, parameter: Parameter, postures: Array) -> str | None:
        if parameter.base != "a3" or np.abs((elbows := np.degrees(postures[:, 1])) - 90).max() >= 15:
            return None
        return (
            f"With the elbow at {elbows.mean():.0f} degrees, cos q2 is near 0 and hides it. Add another posture with "
            "the elbow near 60 or 120 degrees, or give it under [model] fixed."
        )


def _term(name: str, unit: str, kind: type[Term] = Term, **details: Any) -> Term:
    return kind(name=name, names=NAMES[name], unit=unit, columns=COLUMNS[name], **details)


class TwoLink(Limb):
    name, phrase = "two-link", "The arm was modelled as two rigid links in a plane"
    axes, indices = ("shoulder", "elbow"), "12"
    inertia_range, usual_inertia = (0.015, 5.0), ("about the shoulder", "0.2 to 0.8")
    typical = np.array([0.35, 0.11, 0.11, 15, 6, 6, 16, 1.5, 0.5, 0.5, 1.5])

    def __init__(self) -> None:
        self.hand, definite = Hand("xy"), "positive-definite inertia"
        self.terms = by_name(
            [
                _term("inertia", "kg m^2", _LinkInertia, order=2, peers=(), cure=CURES[2], constraint=definite),
                *self.elastic_terms,
                _term("gravity", "kg m", acts_at_rest=True),
                _term("friction", "N m", opposes_motion=True),
                # These two are often nil, so they take their scale from a neighbour.
                _term("rotor", "kg m^2", phrase="rotor inertia", peers=("a2",), constraint="positive rotor"),
                _term("offaxis", "kg m^2", phrase="an off-axis mass", peers=("a3",)),
            ]
        )

    def position_and_load(self, pieces: Sequence[Trial]) -> tuple[Array, Array]:
        first, angle = pieces[0], joint_angles(pieces)
        force, torque = joined(pieces, "force"), joined(pieces, "torque")
        if force is not None and (torque is None or first.arm.has_lengths):
            with located(first.source or first.place):
                torque = joint_torque(angle.T, force.T, first.arm).T
            if (moment := joined(pieces, "moment")) is not None:
                torque = torque + first.arm.mirror * moment
        if torque is None:
            raise ArmidError(
                f"{first.place}: there are no columns fx, fy or tau1, tau2, or they are blank here, and a fit needs them. "
                'Name them in the setup, as in [columns] fx = "ForceX", or drop the trial with [trials] exclude.'
            )
        return angle, torque

    def rig_keys(self, trial: Trial) -> tuple[str, ...]:
        if not _has_hand_force(trial):
            return ("delay", "force_gain", *GEOMETRY[2:] * trial.arm.has_lengths)
        return (
            *super().rig_keys(trial),
            "handle_mass",
            "rotation_deg",
            *(GEOMETRY if _is_from_hand(trial) else GEOMETRY[2:]),
        )

    def corrector(self, sampled: Sampled, trials: Sequence[Trial]) -> Corrector:
        if sampled.force is None or not all(map(_has_hand_force, trials)):
            return OfTorques(sampled)
        return AtHandle(sampled, [trial.arm for trial in trials], all(map(_is_from_hand, trials)))

    def is_far_from_linear(self, position: Array) -> bool:
        """a3 acts through cos q2, which near a right angle varies by about as much as it is."""
        return bool(abs(np.cos(position[1].mean())) < min(_VARIES * position[1].std(), _RIGHT_ANGLE))

    def lever(self, posture: Array, arm: Arm) -> Array:
        return jacobian(posture, arm)

    def at_hand(self, matrices: Mapping[str, Array], cell: Cell) -> dict[str, Array]:
        if not cell.arm.has_lengths or abs(np.sin(cell.angle[1] + cell.arm.elbow_to_hand[1])) < _STRAIGHT:
            return {}
        loads = {"stiffness": cell.force or (0.0, 0.0)}
        return {
            term: hand_matrix(matrix, cell.angle, cell.arm, force=loads.get(term, (0, 0)))
            for term, matrix in matrices.items()
        }

    def disproportion(self, estimates: Mapping[str, Mapping[str, float]], cell: Cell) -> str | None:
        """Only for a force at the hand, since joint torques may be a machine's."""
        if "a2" not in estimates or not cell.force:
            return None
        whole, fore = estimates["a1+a4"], estimates["a2"]
        apart = whole["high"] < fore["low"] or whole["low"] > _MOST_TIMES_FOREARM * fore["high"]
        message = (
            f"a1+a4 is {whole['estimate']:.3g} and a2 is {fore['estimate']:.3g}, where a human arm's a1+a4 is 2 to 4 times "
            "its a2. Check [arm] side and shoulder, and that the wrist is braced."
        )
        return message if whole["estimate"] > 0 and apart else None


TWO_LINK = TwoLink()


def _has_hand_force(trial: Trial) -> bool:
    return "force" in trial.signals and trial.arm.has_lengths


def _is_from_hand(trial: Trial) -> bool:
    """Whether the angles come from the hand's position, and so depend on the geometry."""
    return "position" in trial.signals and (
        "angle" not in trial.signals or ("force" in trial.signals and trial.arm.shoulder is not None)
    )


def joint_angles(pieces: Sequence[Trial]) -> Array:
    """(2, samples) for pieces that share an arm: from the hand where that was measured with a force, else as given."""
    first, position = pieces[0], joined(pieces, "position")
    if not _is_from_hand(first) and (angle := recorded_angles(pieces)) is not None:
        return angle
    if position is None:
        raise ArmidError(f"{first.place}: the trial has no position or angles. Drop it with [trials] exclude.")
    try:
        return unwrapped(inverse_kinematics(position.T, first.arm).T, pieces)
    except ArmidError:
        with located(first.source or first.place):
            piece, beyond = next((p, far) for p in pieces if (far := out_of_reach(p.signals["position"], p.arm)).any())
        for unit, factor in (("mm", 1e-3), ("cm", 1e-2)):
            if (
                np.abs(position).max() > 2
                and np.mean(out_of_reach(factor * position.T, first.arm)) < 0.5
                and factor * np.abs(position).max() > 0.1
            ):
                raise ArmidError(
                    f"{piece.place}: the hand is out of the arm's reach, at up to {np.abs(position).max():.4g} m. "
                    f'The positions look like {unit}: set [units] position = "{unit}".'
                ) from None
        with located(f"{piece.place}, at {piece.time[beyond][0]:.4g} s"):
            inverse_kinematics(piece.signals["position"], piece.arm)
        raise
