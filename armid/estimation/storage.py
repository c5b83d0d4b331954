"""A Fit as plain data."""

from dataclasses import asdict
from typing import Any

from armid._version import __version__
from armid.estimation.result import Fit

FORMAT = 1


def as_dict(fit: Fit, level: float) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "armid": __version__,
        "method": fit.method,
        "level": level,
        "trials": fit.trials,
        "parameters": fit.table(level).to_dict(orient="index"),
        "warnings": [asdict(notice) for notice in fit.warnings],
        "vaf": fit.vaf,
        "window": list(fit.window),
        "reach": fit.reach,
        "instrument": fit.instrument,
        "intervals": fit.intervals,
        "excluded": list(fit.excluded),
        "units": fit.units,
        "covariance": fit.covariance.tolist(),
        "cells": [vars(cell) | {"arm": cell.arm.to_dict()} for cell in fit.cells],
        "model": fit.model.to_dict(defaults=True),
        "fit": fit.options.to_dict(defaults=True),
        "inputs": dict(fit.inputs),
    }
