"""What every limb has: axes, terms, and a way from a trial's signals to its own motion and load."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.mechanics.angles import turns_apart
from armid.mechanics.arm import Arm
from armid.model.cell import Cell, Pose
from armid.model.corrector import Corrector
from armid.model.parameters import Parameter, ParameterLayout
from armid.model.reflex import matrix_reflex
from armid.model.terms import Term, matrix_term
from armid.rig.readings import Sensors
from armid.rig.registry import Rig
from armid.signals.segments import Sampled, Segments
from armid.signals.trial import Trial, concatenate_signal


class Limb(ABC):
    """A kind of limb, such as a two-link arm. Code elsewhere asks it, and assumes nothing about its joints.

    Attributes:
        name: Its name in a saved fit.
        phrase: How a methods section describes it.
        axes: Its joints or directions, in words.
        indices: The same as one character each, for the names of parameters.
        terms: The terms that `[model] terms` may name.
        inertia_range: The least and the greatest inertia that is plausible.
        usual_inertia: Where the inertia is taken and what it usually is, as two phrases.
        load_name: "torque" or "force".
        is_at_hand: Whether its axes are the hand's directions, and not joints.
        holds_at_one_posture: Whether it is linearised about one posture, so that its inertia holds at no other.
        has_symmetric_inertia: Whether its full inertia matrix is always tied to be symmetric.
        has_vertical_axis: Whether it has the hand's vertical axis, along which a rig may be unlike itself along the others.
        travel_range: How far a perturbation plausibly moves it. Outside that, degrees and radians were likely confused.
        typical: An adult's values of the default terms, to start from in lining up reaches.
        hand: The limb whose terms name the quantities at the hand, if there are any.
    """

    name: str
    phrase: str
    axes: tuple[str, ...]
    indices: str
    terms: dict[str, Term]
    inertia_range: tuple[float, float]
    usual_inertia: tuple[str, str]
    load_name = "torque"
    stiffness_unit = "N m/rad"
    damping_unit = "N m s/rad"
    is_at_hand = False
    holds_at_one_posture = False
    has_symmetric_inertia = False
    has_vertical_axis = False
    travel_range = (0.0, np.inf)
    typical: Array | None = None
    hand: "Limb | None" = None

    @abstractmethod
    def position_and_load(self, pieces: Sequence[Trial]) -> tuple[Array, Array]:
        """Return both as (axes, samples) in SI, for pieces of trials that share an arm and their signals, end to end."""

    @abstractmethod
    def sensors(self, trials: Sequence[Trial]) -> Sensors:
        """Return how all these trials were measured."""

    def with_geometry(self, trials: Sequence[Trial]) -> Sequence[Trial]:
        """Return the trials of one trial set, with whatever of their arm's geometry is to be taken from their signals."""
        return trials

    @property
    def has_one_axis(self) -> bool:
        """Whether there is no second direction, by which one cause of a misfit could be told from another."""
        return len(self.axes) == 1

    @functools.cached_property
    def elastic_terms(self) -> list[Term]:
        """Its stiffness and its damping."""
        return [
            matrix_term(0, "k", self.indices, self.stiffness_unit),
            matrix_term(1, "b", self.indices, self.damping_unit),
        ]

    @functools.cached_property
    def reflex_terms(self) -> dict[str, Term]:
        """The reflexes with a full matrix of gains, by the name of the term that each repeats."""
        return {term.name: matrix_reflex(term) for term in self.elastic_terms}

    @property
    def commands(self) -> str:
        """The columns that record what the robot was told to do, as a phrase."""
        *others, last = [f"command{number}" for number in range(1, len(self.axes) + 1)]
        return f"{', '.join(others)} and {last}" if others else last

    def command(self, pieces: Sequence[Trial]) -> Array | None:
        """Return the robot's command (commands, samples), if there are enough to move every axis."""
        command = concatenate_signal(pieces, "command")
        if command is None or len(command) < len(self.axes):
            return None
        return command

    def force(self, pieces: Sequence[Trial]) -> Array | None:
        """Return the force on the hand (axes, samples), if it was measured."""
        return concatenate_signal(pieces, "force") if self.hand else None

    def corrector(self, sampled: Sampled, trials: Sequence[Trial]) -> Corrector:
        """Return what gives the true position and load of these trials, for any rig."""
        return Corrector(sampled, self.sensors(trials))

    def corrected_cells(self, cell: Cell, trial: Trial, rigs: Sequence[Rig]) -> list[Cell]:
        """Return a cell's mean position, load and force, and its arm, as corrected for each of several rigs.

        The means are corrected as a recording would be of one sample, in which the limb is held still.
        """
        one_sample = Segments(np.zeros(1, dtype=int), np.zeros(1, dtype=int), np.ones(1, dtype=int))
        force = np.array(cell.force)[:, None] if cell.force else None
        still = Sampled(one_sample, 1.0, np.array(cell.angle)[:, None], np.array(cell.torque)[:, None], force)
        corrector = self.corrector(still, [trial])
        cells = []
        for rig in rigs:
            readings = rig.correct(corrector.readings)
            position, load = corrector.at_limb(readings)
            corrected = replace(
                cell,
                arm=readings.arm_change.applied_to(cell.arm),
                angle=tuple(position[:, 0].tolist()),
                torque=tuple(load[:, 0].tolist()),
                force=tuple(readings.force[:, 0].tolist()) if readings.sensors.force_axes else cell.force,
            )
            cells.append(corrected)
        return cells

    def state_errors_at(self, moved: Cell, cell: Cell, derivatives: Array, *, follows_hand: bool) -> Array:
        """Return the derivatives (state, errors) of a cell's `state` by the rig's errors, once it has `moved` elsewhere."""
        return derivatives

    def is_far_from_linear(self, position: Array) -> bool:
        """Whether, over these positions (axes, samples), an inertia's column is largely a product of motions."""
        return False

    def load_label(self, axis: int) -> str:
        return f"{self.axes[axis].capitalize()} torque (N m)"

    def degrees(self, motion: Array) -> Array:
        """Return a motion along its axes as the angle in degrees that it takes of a joint."""
        return np.degrees(motion)

    def turns_apart(self, postures: Array) -> Array:
        """Return the whole turns to take off `postures` (postures, axes) before they are averaged or compared."""
        return turns_apart(postures)

    def jacobian(self, posture: Array, arm: Arm) -> Array:
        """Return how far the point where the force acts moves with each axis, (axes, axes)."""
        return np.eye(len(self.axes))

    def pose(self, trial: Trial, posture: Sequence[float]) -> Pose | None:
        """Return what a cell keeps of a chain at its mean posture, if the limb has one."""
        return None

    def with_shared_inertia(
        self, layout: ParameterLayout, postures: Mapping[str, Array], trial: Trial
    ) -> ParameterLayout:
        """Return a layout in which each cell has its own inertia, with whatever ties the cells' `postures` allow."""
        return layout

    def joint_state(self, cell: Cell) -> dict[str, float]:
        """Return the cell's mean angles and torques, as q1 and torque1 onward. The hand has none."""
        if self.is_at_hand:
            return {}
        angles = {f"q{joint}": angle for joint, angle in enumerate(cell.angle, 1)}
        torques = {f"torque{joint}": torque for joint, torque in enumerate(cell.torque, 1)}
        return angles | torques

    def at_hand(self, matrices: Mapping[str, Array], cell: Cell) -> dict[str, Array]:
        """Return the limb's matrices as felt at the hand, in the recording's frame; none where that is not known."""
        return {}

    def measures(self, term: Term, matrix: Array, cell: str) -> Iterator[tuple[Parameter, Array]]:
        """Yield what describes one of its matrices besides the entries, such as the size of its ellipse."""
        return iter(())

    def disproportion(self, estimates: Mapping[str, Mapping[str, float]], cell: Cell) -> str | None:
        """Return why no person has these `estimates`, each with its "estimate", "low" and "high", if that is so."""
        return None
