"""The hand as a mass on springs and dampers, about one posture: F = M ẍ + B ẋ + K x."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, listing
from armid.mechanics.hand import ellipse, ellipsoid
from armid.model.cell import Cell
from armid.model.limb import Limb
from armid.model.parameters import Kind, Parameter
from armid.model.terms import Term, by_name, matrix_term
from armid.rig.readings import Sensors
from armid.signals.trial import Trial, concatenate_signal

_USUAL_LEVER_ARM = 0.4  # m from a joint to the hand
_LONGEST_TRAVEL = 2.0  # m. No hand moves further, so more must be another unit.
_KINDS: dict[str, Kind] = {"shape": "share", "orientation_deg": "axial", "elevation_deg": "tilt", "curl": "linear"}


class Hand(Limb):
    phrase = "The hand was modelled as a linear system"
    is_at_hand = True
    holds_at_one_posture = True
    load_name = "force"
    stiffness_unit = "N/m"
    damping_unit = "N s/m"
    inertia_range = (0.15, 50.0)
    usual_inertia = ("at the hand", "1 to 5")

    def __init__(self, axes: str) -> None:
        """`axes` is "x", "xy" or "xyz"."""
        self.name = f"hand-{axes}"
        self.axes = tuple(axes)
        self.indices = axes
        self.hand = self
        self.has_vertical_axis = "z" in axes
        self.terms = by_name([matrix_term(2, "m", axes, "kg"), *self.elastic_terms])

    def position_and_load(self, pieces: Sequence[Trial]) -> tuple[Array, Array]:
        position = self._on_axes(pieces, "position", "z")
        force = self.force(pieces)
        if position is None or force is None:
            missing = list(self.axes) if position is None else []
            if force is None:
                missing += [f"f{axis}" for axis in self.axes]
            raise ArmidError(
                f'{pieces[0].place}: [model] space = "hand" with axes = "{self.indices}" needs {listing(missing)}, with '
                "numbers throughout and an entry in any [sensor] scale. Name what is missing under [columns], set axes to "
                "those that there are, or fit the joints."
            )
        if np.ptp(position, axis=1).max() > _LONGEST_TRAVEL:
            raise ArmidError(
                f'{pieces[0].place}: the hand moves over 2 m. If positions are in mm, set [units] position = "mm".'
            )
        return position, force

    def force(self, pieces: Sequence[Trial]) -> Array | None:
        return self._on_axes(pieces, "force", "fz")

    def command(self, pieces: Sequence[Trial]) -> Array | None:
        return self._on_axes(pieces, "command", "command3") if "z" in self.axes else super().command(pieces)

    def _on_axes(self, pieces: Sequence[Trial], planar: str, vertical: str) -> Array | None:
        """Return (axes, samples) from a signal in the plane and one along z, or None if an axis is missing."""
        signal_names = [planar, vertical] if "z" in self.axes else [planar]
        channels: list[Array] = []
        for name in signal_names:
            signal = concatenate_signal(pieces, name)
            if signal is not None:
                channels.extend(signal)
        if len(channels) < len(self.axes):
            return None
        return np.array(channels[: len(self.axes)])

    def sensors(self, trials: Sequence[Trial]) -> Sensors:
        return Sensors(force_axes=len(self.axes), has_attachment=True)

    def load_label(self, axis: int) -> str:
        return f"Force along {self.axes[axis]} (N)"

    def degrees(self, motion: Array) -> Array:
        return np.degrees(motion / _USUAL_LEVER_ARM)

    def turns_apart(self, postures: Array) -> Array:
        return np.zeros_like(postures)

    def at_hand(self, matrices: Mapping[str, Array], cell: Cell) -> dict[str, Array]:
        return dict(matrices)

    def measures(self, term: Term, matrix: Array, cell: str) -> Iterator[tuple[Parameter, Array]]:
        """Yield the measures of the matrix's ellipse or ellipsoid."""
        if self.has_one_axis:
            return
        measures = ellipsoid(matrix) if "z" in self.axes else ellipse(matrix)
        units = {
            "size": f"({term.unit})^{len(self.axes)}",
            "shape": "1",
            "orientation_deg": "deg",
            "elevation_deg": "deg",
        }
        for key, values in measures.items():
            if key == "curl" and not term.per_cell:
                continue  # a mass has none
            peers = (f"{term.name}_orientation_deg",) if key == "elevation_deg" else ()
            unit = units.get(key, term.unit)
            kind = _KINDS.get(key, "positive")
            yield Parameter(f"{term.name}_{key}", cell, term.name, unit, peers=peers, kind=kind), values
