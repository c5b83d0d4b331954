"""What every limb has: axes, terms, and a way from a trial's signals to its own motion and load."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.mechanics.arm import Arm
from armid.model.cell import Cell
from armid.model.parameters import Parameter
from armid.model.rig import GEOMETRY, Corrector, Rig
from armid.model.terms import Term, by_name, matrix_term
from armid.signals.segments import Sampled, Segments
from armid.signals.trial import Trial, joined

REFLEX_DELAY = Term(name="reflex_delay", names=("reflex_delay",), unit="s", columns=lambda motion: ())


class Limb(ABC):
    """`axes` and `indices` name its joints or directions, in words and in a parameter's name.

    `inertia_range` is the least and the most that is plausible, and `usual_inertia` says where, and what is usual.
    `typical` holds an adult's values to start from in lining up reaches.
    """

    name: str
    phrase: str
    axes: tuple[str, ...]
    indices: str
    terms: dict[str, Term]
    inertia_range: tuple[float, float]
    usual_inertia: tuple[str, str]
    load_name, stiffness_unit, damping_unit = "torque", "N m/rad", "N m s/rad"
    is_linearised = False  # about one posture, so that its inertia holds at no other
    travel_range = (0.0, np.inf)  # of a perturbation; outside it, degrees and radians were likely confused
    typical: Array | None = None
    hand: "Limb | None" = None  # whose terms name the quantities at the hand

    @abstractmethod
    def position_and_load(self, pieces: Sequence[Trial]) -> tuple[Array, Array]:
        """Each (axes, samples) in SI, for pieces that share an arm and their signals, laid end to end."""

    @functools.cached_property
    def elastic_terms(self) -> list[Term]:
        return [
            matrix_term(0, "k", self.indices, self.stiffness_unit),
            matrix_term(1, "b", self.indices, self.damping_unit),
        ]

    @functools.cached_property
    def reflex_terms(self) -> dict[str, Term]:
        """By the term that each repeats. Their columns are of the motion one delay ago."""
        units = enumerate((("rk", self.stiffness_unit), ("rb", self.damping_unit)))
        gains = [matrix_term(order, letters, self.indices, unit, "reflex_") for order, (letters, unit) in units]
        return dict(zip(by_name(self.elastic_terms), gains, strict=True))

    @property
    def commands(self) -> str:
        """The columns that record what the robot was told to do."""
        return ("command1", "command1 and command2", "command1, command2 and command3")[len(self.axes) - 1]

    def command(self, pieces: Sequence[Trial]) -> Array | None:
        """(commands, samples), if there are enough to move every axis."""
        command = joined(pieces, "command")
        return command if command is not None and len(command) >= len(self.axes) else None

    def force(self, pieces: Sequence[Trial]) -> Array | None:
        """The force on the hand (axes, samples), if it was measured."""
        return joined(pieces, "force") if self.hand else None

    def rig_keys(self, trial: Trial) -> tuple[str, ...]:
        """Those of `Rig` that mean something for this limb with this trial's sensors."""
        return ("delay", "compliance", "relaxation", "force_gain")

    def corrector(self, sampled: Sampled, trials: Sequence[Trial]) -> Corrector:
        """What gives the limb's true position and load, for any way in which the rig that recorded them is off."""
        return Corrector(sampled)

    def cells_under(self, rigs: Sequence[Rig], cell: Cell, trial: Trial) -> Iterator[Cell]:
        """The same for a cell's means, and its arm, under rigs that differ only in geometry, rotation and gain.

        They are taken as one rig that changes from each sample of a still limb to the next.
        """
        each = {key: np.array([getattr(rig, key) for rig in rigs]) for key in (*GEOMETRY, "rotation_deg", "force_gain")}
        changing = replace(rigs[0], delay=0.0, relaxation=0.0, handle_mass=0.0, subtracted_mass=0.0, **each)  # type: ignore[arg-type]
        still = Segments(np.zeros(1, dtype=int), np.zeros(1, dtype=int), np.array([len(rigs)]))
        position, load, force = (
            np.array(own or ())[:, None].repeat(len(rigs), axis=1) for own in (cell.angle, cell.torque, cell.force)
        )
        corrected = self.corrector(Sampled(still, 1.0, position, load, force if cell.force else None), [trial])
        force = changing.turned(force) * (1 + changing.force_gain) if cell.force else force
        states = (map(tuple, own.T.tolist()) for own in (*corrected(changing), force))
        for rig, angle, torque, turned in zip(rigs, *states, strict=True):
            yield replace(cell, arm=rig.arm(cell.arm), angle=angle, torque=torque, force=turned or None)

    def is_far_from_linear(self, position: Array) -> bool:
        """Whether, over these positions (axes, samples), an inertia's column is largely a product of motions."""
        return False

    def load_label(self, axis: int) -> str:
        return f"{self.axes[axis].capitalize()} torque (N m)"

    def degrees(self, motion: Array) -> Array:
        """A motion as the angle that it takes of a joint."""
        return np.degrees(motion)

    def lever(self, posture: Array, arm: Arm) -> Array:
        """How far the point where the force acts moves with each axis."""
        return np.eye(len(self.axes))

    def joint_state(self, cell: Cell) -> dict[str, float]:
        """The cell's mean angles and torques, as q1 and torque1 onward; none for the hand."""
        pairs = () if self.is_linearised else (("q", cell.angle), ("torque", cell.torque))
        return {f"{name}{joint}": value for name, values in pairs for joint, value in enumerate(values, 1)}

    def at_hand(self, matrices: Mapping[str, Array], cell: Cell) -> dict[str, Array]:
        """The limb's matrices as felt at the hand, in the recording's frame; none where that is not known."""
        return {}

    def measures(self, term: Term, matrix: Array, cell: str) -> Iterator[tuple[Parameter, Array]]:
        """What describes one of its matrices besides the entries."""
        return iter(())

    def disproportion(self, estimates: Mapping[str, Mapping[str, float]], cell: Cell) -> str | None:
        """Why no person has these `estimates`, each with its "estimate", "low" and "high", if that is so."""
        return None
