"""The planar arm of two links: I(q) q̈ + C(q, q̇) q̇ + g(q) + K (q − q0) + B q̇ = Jᵀ(q) F + τ."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, located
from armid.mechanics.angles import whole_turns
from armid.mechanics.arm import Arm
from armid.mechanics.dynamics import inertia_matrix
from armid.mechanics.hand import hand_matrix
from armid.mechanics.kinematics import inverse_kinematics, jacobian, joint_torque, out_of_reach
from armid.mechanics.regressor import COLUMNS, NAMES, TERM_OF
from armid.model.cell import Cell
from armid.model.corrector import Corrector
from armid.model.hand import Hand
from armid.model.handle import HandleCorrector
from armid.model.limb import Limb
from armid.model.parameters import Parameter
from armid.model.posture import link_directions, place_shoulder
from armid.model.terms import CONSTRAINTS, CURES, Term, Values, by_name
from armid.rig.readings import Sensors
from armid.signals.segments import Sampled
from armid.signals.trial import Trial, concatenate_signal, recorded_angles, unwrap_angles

_ELBOW_ANGLES = np.column_stack([np.zeros(37), np.linspace(0, np.pi, 37)])  # postures every 5°, straight to folded
_STRAIGHT_ELBOW = 0.02  # sin q2, below which the hand cannot move along the arm
_MOST_TIMES_FOREARM = 6.0  # a1+a4 over a2, which is 2 to 4 in a person

# a3 acts through cos q2, and so is hidden near a right angle.
_NEAR_RIGHT_ANGLE_DEG = 15
_NEAR_RIGHT_ANGLE_COSINE = 0.25
_MOST_ELBOW_DEVIATIONS = 8.0  # Within so many standard deviations of q2 from 0, cos q2 varies by much of its size.

# A hand that is further out than this, in m, was recorded in another unit; if nearer, that unit was the wrong guess.
_FARTHEST_HAND = 2.0
_NEAREST_HAND = 0.1


class _LinkInertia(Term):
    """The term of a1+a4, a2 and a3, whose matrix depends on the elbow's angle."""

    def matrix(self, values: Values, posture: Any) -> Array:
        return inertia_matrix(posture, {name: value for name, value in values.items() if name in TERM_OF})

    def margin(self, values: Values) -> float:
        """Return the least eigenvalue of the inertia at any posture.

        In absolute angles the inertia is [[a1+a4, h], [h, a2]], and the coupling h is at most √(a3² + a3_offaxis²).
        """
        upper_arm, forearm = values["a1+a4"], values["a2"]
        coupling = np.hypot(values["a3"], values.get("a3_offaxis", 0))
        return (upper_arm + forearm) / 2 - np.hypot((upper_arm - forearm) / 2, coupling)

    def fault(self, values: Values, where: str) -> str | None:
        least_eigenvalues = np.linalg.eigvalsh(self.matrix(values, _ELBOW_ANGLES))[:, 0]
        if least_eigenvalues.min() > 0:
            return None
        angles = "any" if least_eigenvalues.max() <= 0 else "every"
        return f"the inertia is not positive definite at {angles} elbow angle"

    def remedy(self, parameter: Parameter, postures: Array) -> str | None:
        elbow_deg = np.degrees(postures[:, 1])
        if parameter.base != "a3" or np.abs(elbow_deg - 90).max() >= _NEAR_RIGHT_ANGLE_DEG:
            return None
        return (
            f"With the elbow at {elbow_deg.mean():.0f} degrees, a3 has almost no effect on the torque. Add another posture with "
            "the elbow near 60 or 120 degrees, or give a3 under [model] fixed."
        )


def _term(name: str, unit: str, kind: type[Term] = Term, **details: Any) -> Term:
    """Return the term of this name in `mechanics/regressor.py`."""
    return kind(name=name, names=NAMES[name], unit=unit, columns=COLUMNS[name], **details)


