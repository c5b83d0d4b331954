"""The grip: the hand is not welded to the handle, and a limb gives in its cuff."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from armid.errors import Notice
from armid.rig.effect import Effect, ErrorSource, NuisanceParameter, Prior, PriorKnowledge, ReportedValue, RigValues
from armid.rig.readings import Readings, Sensors
from armid.signals.lagging import first_order_lag

GRIP = ErrorSource("grip", "the compliance of the grip", "Faster perturbations, or more of them, would shrink it.")

_COMPLIANCE = NuisanceParameter(
    "compliance",
    "m/N",
    GRIP,
    is_positive=True,
    grid=(0.0, *np.geomspace(0.1, 15, 24).tolist()),
)
_RELAXATION = NuisanceParameter(
    "relaxation",
    "s",
    GRIP,
    default=0.012,
    acts_through="compliance",
    bounds=(0.0, 0.1),
    grid=(0.003, 0.008, 0.016, 0.03, 0.06),
)
_RELAXATION_SD = 0.02  # s


class Grip(Effect):
    """A spring k and a damper b lie between the handle and the limb. With the Laplace variable s, the limb is at

        x_limb = x_handle − F / (k + b s) = x_handle − c F / (1 + T s).

    The parameters are the compliance c = 1 / k and the relaxation time T = b / k, so that a rigid grip is c = 0.
    """

    name = "grip"
    phrase = "grip compliance"
    parameters = (_COMPLIANCE, _RELAXATION)
    differs_between_conditions = "often"  # a subject who stiffens the arm grips harder too
    differs_between_axes = True
    shifts_phase = True
    mimics_reflex = True
    acts_at_rest = False  # A steady force moves the limb by about a millimetre, which no quantity at the hand shows.
    row_names = ("grip_stiffness", "grip_damping")
    reciprocal_rows = ("grip_stiffness",)

    def parameters_for(self, sensors: Sensors) -> tuple[NuisanceParameter, ...]:
        return self.parameters if sensors.has_attachment else ()

    def prior(self, parameter: NuisanceParameter, knowledge: PriorKnowledge) -> Prior | None:
        """A grip may be as soft as the limb is at the top of the band, which is about 13 kN/m for a hand."""
        if not knowledge.limb_impedance:
            return None
        prior_sd = 1 / knowledge.limb_impedance if parameter is _COMPLIANCE else _RELAXATION_SD
        return Prior(stated_sd=prior_sd, search_sd=prior_sd)

    def correct(self, readings: Readings, values: RigValues) -> Readings:
        compliance = np.reshape(values["compliance"], (-1, 1))
        lagged_force = readings.lagged(first_order_lag, readings.force, values["relaxation"])
        return replace(readings, position=readings.position - compliance * lagged_force)

    def start_from_grid(self, best: Mapping[str, float]) -> dict[str, float]:
        if not best["compliance"]:
            return {}
        # The grid's grip was driven by a force that is still late, which made it look quicker to give than it is.
        relaxation_step = best["relaxation"] + best.get("delay", 0.0)
        return {"compliance": best["compliance"], "relaxation": max(relaxation_step, -_RELAXATION.default)}

    def report(self, values: Mapping[str, float], sensors: Sensors) -> list[ReportedValue]:
        compliance, relaxation = values["compliance"], values["relaxation"]
        stiffness_gradient = {"compliance": -1 / compliance**2}
        damping_gradient = {"relaxation": 1 / compliance, "compliance": -relaxation / compliance**2}
        return [
            ReportedValue("grip_stiffness", 1 / compliance, sensors.stiffness_unit, stiffness_gradient),
            ReportedValue("grip_damping", relaxation / compliance, sensors.damping_unit, damping_gradient),
        ]

    def values_from_report(self, rows: RigValues, rows_for_all: RigValues) -> dict[str, Any]:
        if "grip_stiffness" not in rows:
            return {}
        return {"compliance": 1 / rows["grip_stiffness"], "relaxation": rows["grip_damping"] / rows["grip_stiffness"]}

    def warning_beside_reflex(self, is_fitted: bool) -> Notice | None:
        """The grip, the reflex and a delay trade along a curve, of which the intervals see only the tangent."""
        verb = "is" if is_fitted else "may be"
        return Notice(
            "grip_or_reflex",
            f"The limb's attachment {verb} compliant. On one axis, the data can hardly distinguish that from the reflex and "
            "from a sensor delay. So even the total intervals may miss the truth, above all for the inertia, B and the reflex. "
            "Fasten the limb more stiffly. Measure the delay with armid calibrate, and give the remaining uncertainty "
            "under [uncertainty].",
        )
