"""Aligned signals made ready for any method: equations by group, independent clusters, and the parameters' layout."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from armid.arrays import Array, run_bounds
from armid.errors import ArmidError, Notice, listing, located
from armid.estimation.preparation.equations import Equations, Plan, Timing, build_equations
from armid.estimation.preparation.inputs import as_free_swing, input_varies
from armid.estimation.preparation.selection import GROUPING, Signals
from armid.mechanics.arm import Arm
from armid.model.cell import Cell, where
from armid.model.limb import Limb
from armid.model.model import Model
from armid.model.parameters import ParameterLayout, in_cell, span_name
from armid.model.rig import Rig
from armid.setup import FitOptions
from armid.signals.trial import Trial

ENOUGH_TRIALS = 8  # fewer are cut into blocks, if they are long
SHORTEST_BLOCK = 1.0  # s; well above the time over which residuals are correlated
_WANTED_BLOCKS = 24
_FEWEST_CLUSTERS = 4


@dataclass(frozen=True, eq=False)
class TrialSet:
    """Trials with one condition, posture and movement. Rows `bounds[c]` to `bounds[c + 1]` are cluster c: a trial or a block.

    `fragmented` says that there were so few trials that they had to be cut into blocks too short to be independent.
    `motion_is_imposed` says that the robot is so stiff that the limb's own noise cannot move it.
    """

    cell: str
    equations: Equations
    bounds: Array
    fragmented: bool
    motion_is_imposed: bool
    first_stage: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def trials(self) -> Sequence[Trial]:
        return self.equations.signals.trials

    @property
    def clusters(self) -> list[slice]:
        return [slice(*ends) for ends in itertools.pairwise(self.bounds.tolist())]

    @property
    def where(self) -> str:
        return where(self.cell)

    @property
    def source(self) -> str:
        return self.trials[0].source or "the recording"


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    options: FitOptions
    layout: ParameterLayout
    trial_sets: tuple[TrialSet, ...]
    timing: Sequence[Timing] = ()
    plans: Sequence[Plan] = ()
    notices: Sequence[Notice] = ()
    values: Array | None = None  # about which a reflex's columns are taken

    @property
    def groups(self) -> tuple[TrialSet, ...]:
        return self.trial_sets

    def under(self, rigs: Sequence[Rig]) -> "Problem":
        return self.with_rigs(rigs)

    def about(self, values: Array) -> "Problem":
        return self.linearised_at(values)

    def posed_anew(self, *, options: FitOptions) -> "Problem":
        return self.rebuilt(options=options)

    def refusal(self, method: str, cause: str, instead: str) -> ArmidError:
        return ArmidError(f"{self.trial_sets[0].source}: method {method} {cause}. Use {instead}.")

    def rebuilt(
        self, *, model: Model | None = None, options: FitOptions | None = None, memory: float = 0.0
    ) -> "Problem":
        """From the same aligned signals, with another model or other options, or looking `memory` s back."""
        signals = [trial_set.equations.signals for trial_set in self.trial_sets]
        posed = build_problem(signals, model or self.model, options or self.options, self.timing, memory, self.plans)
        return replace(posed, values=None if model else self.values, notices=self.notices).with_rigs(self.rigs)

    @property
    def rigs(self) -> list[Rig]:
        return [trial_set.equations.rig for trial_set in self.trial_sets]

    def with_rigs(self, rigs: Sequence[Rig]) -> "Problem":
        """With each group's signals corrected for its rig."""
        trial_sets = []
        for trial_set, rig in zip(self.trial_sets, rigs, strict=True):
            about = None if self.values is None else self.values[self.layout.columns[trial_set.cell]]
            rows = trial_set.equations.with_rig(rig, self.model, about)
            trial_sets.append(trial_set if rows is trial_set.equations else replace(trial_set, equations=rows))
        return self if tuple(trial_sets) == self.trial_sets else replace(self, trial_sets=tuple(trial_sets))

    def linearised_at(self, values: Array) -> "Problem":
        """With any reflex's columns taken at these values of all parameters."""
        return replace(self, values=values).with_rigs(self.rigs) if self.model.reflex else self

    @property
    def postures_differ(self) -> bool:
        return (
            "posture" in self.model.settings.per
            and len({g.trials[0].labels.get("posture") for g in self.trial_sets}) > 1
        )

    def trial_sets_of(self, cells: Sequence[Cell]) -> list[TrialSet]:
        """The first group of each."""
        first = {
            span_name(trial_set.cell, span): trial_set
            for trial_set in self.trial_sets[::-1]
            for span in self.model.spans
        }
        return [first[cell.name] for cell in cells]

    def lever(self, trial_set: TrialSet) -> Array:
        """How far the point where the load is measured moves with each axis, at the group's mean posture."""
        rows, arm = trial_set.equations, trial_set.trials[0].arm
        at_hand = rows.signals.force is not None and arm.has_lengths
        return _lever(self.model.limb, rows.posture, arm) if at_hand else np.eye(len(rows.load))

    def matrices(self, trial_set: TrialSet, values: Array) -> dict[str, Array]:
        """The model's at a group's mean posture; in a profile, their mean over its spans."""
        posture, parameters = trial_set.equations.posture, self.layout.parameters
        spans = [in_cell(parameters, values, span_name(trial_set.cell, span)) for span in self.model.spans]
        means = {base: sum(own[base] for own in spans) / len(spans) for base in spans[0]}
        return self.model.matrices(self.model.at_typical(means), posture)