class TwoLink(Limb):
    name = "two-link"
    phrase = "The arm was modelled as two rigid links in a plane"
    axes = ("shoulder", "elbow")
    indices = "12"
    inertia_range = (0.015, 5.0)
    usual_inertia = ("about the shoulder", "0.2 to 0.8")
    typical = np.array([0.35, 0.11, 0.11, 15, 6, 6, 16, 1.5, 0.5, 0.5, 1.5])

    def __init__(self) -> None:
        self.hand = Hand("xy")
        self.terms = by_name(
            [
                _term("inertia", "kg m^2", _LinkInertia, order=2, peers=(), cure=CURES[2], constraint=CONSTRAINTS[2]),
                *self.elastic_terms,
                _term("gravity", "kg m", acts_at_rest=True),
                _term("friction", "N m", opposes_motion=True),
                # These two are often 0, so they take their scale from a neighbour.
                _term("rotor", "kg m^2", phrase="rotor inertia", peers=("a2",), constraint="positive rotor"),
                _term("offaxis", "kg m^2", phrase="an off-axis mass", peers=("a3",)),
            ]
        )

    def position_and_load(self, pieces: Sequence[Trial]) -> tuple[Array, Array]:
        first = pieces[0]
        angle = joint_angles(pieces)
        force = concatenate_signal(pieces, "force")
        torque = concatenate_signal(pieces, "torque")
        if force is not None and (torque is None or first.arm.has_lengths):
            with located(first.source or first.place):
                torque = joint_torque(angle.T, force.T, first.arm).T
            moment = concatenate_signal(pieces, "moment")
            if moment is not None:
                torque = torque + first.arm.mirror * moment
        if torque is None:
            raise ArmidError(
                f"{first.place}: there are no columns fx, fy or tau1, tau2, or they are blank here, and a fit needs them. "
                'Name them in the setup, as in [columns] fx = "ForceX", or drop the trial with [trials] exclude.'
            )
        return angle, torque

    def sensors(self, trials: Sequence[Trial]) -> Sensors:
        uses_angles = all(trial.arm.geometry == "angles" for trial in trials)
        if not all(_has_hand_force(trial) for trial in trials):
            return Sensors(uses_lengths=all(trial.arm.has_lengths for trial in trials), uses_angles=uses_angles)
        uses_shoulder = all(angles_come_from_hand(trial) for trial in trials)
        return Sensors(
            force_axes=2, has_attachment=True, uses_lengths=True, uses_shoulder=uses_shoulder, uses_angles=uses_angles
        )

    def with_geometry(self, trials: Sequence[Trial]) -> Sequence[Trial]:
        return place_shoulder(trials)

    def corrector(self, sampled: Sampled, trials: Sequence[Trial]) -> Corrector:
        sensors = self.sensors(trials)
        if sensors.force_axes and sampled.force is not None:
            return HandleCorrector(sampled, sensors, trials)
        return Corrector(sampled, Sensors(uses_lengths=sensors.uses_lengths, uses_angles=sensors.uses_angles))

    def state_errors_at(self, moved: Cell, cell: Cell, derivatives: Array, *, follows_hand: bool) -> Array:
        """An error of the geometry shifts the hand from the shoulder by the same J δq + U δl all along a movement.

        The columns of U are the links' directions. An error of the sensor turns and scales every force alike.
        """
        if not cell.arm.has_lengths:
            return derivatives
        of_angles, of_lengths, of_force = np.split(derivatives, 3)
        if follows_hand:
            before, after = np.array(cell.angle), np.array(moved.angle)
            change_of_directions = link_directions(before, cell.arm) - link_directions(after, cell.arm)
            by_angles = jacobian(before, cell.arm) @ of_angles + change_of_directions @ of_lengths
            of_angles = np.linalg.pinv(jacobian(after, cell.arm)) @ by_angles
        if cell.force and moved.force and any(cell.force):
            as_complex = (of_force[0] + 1j * of_force[1]) * complex(*moved.force) / complex(*cell.force)
            of_force = np.array([as_complex.real, as_complex.imag])
        return np.vstack([of_angles, of_lengths, of_force])

    def is_far_from_linear(self, position: Array) -> bool:
        """a3 acts through cos q2, which near a right angle varies by about as much as it is."""
        elbow_angle = position[1]
        limit = min(_MOST_ELBOW_DEVIATIONS * elbow_angle.std(), _NEAR_RIGHT_ANGLE_COSINE)
        return bool(abs(np.cos(elbow_angle.mean())) < limit)

    def jacobian(self, posture: Array, arm: Arm) -> Array:
        return jacobian(posture, arm)

    def at_hand(self, matrices: Mapping[str, Array], cell: Cell) -> dict[str, Array]:
        if not cell.arm.has_lengths:
            return {}
        bend = cell.angle[1] + cell.arm.elbow_to_hand[1]
        if abs(np.sin(bend)) < _STRAIGHT_ELBOW:
            return {}
        at_hand = {}
        for term, matrix in matrices.items():
            # A steady force adds a stiffness, since its lever arms change as the hand moves.
            force = cell.force if term == "stiffness" and cell.force else (0.0, 0.0)
            at_hand[term] = hand_matrix(matrix, cell.angle, cell.arm, force=force)
        return at_hand

    def disproportion(self, estimates: Mapping[str, Mapping[str, float]], cell: Cell) -> str | None:
        """This is judged only for a force at the hand, since joint torques may be a machine's."""
        if "a2" not in estimates or not cell.force:
            return None
        upper_arm, forearm = estimates["a1+a4"], estimates["a2"]
        is_too_light = upper_arm["high"] < forearm["low"]
        is_too_heavy = upper_arm["low"] > _MOST_TIMES_FOREARM * forearm["high"]
        if upper_arm["estimate"] <= 0 or not (is_too_light or is_too_heavy):
            return None
        return (
            f"a1+a4 is {upper_arm['estimate']:.3g} and a2 is {forearm['estimate']:.3g}, where a human arm's a1+a4 is 2 to 4 "
            "times its a2. Check [arm] side and shoulder, and that the wrist is braced."
        )


