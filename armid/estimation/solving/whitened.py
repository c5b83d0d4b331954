"""A trial set's equations, whitened by an autoregression of their own residual, with their instrument."""

from dataclasses import dataclass

from armid.arrays import Array
from armid.estimation.preparation.problem import TrialSet
from armid.estimation.solving.instruments import Instrument, model_instrument
from armid.signals.whitening import innovation_filter, whiten


@dataclass(frozen=True, eq=False)
class WhitenedEquations:
    """The equations after a filter that makes their residual white, with unit variance.

    Attributes:
        innovation: That filter.
        data: The regressor and, last, the target, (axes, rows, columns + 1).
        instrument: Their first-stage fitted values, if those were asked for.
    """

    innovation: Array
    data: Array
    instrument: Instrument | None


def whiten_equations(trial_set: TrialSet, residual: Array, floor: float, *, instrumented: bool) -> WhitenedEquations:
    """Whiten a trial set's equations by this `residual` (axes, rows), with the `floor` of `innovation_filter`.

    Where no effect of the rig is found, the method asks for just what model selection asked for before it. So the trial set
    keeps the latest answer.
    """
    request = (residual.tobytes(), floor, instrumented)
    latest_request, latest = trial_set.first_stage.get("whitened", (None, None))
    if request == latest_request:
        return latest
    equations = trial_set.equations
    innovation = innovation_filter(residual, equations.target, equations.segments, floor)
    data = whiten(equations.data, innovation, equations.segments)
    instrument = model_instrument(trial_set, data, innovation) if instrumented else None
    whitened = WhitenedEquations(innovation, data, instrument)
    trial_set.first_stage["whitened"] = (request, whitened)
    return whitened
