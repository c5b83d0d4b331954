"""Three to seven joints whose chain is known from a URDF. With its nominal masses, and Ī its inertia at the mean posture,

    load = τ − g(q) − C(q, q̇) q̇ − (I(q) − Ī) q̈,   where τ is recorded, or is Jᵀ(q) w for a wrench w at the hand.

What is left is linear, so K is the limb's own, without the stiffness of its weight or of a steady wrench. The inertia is
still fitted whole. The nominal masses only take off how it changes over a perturbation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, listing
from armid.mechanics.spatial_chain import WRENCH, SpatialChain
from armid.model.cell import Cell, Pose
from armid.model.chain_errors import ChainAtPosture, links_with_length
from armid.model.corrector import Corrector
from armid.model.hand import Hand
from armid.model.many_joints import ManyJoints
from armid.model.parameters import ParameterLayout
from armid.rig.readings import Readings, Sensors
from armid.signals.segments import Sampled
from armid.signals.smoothing import derivatives
from armid.signals.trial import Trial, concatenate_signal

_NOMINAL_RATE = 200.0  # Hz, at which the nominal torques are worked out. They are smooth, and each sample takes a call.
# A Jacobian's singular value counts as 0 below this share of the largest. A moment is compared as a force at 1 m.
_SINGULAR = 0.01
# A combination of the postures' inertias that the inertial parameters move by less than this share of the most is known.
_LEAST_FREEDOM = 1e-3


class Chain(ManyJoints):
    def __init__(self, joints: int, hand_axes: str) -> None:
        super().__init__(joints)
        self.name = f"chain-{joints}-{hand_axes}"
        self.phrase += ", after the torques of gravity had been taken off by nominal masses"
        self.hand = Hand(hand_axes)

    def position_and_load(self, pieces: Sequence[Trial]) -> tuple[Array, Array]:
        chain = _chain_of(pieces[0])
        angle = self._angles(pieces)
        wrench = _recorded_wrench(pieces)
        torque = _torques_of_wrench(chain, wrench, angle, pieces[0]) if wrench else self._torques(pieces)
        mean_inertia = chain.inertia(angle.mean(axis=1))
        by_piece = np.split(angle, np.cumsum([len(piece.time) for piece in pieces])[:-1], axis=1)
        nominal = [
            _nominal_torques(chain, part, piece, mean_inertia) for piece, part in zip(pieces, by_piece, strict=True)
        ]
        return angle, torque - np.hstack(nominal)

    def sensors(self, trials: Sequence[Trial]) -> Sensors:
        has_wrench = "force" in trials[0].signals
        lever_links = links_with_length(_chain_of(trials[0])) if has_wrench else ()
        return Sensors(weighed_links=len(self.axes), lever_links=lever_links)

    def corrector(self, sampled: Sampled, trials: Sequence[Trial]) -> Corrector:
        recorded = _recorded_wrench(trials)
        wrench = np.array(np.broadcast_arrays(*(recorded.get(name, [0.0]) for name in WRENCH)))
        chain = ChainAtPosture(_chain_of(trials[0]), sampled.position.mean(axis=1), wrench)
        return _ChainCorrector(sampled, self.sensors(trials), chain)

    def pose(self, trial: Trial, posture: Sequence[float]) -> Pose:
        chain, angles = _chain_of(trial), np.array(posture)
        arrays = (chain.points(angles), chain.jacobian(angles)[:3], chain.weight_gradients(angles).sum(axis=0))
        return Pose.from_arrays(*arrays)

    def at_hand(self, matrices: Mapping[str, Array], cell: Cell) -> dict[str, Array]:
        """Return (J M⁻¹ Jᵀ)⁻¹ of the inertia and the stiffness, for a hand that is free to turn.

        With more joints than directions, a damping at the hand depends on the frequency, and so is not given.
        """
        assert self.hand and cell.pose
        jacobian = np.array(cell.pose.jacobian)[: len(self.hand.axes)]
        if _rank(jacobian) < len(jacobian):
            return {}
        felt = {name: matrix for name, matrix in matrices.items() if name != "damping"}
        return {name: np.linalg.pinv(jacobian @ np.linalg.pinv(matrix) @ jacobian.T) for name, matrix in felt.items()}

    def with_shared_inertia(
        self, layout: ParameterLayout, postures: Mapping[str, Array], trial: Trial
    ) -> ParameterLayout:
        """I(q) is linear in the links' inertial parameters. The combinations of those that show are the base parameters."""
        is_inertia = np.array([parameter.term == "inertia" for parameter in layout.parameters])
        if not is_inertia.any() or not layout.is_free[is_inertia].all():
            return layout
        possible = np.vstack([_chain_of(trial).possible_inertias(posture) for posture in postures.values()])
        directions, sizes, _ = np.linalg.svd(possible, full_matrices=False)
        return layout.spanned_by(is_inertia, directions[:, sizes > _LEAST_FREEDOM * sizes[0]])


