"""What every method hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from armid.arrays import Pair
from armid.errors import Notice
from armid.estimation.solving.instruments import Instrument
from armid.estimation.solving.moments import ParameterEstimate
from armid.model.model import Model
from armid.model.parameters import ParameterLayout
from armid.results.traces import Response, Trace


@dataclass(frozen=True, eq=False)
class MethodResult:
    """A method's estimate, and whatever else it found on the way.

    Attributes:
        estimate: The parameters' values and covariance.
        instruments: One for each trial set, or none if the method used no instrument.
        notices: The method's warnings.
        responses: The measured impedance of each cell, from the spectral method.
        traces: Each trial's measured and predicted load, if those do not follow from the problem's equations.
        model: The model that was fitted, if it is not the problem's. The static method fits only the stiffness.
        layout: That model's parameters.
        plateaus: By cell, the start and end in s of the only part of a reach that the method used, if it used only one.
    """

    estimate: ParameterEstimate
    instruments: tuple[Instrument, ...] = ()
    notices: tuple[Notice, ...] = ()
    responses: tuple[Response, ...] = ()
    traces: tuple[Trace, ...] = ()
    model: Model | None = None
    layout: ParameterLayout | None = None
    plateaus: Mapping[str, Pair] = field(default_factory=dict)