Group = TrialSet


@functools.lru_cache(maxsize=8)
def _lever(limb: Limb, posture: tuple[float, ...], arm: Arm) -> Array:
    return limb.lever(np.array(posture), arm)


def build_problem(
    aligned: Sequence[Signals],
    model: Model,
    options: FitOptions,
    timing: Sequence[Timing] = (),
    memory: float = 0.0,
    plans: Sequence[Plan] = (),
) -> Problem:
    """Build each group's equations. With a `timing` for each group, its trials may be slightly late."""
    labels = [signals.trials[0].labels for signals in aligned]
    varying = [key for key in GROUPING if key in model.settings.per and len({own.get(key) for own in labels}) > 1]
    trial_sets: list[TrialSet] = []
    for signals, own in zip(aligned, labels, strict=True):
        late, plan = timing[len(trial_sets)] if timing else None, plans[len(trial_sets)] if plans else None
        rows = build_equations(signals, model, options, late, max(memory, model.memory), plan)
        trial_sets.append(
            TrialSet("/".join(own[key] for key in varying), rows, *_clusters(rows), options.instrument == "motion")
        )
    latest = max(trial_set.equations.time.max() for trial_set in trial_sets)
    if model.edges and model.edges[-2] >= latest:
        raise ArmidError(
            f"[fit] profile has a span from {model.edges[-2]:g} s, but the trials end at {latest:.3g} s. Give s."
        )
    cells = list(dict.fromkeys(trial_set.cell for trial_set in trial_sets))
    if len(cells) < len({tuple(own[key] for key in varying) for own in labels}):
        raise ArmidError(f"two cells would share a name among {listing(cells)}. Take '/' out of the labels.")
    layout = model.lay_out(cells, postures_differ="posture" in varying)
    for at, trial_set in enumerate(trial_sets):
        if not input_varies(trial_set.equations, options):
            if model.reflex:
                raise ArmidError(
                    f"{trial_set.source}: the input does not vary{trial_set.where}, and a reflex needs one that does."
                )
            window = (f"[fit] window {list(options.window)}" if options.window else "the trials") + trial_set.where
            fixed = layout.fixed[layout.columns[trial_set.cell]][: trial_set.equations.regressor.shape[2]]
            with located(trial_set.source):
                trial_sets[at] = replace(
                    trial_set, equations=as_free_swing(trial_set.equations, fixed, model.limb, window)
                )
    return Problem(model, options, layout, tuple(trial_sets), timing, plans)


def _clusters(rows: Equations) -> tuple[Array, bool]:
    """Whole trials where there are enough; otherwise blocks of them."""
    bounds = run_bounds(rows.trial)
    counts = np.diff(bounds)
    if len(counts) >= ENOUGH_TRIALS:
        return bounds, False
    size = max(SHORTEST_BLOCK / rows.interval, bounds[-1] / _WANTED_BLOCKS)
    pieces = np.maximum((counts / size + 0.25).astype(int), 1)
    fragmented = bool(pieces.sum() < _FEWEST_CLUSTERS)
    if fragmented:
        pieces = np.minimum(math.ceil(2 * _FEWEST_CLUSTERS / len(counts)), counts)
    starts = [start + count * np.arange(n) // n for start, count, n in zip(bounds, counts, pieces, strict=False)]
    return np.concatenate([*starts, bounds[-1:]]), fragmented