TWO_LINK = TwoLink()


def _has_hand_force(trial: Trial) -> bool:
    return "force" in trial.signals and trial.arm.has_lengths


def angles_come_from_hand(trial: Trial) -> bool:
    """Whether the angles are worked out from the hand's position, and so depend on the geometry."""
    if "position" not in trial.signals:
        return False
    if "angle" not in trial.signals:
        return True
    return "force" in trial.signals and trial.arm.shoulder is not None


def joint_angles(pieces: Sequence[Trial]) -> Array:
    """Return the angles (2, samples) in rad, for pieces of trials that share an arm.

    They come from the hand's position where that was measured with a force, and otherwise are as recorded.
    """
    first = pieces[0]
    if not angles_come_from_hand(first):
        angle = recorded_angles(pieces)
        if angle is not None:
            angle[1] -= whole_turns(angle[1].mean())  # which two links' absolute angles leave, if only one has wrapped
            return angle
    position = concatenate_signal(pieces, "position")
    if position is None:
        raise ArmidError(f"{first.place}: the trial has no position or angles. Drop it with [trials] exclude.")
    try:
        return unwrap_angles(inverse_kinematics(position.T, first.arm).T, pieces)
    except ArmidError:
        _refuse_out_of_reach(pieces, position)
        raise


def _refuse_out_of_reach(pieces: Sequence[Trial], position: Array) -> None:
    """Raise an error that names the likely unit of the positions, or else the first instant that is out of reach."""
    first = pieces[0]
    with located(first.source or first.place):
        piece = next(piece for piece in pieces if out_of_reach(piece.signals["position"], piece.arm).any())
    farthest = np.abs(position).max()
    for unit, factor in (("mm", 1e-3), ("cm", 1e-2)):
        is_mostly_in_reach = np.mean(out_of_reach(factor * position.T, first.arm)) < 0.5
        if farthest > _FARTHEST_HAND and is_mostly_in_reach and factor * farthest > _NEAREST_HAND:
            raise ArmidError(
                f"{piece.place}: the hand is out of the arm's reach, at up to {farthest:.4g} m. "
                f'The positions look like {unit}: set [units] position = "{unit}".'
            ) from None
    is_beyond = out_of_reach(piece.signals["position"], piece.arm)
    with located(f"{piece.place}, at {piece.time[is_beyond][0]:.4g} s"):
        inverse_kinematics(piece.signals["position"], piece.arm)
