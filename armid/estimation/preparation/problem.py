"""Aligned signals made ready for any method: equations by trial set, independent clusters, and the parameters' layout."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from armid.arrays import Array, run_bounds
from armid.errors import ArmidError, NoInputError, Notice, located
from armid.estimation.preparation.command_filter import CommandFilter
from armid.estimation.preparation.equations import Equations, Plan, Timing, build_equations
from armid.estimation.preparation.inputs import as_free_swing, input_varies
from armid.estimation.preparation.trial_signals import Signals, cell_keys, cell_names
from armid.model.cell import Cell, where
from armid.model.model import Model
from armid.model.parameters import ParameterLayout, in_cell, span_name
from armid.rig.registry import Rig
from armid.setup import FitOptions
from armid.signals.trial import Trial

ENOUGH_TRIALS = 8  # for a jackknife over trials. Fewer are cut into blocks, if they are long.
SHORTEST_BLOCK = 1.0  # s, which is well above the time over which residuals are correlated
_WANTED_BLOCKS = 24
_FEWEST_CLUSTERS = 4  # With fewer, the trials are cut into twice as many blocks, however short those are.


@dataclass(frozen=True, eq=False)
class TrialSet:
    """The trials of one condition, posture and movement.

    Their rows are divided into *clusters*, whose errors are taken to be independent of each other. A cluster is a trial or,
    where there are few trials, a block of one.

    Attributes:
        cell: The name of the cell whose K and B these trials have. Several trial sets may share one.
        equations: Their equations.
        bounds: Rows `bounds[c]` to `bounds[c + 1]` are cluster c.
        fragmented: Whether there were so few trials that they had to be cut into blocks too short to be independent.
        motion_is_imposed: Whether the robot is so stiff that the limb's own noise cannot move it.
        command_filter: Predicts their columns from the command.
        first_stage: Instruments and whitened equations that have been worked out for these very equations. Model selection
            and the method both need them. A copy of the trial set starts with none.
    """

    cell: str
    equations: Equations
    bounds: Array
    fragmented: bool
    motion_is_imposed: bool
    command_filter: CommandFilter
    first_stage: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def trials(self) -> Sequence[Trial]:
        return self.equations.signals.trials

    @property
    def clusters(self) -> list[slice]:
        return [slice(start, stop) for start, stop in itertools.pairwise(self.bounds.tolist())]

    @property
    def condition(self) -> str:
        return self.trials[0].labels.get("condition", "")

    @property
    def where(self) -> str:
        return where(self.cell)

    @property
    def source(self) -> str:
        return self.trials[0].source or "the recording"


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that a method needs to estimate the parameters.

    Attributes:
        model: The equation of motion.
        options: The `[fit]` section.
        layout: How the parameters follow from the free ones, and which of them each cell has.
        trial_sets: The equations of each set of trials.
        timing: In a movement, for each trial set, what a trial's being slightly late does to the load.
        plans: In a movement, for each trial set, how the subject's plan varies between trials.
        notices: The warnings that arose in preparing it.
        values: The values of all parameters at which a nonlinear model's columns are taken.
        starts: Where the fit of nonlinear parameters begins, by name, if a search has found that already.
        first_fit: Holds the unweighted fit once it has been worked out, since several steps start from it.
    """

    model: Model
    options: FitOptions
    layout: ParameterLayout
    trial_sets: tuple[TrialSet, ...]
    timing: Sequence[Timing] = ()
    plans: Sequence[Plan] = ()
    notices: Sequence[Notice] = ()
    values: Array | None = None
    starts: Mapping[str, float] = field(default_factory=dict)
    first_fit: dict[str, Array] = field(default_factory=dict, init=False, repr=False)

    def refusal(self, method: str, cause: str, instead: str) -> ArmidError:
        return ArmidError(f"{self.trial_sets[0].source}: method {method} {cause}. Use {instead}.")

    def rebuilt(
        self, *, model: Model | None = None, options: FitOptions | None = None, memory: float = 0.0
    ) -> "Problem":
        """Return the problem of the same signals and rigs, with another model or other options, or looking `memory` s back."""
        signals = [trial_set.equations.signals for trial_set in self.trial_sets]
        problem = build_problem(signals, model or self.model, options or self.options, self.timing, memory, self.plans)
        return replace(problem, values=None if model else self.values, notices=self.notices).with_rigs(self.rigs)

    @property
    def rigs(self) -> list[Rig]:
        """The rig that each trial set is corrected for."""
        return [trial_set.equations.rig for trial_set in self.trial_sets]

    def with_rigs(self, rigs: Sequence[Rig]) -> "Problem":
        """Return this problem with each trial set's signals corrected for its own of these rigs."""
        trial_sets = []
        for trial_set, rig in zip(self.trial_sets, rigs, strict=True):
            linearised_at = None if self.values is None else self.in_cell_of(trial_set, self.values)
            equations = trial_set.equations.with_rig(rig, self.model, linearised_at)
            is_unchanged = equations is trial_set.equations
            trial_sets.append(trial_set if is_unchanged else replace(trial_set, equations=equations))
        if tuple(trial_sets) == self.trial_sets:
            return self
        return replace(self, trial_sets=tuple(trial_sets))

    def linearised_at(self, values: Array) -> "Problem":
        """Return this problem with the columns of any nonlinear term taken at these values of all parameters."""
        if not self.model.nonlinear_terms:
            return self
        return replace(self, values=values).with_rigs(self.rigs)

    def in_cell_of(self, trial_set: TrialSet, values: Array) -> Array:
        """Return, from `values` of all parameters, the one for each column of this trial set's regressor."""
        return values[self.layout.columns[trial_set.cell]]

    @property
    def postures_differ(self) -> bool:
        """Whether the cells include more than one posture."""
        postures = {trial_set.trials[0].labels.get("posture") for trial_set in self.trial_sets}
        return "posture" in self.model.settings.per and len(postures) > 1

    def trial_sets_of(self, cells: Sequence[Cell]) -> list[TrialSet]:
        """Return the first trial set of each cell."""
        first: dict[str, TrialSet] = {}
        for trial_set, span in itertools.product(self.trial_sets, self.model.spans):
            first.setdefault(span_name(trial_set.cell, span), trial_set)
        return [first[cell.name] for cell in cells]

    def jacobian(self, trial_set: TrialSet) -> Array:
        """Return how far the point where the load is measured moves with each axis, at the mean posture: (axes, axes)."""
        equations = trial_set.equations
        arm = trial_set.trials[0].arm
        if equations.signals.force is None or not arm.has_lengths:
            return np.eye(len(equations.load))
        return self.model.limb.jacobian(np.array(equations.posture), arm)

    def matrices(self, trial_set: TrialSet, values: Array) -> dict[str, Array]:
        """Return the model's matrices at a trial set's mean posture. In a profile they are the means over its spans."""
        by_span = [
            in_cell(self.layout.parameters, values, span_name(trial_set.cell, span)) for span in self.model.spans
        ]
        means = {}
        for name in by_span[0]:
            means[name] = sum(span_values[name] for span_values in by_span) / len(by_span)
        return self.model.matrices(self.model.at_typical(means), trial_set.equations.posture)


