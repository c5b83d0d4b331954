"""The interface of an effect: one way in which a real rig may differ from its setup, or a muscle from a damper.

A new effect is an instance of a subclass of `Effect`, in the list `registry.EFFECTS`. It must give its `name`, `phrase` and
`parameters`, and the method `correct`. Each parameter needs a prior, which is the `usual_sd` of its `ErrorSource`. Everything
else has a default, and only the effects that are far from linear need to change it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from armid.errors import Notice
from armid.mechanics.regressor import Motion
from armid.rig.readings import Readings, Sensors

# The parameters' values by name. Each is a number or, where it differs between the axes, an array (axes,).
RigValues: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class ErrorSource:
    """One entry in the budget of a total interval. Several parameters may share it, as the two lengths of the arm do.

    Attributes:
        name: Its name in a saved fit. If the setup's [uncertainty] has a key of this name, that is its prior.
        phrase: What it is, as in "The largest part of the variance is ...".
        remedy: A sentence on what would shrink it.
        usual_sd: The prior standard deviation where the setup gives none, in the unit of its parameters. Make it about
            as large as the effect could be on a real rig: one that is ten times larger is shrunk, and may be missed.
        label: What to call it before a number, as in "delay 5 ms". By default that is its name.
        shown_unit: What to write after that number.
        shown_factor: How many of the `shown_unit` make one unit of its parameters.
        remedy_in_postures: The remedy for a fit that has several postures already, if that is another.
        remedy_in_chain: The remedy for a fit with a chain, whose postures cannot reveal this error.
        is_one_sided: Whether its error has a known sign, so that it widens a total interval on one side only.
        differs_between_subjects: Whether it is made anew for each subject, and so adds to the variance in a study.
    """

    name: str
    phrase: str
    remedy: str
    usual_sd: float = 0.0
    label: str = ""
    shown_unit: str = ""
    shown_factor: float = 1.0
    remedy_in_postures: str = ""
    remedy_in_chain: str = ""
    is_one_sided: bool = False
    differs_between_subjects: bool = False

    def size_text(self, size: float) -> str:
        return f"{self.shown_factor * size:g}{self.shown_unit}"


@dataclass(frozen=True, eq=False)
class NuisanceParameter:
    """A number that describes an effect. It is of no interest itself, but ignoring it biases the limb's parameters.

    Attributes:
        name: Its name, which no other effect's parameter may have.
        unit: Its unit.
        source: The entry of the error budget that it counts under.
        default: Its value on a rig that is as the setup says. That is 0, unless it `acts_through` another.
        is_positive: Whether it cannot be negative, like a compliance. The effect is then absent where this is 0.
        acts_through: For a parameter that only shapes the effect, such as a time constant, the name of the one that
            gives the effect its size. Where that one is 0, this one changes nothing.
        bounds: The least and the greatest value of a parameter that `acts_through` another.
        grid: Values to try before the search, for an effect whose misfit has false minima. Those of a size are in
            prior standard deviations and begin with 0. Those of a shape are in its unit.
        far_starts: Values, in its unit, that are too large for the search to reach from 0 and are tried as starts.
        is_per_cell: Whether every cell has its own value, as it has its own K and B.
    """

    name: str
    unit: str
    source: ErrorSource
    default: float = 0.0
    is_positive: bool = False
    acts_through: str = ""
    bounds: tuple[float, float] = (-np.inf, np.inf)
    grid: tuple[float, ...] = ()
    far_starts: tuple[float, ...] = ()
    is_per_cell: bool = False


@dataclass(frozen=True)
class PriorKnowledge:
    """What is known of an experiment before any effect is looked for.

    Attributes:
        stated_sd: The setup's [uncertainty], by key.
        posture_range_deg: How far apart the postures are, at the joint where they differ most.
        limb_impedance: The limb's force per displacement at the top of the band, where it is attached, in SI.
        axes: How many joints or directions the limb has.
        cells: How many sets of trials have a K and a B of their own.
    """

    stated_sd: Mapping[str, float]
    posture_range_deg: float
    limb_impedance: float
    axes: int
    cells: int


@dataclass(frozen=True)
class Prior:
    """A normal prior about 0 for a nuisance parameter, in its unit.

    Attributes:
        stated_sd: The standard deviation that the total interval counts while the effect is not fitted.
        search_sd: The standard deviation in the search. It is no less than is usual, so that a setup that claims too
            much cannot hide an effect that the data clearly show.
        is_identifiable: Whether the data can tell the parameter from the limb's own. If not, it is never fitted,
            and the total interval counts all of `stated_sd`.
    """

    stated_sd: float
    search_sd: float
    is_identifiable: bool = True


@dataclass(frozen=True)
class ReportedValue:
    """One row of the table of fitted effects. `gradient` holds its derivative by each parameter that it depends on."""

    name: str
    value: float
    unit: str
    gradient: Mapping[str, float]


class Effect(ABC):
    """One way in which the rig may differ from its setup.

    Attributes:
        name: What `[model] rig` calls it.
        phrase: What a message calls it, as in "The data show ...".
        parameters: The numbers that describe it.
        table: The table of the fit that reports it: "rig", "geometry" or "muscle".
        is_part_of_limb: Whether it belongs to the limb's model, and works through `act_on_limb`. Stepwise selection
            neither adds nor drops such an effect. It is fitted whenever the search starts with it.
        is_auxiliary: Whether it only refines a measurement in the setup. `[model] rig` cannot name such an effect: it may
            be fitted beside any other. Its error counts in the total interval, and not as sampling error.
        differs_between_conditions: "often" if each condition gets its own values from the start of the search,
            "rarely" if that is tested at the end, or "never". Either way the values stay apart only if they differ.
        differs_between_axes: Whether it is tested for a value on each axis, on a limb that has a vertical one.
        shifts_phase: Whether it makes the force lead or lag the motion. Such effects are confounded with each other.
        mimics_reflex: Whether it can stand in for a reflex that the model lacks.
        acts_at_rest: Whether it changes the posture or the load of a limb that is held still, by enough to matter.
        how_to_separate: A sentence on how to tell it from another explanation, if there is a better way than more data.
        reciprocal_rows: The rows of `report` that are one over a parameter. Their intervals are lopsided.
        logarithmic_rows: The rows of `report` whose logarithm was fitted. Their intervals are lopsided too.
    """

    name: str
    phrase: str
    parameters: tuple[NuisanceParameter, ...]
    table: Literal["rig", "geometry", "muscle"] = "rig"
    is_part_of_limb: bool = False
    is_auxiliary: bool = False
    differs_between_conditions: Literal["often", "rarely", "never"] = "never"
    differs_between_axes: bool = False
    shifts_phase: bool = False
    mimics_reflex: bool = False
    acts_at_rest: bool = True
    how_to_separate: str = ""
    reciprocal_rows: tuple[str, ...] = ()
    logarithmic_rows: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Effect {self.name}>"

    @property
    def row_names(self) -> tuple[str, ...]:
        """The names of the rows that `report` gives."""
        return tuple(parameter.name for parameter in self.parameters)

    @abstractmethod
    def correct(self, readings: Readings, values: RigValues) -> Readings:
        """Return the readings as they would have been without this effect, if its parameters have these `values`."""

    def act_on_limb(self, motion: Motion, values: RigValues) -> Motion:
        """Return the motion as the model's terms feel it, for an effect that `is_part_of_limb`."""
        return motion

    def parameters_for(self, sensors: Sensors) -> tuple[NuisanceParameter, ...]:
        """Return those of its parameters that mean something with these sensors. With none, the effect does not apply."""
        return self.parameters

    def prior(self, parameter: NuisanceParameter, knowledge: PriorKnowledge) -> Prior | None:
        """Return the prior of one of its parameters, or None to leave the parameter out."""
        source = parameter.source
        stated_sd = knowledge.stated_sd.get(source.name, source.usual_sd)
        return Prior(stated_sd, search_sd=max(stated_sd, source.usual_sd))

    def start_from_grid(self, best: Mapping[str, float]) -> dict[str, float]:
        """Return the steps by which its parameters should move before the search begins.

        By default only those with a `grid` move. The others are near enough to linear to be found from 0.

        Args:
            best: The steps, by parameter, to the best point of the grid. They include those of the other effects.
        """
        return {parameter.name: best[parameter.name] for parameter in self.parameters if parameter.grid}

    def is_plausible(self, value: float, prior: Prior) -> bool:
        """Whether a real rig could have this fitted value of a parameter. If not, a reflex is the likelier cause."""
        return True

    def report(self, values: Mapping[str, float], sensors: Sensors) -> list[ReportedValue]:
        """Return the rows that a user reads, for the `values` of those of its parameters that were fitted or set."""
        rows = []
        for parameter in self.parameters:
            if parameter.name in values:
                rows.append(ReportedValue(parameter.name, values[parameter.name], parameter.unit, {parameter.name: 1}))
        return rows

    def values_from_report(self, rows: RigValues, rows_for_all: RigValues) -> dict[str, Any]:
        """Undo `report`: return the values of its parameters in one cell, if it was fitted.

        Args:
            rows: The fit's rows that hold in that cell, by name.
            rows_for_all: Those that were reported for the whole experiment, of which the cell's own replace some.
        """
        return {parameter.name: rows[parameter.name] for parameter in self.parameters if parameter.name in rows}

    def warning_beside_reflex(self, is_fitted: bool) -> Notice | None:
        """Return what to warn of when a reflex is fitted on one axis, and this effect is fitted too or could as well be."""
        return None