class _ChainCorrector(Corrector):
    """Part of the load was worked out from the angles, and so is never late. It is set aside while the rest is corrected."""

    def __init__(self, sampled: Sampled, sensors: Sensors, at_posture: ChainAtPosture) -> None:
        super().__init__(sampled, sensors)
        posture = at_posture.posture
        self.from_angles = at_posture.added_stiffness(posture) @ (sampled.position - posture[:, None])
        self.readings = replace(
            self.readings, force=sampled.load - self.from_angles, load_sensitivity=at_posture.sensitivity
        )

    def at_limb(self, corrected: Readings) -> tuple[Array, Array]:
        return corrected.position, corrected.force + self.from_angles


def _chain_of(trial: Trial) -> SpatialChain:
    if trial.chain is None:
        raise ArmidError(
            f"{trial.place}: this file's setup has no [arm] chain, though another's has. Give all the same."
        )
    return trial.chain


def _rank(jacobian: Array) -> int:
    return int(np.linalg.matrix_rank(jacobian, rtol=_SINGULAR))


def _recorded_wrench(pieces: Sequence[Trial]) -> dict[str, Array]:
    """Return each component (samples,) that was recorded, by name. The others are taken to be 0."""
    force = concatenate_signal(pieces, "force")
    recorded = dict(zip(WRENCH, () if force is None else force, strict=False))
    for name in WRENCH[2:]:
        signal = concatenate_signal(pieces, name)
        if signal is not None:
            recorded[name] = signal[0]
    return recorded


def _torques_of_wrench(chain: SpatialChain, wrench: Mapping[str, Array], angle: Array, trial: Trial) -> Array:
    """Return Jᵀ(q) w, (joints, samples)."""
    _check_determined(chain.jacobian(angle.mean(axis=1)), list(wrench), trial)
    rows = [WRENCH.index(name) for name in wrench]
    return np.einsum("swj,ws->js", chain.jacobian(angle.T)[:, rows], list(wrench.values()))


def _check_determined(jacobian: Array, recorded: list[str], trial: Trial) -> None:
    """Refuse a wrench whose recorded components cannot load the joints independently, and say what could."""
    joints = jacobian.shape[1]
    rank = _rank(jacobian[[WRENCH.index(name) for name in recorded]])
    if rank == joints:
        return
    remedy = f"Record the joint torques tau1 to tau{joints}, or brace {joints - rank} of the joints and fix them in the URDF."
    if _rank(jacobian) == joints:
        lacking = [
            name
            for name, row in zip(WRENCH, jacobian, strict=True)
            if name not in recorded and np.abs(row).max() > _SINGULAR
        ]
        remedy = f"Apply and record {listing(lacking)} too. Or r{remedy[1:]}"
    elif joints <= len(WRENCH):
        remedy += " No wrench would do at this posture, in which some axes line up."
    raise ArmidError(
        f"{trial.source or trial.place}: {listing(recorded)} at the hand cannot determine {joints} joints. At this posture "
        f"they load only {rank} combinations of them, so nothing pushes the limb along the rest. {remedy}"
    )


def _nominal_torques(chain: SpatialChain, angle: Array, piece: Trial, mean_inertia: Array) -> Array:
    """Return g(q) + C q̇ + (I(q) − Ī) q̈, (joints, samples), for one piece's angles (joints, samples)."""
    samples = np.arange(angle.shape[1])
    step = piece.step if len(samples) > 1 else 1 / _NOMINAL_RATE
    velocity, acceleration = derivatives(angle.T, step)
    taken = np.union1d(samples[:: max(int(1 / (step * _NOMINAL_RATE) + 1e-6), 1)], samples[-1:])
    torques = chain.inverse_dynamics(angle.T[taken], velocity[taken], acceleration[taken])
    torques -= acceleration[taken] @ mean_inertia
    return np.array([np.interp(samples, taken, of_joint) for of_joint in torques.T])