def build_problem(
    aligned: Sequence[Signals],
    model: Model,
    options: FitOptions,
    timing: Sequence[Timing] = (),
    memory: float = 0.0,
    plans: Sequence[Plan] = (),
) -> Problem:
    """Build the equations of each trial set. `timing` and `plans` have an entry for each of them, or none."""
    # A swing is at its fastest within the first rows, so those must stay, though what came before them is not known.
    memory = 0.0 if model.is_for_stretches else max(memory, model.memory)
    cell_of_set = cell_names(aligned, model.settings.per)
    trial_sets = []
    for index, signals in enumerate(aligned):
        set_timing = timing[index] if timing else None
        set_plan = plans[index] if plans else None
        equations = build_equations(signals, model, options, set_timing, memory, set_plan)
        bounds, fragmented = _clusters(equations)
        motion_is_imposed = options.instrument == "motion"
        command_filter = CommandFilter(equations, bounds, fragmented)
        trial_sets.append(
            TrialSet(cell_of_set[index], equations, bounds, fragmented, motion_is_imposed, command_filter)
        )

    latest = max(trial_set.equations.time.max() for trial_set in trial_sets)
    if model.edges and model.edges[-2] >= latest:
        raise ArmidError(
            f"[fit] profile has a span from {model.edges[-2]:g} s, but the trials end at {latest:.3g} s. Give it in seconds."
        )
    postures_differ = "posture" in cell_keys(aligned, model.settings.per)
    layout = model.lay_out(list(dict.fromkeys(cell_of_set)), postures_differ=postures_differ)
    if postures_differ:
        layout = model.limb.with_shared_inertia(layout, _mean_postures(trial_sets), aligned[0].trials[0])

    for index, trial_set in enumerate(trial_sets):
        if not input_varies(trial_set.equations, options):
            trial_sets[index] = _swinging_freely(trial_set, model, options, layout)
    return Problem(model, options, layout, tuple(trial_sets), timing, plans)


def _mean_postures(trial_sets: Sequence[TrialSet]) -> dict[str, Array]:
    by_cell: dict[str, list[Array]] = {}
    for trial_set in trial_sets:
        by_cell.setdefault(trial_set.cell, []).append(trial_set.equations.position)
    return {cell: np.hstack(positions).mean(axis=1) for cell, positions in by_cell.items()}


def _swinging_freely(trial_set: TrialSet, model: Model, options: FitOptions, layout: ParameterLayout) -> TrialSet:
    """Take trials whose input does not vary as a free swing, or refuse them."""
    if model.nonlinear_terms and not model.is_for_stretches:
        term = model.nonlinear_terms[0]
        raise NoInputError(
            f"{trial_set.source}: the input does not vary{trial_set.where}, and a {term.phrase or term.name} needs one "
            "that does."
        )
    window = f"[fit] window {list(options.window)}" if options.window else "the trials"
    fixed = layout.fixed[layout.columns[trial_set.cell]] * model.slots(model.linear_terms)
    with located(trial_set.source):
        equations = as_free_swing(trial_set.equations, fixed, model.limb, window + trial_set.where)
    return replace(trial_set, equations=equations)


def _clusters(equations: Equations) -> tuple[Array, bool]:
    """Return a TrialSet's `bounds` and `fragmented`: whole trials where there are enough, and otherwise blocks of them."""
    trial_bounds = run_bounds(equations.trial)
    trial_rows = np.diff(trial_bounds)
    if len(trial_rows) >= ENOUGH_TRIALS:
        return trial_bounds, False

    block_rows = max(SHORTEST_BLOCK / equations.interval, trial_bounds[-1] / _WANTED_BLOCKS)
    blocks_in_trial = np.maximum(
        (trial_rows / block_rows + 0.25).astype(int), 1
    )  # three quarters of a block count as one
    fragmented = bool(blocks_in_trial.sum() < _FEWEST_CLUSTERS)
    if fragmented:
        blocks_in_trial = np.minimum(math.ceil(2 * _FEWEST_CLUSTERS / len(trial_rows)), trial_rows)
    starts = []
    for first_row, rows, blocks in zip(trial_bounds[:-1], trial_rows, blocks_in_trial, strict=True):
        starts.append(first_row + rows * np.arange(blocks) // blocks)
    return np.concatenate([*starts, trial_bounds[-1:]]), fragmented
