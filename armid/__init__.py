"""Identify a human arm's inertia, stiffness and damping from robot perturbations.

Names load on first use, so that importing armid, and `armid --help`, stay instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

from armid._version import __version__

if TYPE_CHECKING:
    from armid import mechanics, reporting
    from armid.errors import ArmidError, Notice
    from armid.estimation.calibration import calibrate
    from armid.estimation.fitting import fit
    from armid.estimation.result import Fit
    from armid.estimation.sensitivity import sensitivity
    from armid.estimation.torques import torques
    from armid.mechanics.anthropometry import body
    from armid.mechanics.arm import Arm
    from armid.mechanics.terms import regressor
    from armid.planning.optimization import optimize
    from armid.planning.validation import validate
    from armid.recordings.inspection import inspect
    from armid.recordings.reading import read
    from armid.recordings.recording import Recording
    from armid.recordings.setup import Setup
    from armid.simulation.design import Design
    from armid.simulation.experiment import simulate
    from armid.studies.analysis import study
    from armid.studies.example import simulate_study

_HOMES = {
    "torques": "estimation.torques",
    "body": "mechanics.anthropometry",
    "simulate_study": "studies.example",
    "study": "studies.analysis",
    "optimize": "planning.optimization",
    "validate": "planning.validation",
    "sensitivity": "estimation.sensitivity",
    "calibrate": "estimation.calibration",
    "inspect": "recordings.inspection",
    "Arm": "mechanics.arm",
    "ArmidError": "errors",
    "Design": "simulation.design",
    "Fit": "estimation.result",
    "Notice": "errors",
    "Recording": "recordings.recording",
    "Setup": "recordings.setup",
    "fit": "estimation.fitting",
    "read": "recordings.reading",
    "regressor": "mechanics.terms",
    "simulate": "simulation.experiment",
}
__all__ = [
    "Arm",
    "ArmidError",
    "Design",
    "Fit",
    "Notice",
    "Recording",
    "Setup",
    "__version__",
    "body",
    "calibrate",
    "fit",
    "inspect",
    "mechanics",
    "optimize",
    "read",
    "regressor",
    "reporting",
    "sensitivity",
    "simulate",
    "simulate_study",
    "study",
    "torques",
    "validate",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"armid.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"armid.{name}")
    raise AttributeError(f"module 'armid' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
