"""What a method hands back."""

from dataclasses import dataclass

from armid.errors import Notice
from armid.estimation.solving.instruments import Instrument
from armid.estimation.solving.moments import ParameterEstimate
from armid.model.model import Model
from armid.model.parameters import ParameterLayout
from armid.results.traces import Response, Trace


@dataclass(frozen=True, eq=False)
class MethodResult:
    """`instruments` has one entry per group, or none. `model`, `layout` and `traces` are set where not the problem's."""

    estimate: ParameterEstimate
    instruments: tuple[Instrument, ...] = ()
    notices: tuple[Notice, ...] = ()
    responses: tuple[Response, ...] = ()
    traces: tuple[Trace, ...] = ()
    model: Model | None = None
    layout: ParameterLayout | None = None
