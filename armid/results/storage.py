"""A Fit as versioned JSON, and back. `layout.py` gives the type of each entry."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypeAlias

import numpy as np

from armid._version import __version__
from armid.errors import ArmidError, Notice, located
from armid.files import PathLike, decode, read_bytes
from armid.mechanics.arm import Arm
from armid.model.cell import Cell, Pose
from armid.model.chain import Chain
from armid.model.limb import Limb
from armid.model.parameters import Parameter
from armid.model.settings import LIMBS
from armid.model.terms import Term
from armid.model.variation import Variation
from armid.results.contrasts import contrasts
from armid.results.derived import hand_quantities
from armid.results.fit_data import FitData
from armid.results.intervals import flaw_table
from armid.results.layout import check_saved, damage_error
from armid.results.paths import MeanPath
from armid.results.traces import Response, Stretch, Trace
from armid.results.uncertainty import Check, FittedFlaw, StiffnessByTrial, Systematic
from armid.setup import Setup
from armid.tables import records

FORMAT = 1  # the version of the saved form; a file with a higher one is refused

JsonObject: TypeAlias = dict[str, Any]


def as_dict(fit: FitData, level: float) -> JsonObject:
    """Return the whole fit but its traces, with intervals at this level.

    "hand", "contrasts", "predicted" and the intervals are there for other programs. Loading works them out again.
    """
    saved = {
        "format": FORMAT,
        "armid": __version__,
        "limb": fit.limb,
        "method": fit.method,
        "level": level,
        "trials": fit.trials,
        "parameters": records(fit.table(level)),
        "warnings": [asdict(notice) for notice in fit.warnings],
        "vaf": fit.vaf,
        "window": list(fit.window),
        "reach": fit.filter_margin,
        "instrument": fit.instrument,
        "intervals": fit.intervals,
        "excluded": list(fit.excluded),
        "units": fit.clusters,
        "names": fit.names,
        "covariance": fit.covariance.tolist(),
        "cells": [_cell_as_dict(cell) for cell in fit.cells],
        "rate": fit.rate,
        "corrections": list(fit.corrections),
        "setup": fit.setup.to_dict(defaults=True),
        "inputs": dict(fit.inputs),
        "hand": records(hand_quantities(fit).table(level)),
        "contrasts": list(records(contrasts(fit, level)).values()),
        "predicted": fit.predicted,
        "movement_subtracted": fit.mean_subtracted,
        "free_swing": fit.free_swing,
        "rig": records(flaw_table(fit.flaws, level)),
        "geometry": records(flaw_table(fit.geometry, level)),
        "muscle": records(flaw_table(fit.muscle_rows, level)),
        "checks": [asdict(check) for check in fit.model_checks],
        "variation": json.loads(json.dumps(asdict(fit.variation))),  # with lists for tuples
        "experiment": fit.experiment,
        "systematic": _fields_as_lists(fit.systematic) if fit.systematic else None,
        "stiffness_by_trial": [_fields_as_lists(stiffness) for stiffness in fit.stiffness_by_trial],
    }
    if fit.paths is not None:
        saved["paths"] = [_fields_as_lists(path) for path in fit.paths]
    if fit.responses:
        saved["response"] = fit.responses[0].to_dict()
        saved["other_responses"] = [response.to_dict() for response in fit.responses[1:]]
    return saved


def as_json(fit: FitData, level: float = 0.95) -> str:
    """Return the text of a saved fit, traces included."""
    saved = as_dict(fit, level)
    saved["traces"] = [_fields_as_lists(trace) for trace in fit.traces]
    if fit.stretches:
        saved["stretches"] = [_fields_as_lists(stretch) for stretch in fit.stretches]
    return json.dumps(saved, allow_nan=False) + "\n"


def _cell_as_dict(cell: Cell) -> JsonObject:
    saved = vars(cell) | {"arm": cell.arm.to_dict()}
    del saved["pose"]
    return saved | {"pose": cell.pose._asdict()} if cell.pose else saved


def _fields_as_lists(record: Systematic | StiffnessByTrial | Trace | MeanPath | Stretch) -> JsonObject:
    return {name: np.asarray(value).tolist() for name, value in vars(record).items()}


def load(path: PathLike) -> FitData:
    """Read a saved fit. Anything else raises an ArmidError that names the file."""
    with located(str(path)):
        text = decode(read_bytes(path))
        try:
            saved = json.loads(text)
            if saved["format"] > FORMAT:
                raise ArmidError(f"this fit is in format {saved['format']}, from a newer armid. Upgrade to open it.")
            check_saved(saved)
            fit = _read_fit(saved)
            _check_consistency(fit)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise ArmidError(
                "this is not a saved fit, or is damaged. Make one with: armid fit FILE --save FIT.json"
            ) from None
    return fit


def _read_fit(saved: JsonObject) -> FitData:
    """Build the fit. An entry that is read with a default is absent from the fits of some earlier releases."""
    setup = Setup.from_dict(saved["setup"])
    limb = LIMBS[saved["limb"]] if "limb" in saved else setup.model.limb()
    cells = tuple(_read_cell(cell) for cell in saved["cells"])
    variation = Variation(**_lists_to_tuples(saved.get("variation", {})))
    parameters = _look_up_parameters(saved["names"], setup.model.terms_of(limb, variation), cells)
    rows = [saved["parameters"][name] for name in saved["names"]]
    count = len(parameters)
    return FitData(
        limb=limb.name,
        method=saved["method"],
        parameters=parameters,
        values=np.array([row["estimate"] for row in rows], dtype=float),
        covariance=np.array(saved["covariance"], dtype=float).reshape(count, count),
        dof=np.array([row["dof"] for row in rows], dtype=float),
        trials=saved["trials"],
        excluded=tuple(saved["excluded"]),
        clusters=saved["units"],
        instrument=saved["instrument"],
        intervals=saved["intervals"],
        window=tuple(saved["window"]),
        filter_margin=saved["reach"],
        vaf=saved["vaf"],
        cells=cells,
        setup=setup,
        rate=saved["rate"],
        corrections=tuple(saved["corrections"]),
        mean_subtracted=saved.get("movement_subtracted", False),
        free_swing=saved.get("free_swing", False),
        responses=_read_responses(saved),
        inputs=saved["inputs"],
        traces=tuple(Trace(**_lists_to_arrays(trace)) for trace in saved.get("traces", [])),
        paths=tuple(MeanPath(**_lists_to_arrays(path)) for path in saved["paths"]) if "paths" in saved else None,
        stretches=tuple(Stretch(**_lists_to_arrays(stretch)) for stretch in saved.get("stretches", [])),
        warnings=tuple(Notice(**notice) for notice in saved["warnings"]),
        variation=variation,
        systematic=_read_systematic(saved.get("systematic"), count, cells),
        flaws=_read_flaws(saved.get("rig", {})),
        geometry=_read_flaws(saved.get("geometry", {})),
        muscle_rows=_read_flaws(saved.get("muscle", {})),
        model_checks=tuple(Check(**check) for check in saved.get("checks", [])),
        stiffness_by_trial=tuple(
            StiffnessByTrial(**_lists_to_arrays(stiffness)) for stiffness in saved.get("stiffness_by_trial", [])
        ),
        experiment=saved.get("experiment"),
    )


def _look_up_parameters(
    names: Sequence[str], terms: Mapping[str, Term], cells: Sequence[Cell]
) -> tuple[Parameter, ...]:
    """Return the parameter of each name, from among all that these terms can have: shared, or in any one cell."""
    candidates = []
    for term in terms.values():
        candidates += term.parameters()
        for cell in cells:
            candidates += term.parameters(cell.name, cell.span)
    by_name = {parameter.name: parameter for parameter in candidates}
    return tuple(by_name[name] for name in names)


def _read_cell(saved: JsonObject) -> Cell:
    fields = _lists_to_tuples(saved)
    fields["arm"] = Arm.from_dict(saved["arm"])
    if "pose" in saved:
        fields["pose"] = Pose.from_arrays(*(saved["pose"][name] for name in Pose._fields))
    return Cell(**fields)


def _read_responses(saved: JsonObject) -> tuple[Response, ...]:
    if "response" not in saved:
        return ()
    return tuple(Response.from_dict(response) for response in [saved["response"], *saved["other_responses"]])


def _read_flaws(rows: Mapping[str, JsonObject]) -> tuple[FittedFlaw, ...]:
    flaws = []
    for name, row in rows.items():
        estimate, se, dof = np.array([row["estimate"], row["se"], row["dof"]], dtype=float)  # null becomes NaN
        flaws.append(FittedFlaw(name, estimate, se, dof, row["unit"]))
    return tuple(flaws)


def _read_systematic(saved: JsonObject | None, parameter_count: int, cells: Sequence[Cell]) -> Systematic | None:
    if not saved:
        return None
    error_count = len(saved["sources"])
    return Systematic(
        sources=tuple(saved["sources"]),
        covariance=np.reshape(saved["covariance"], (error_count, error_count)),
        response=np.reshape(saved["response"], (parameter_count, error_count)),
        states=np.reshape(saved["states"], (len(cells), len(cells[0].state), error_count)),
    )


def _lists_to_tuples(saved: JsonObject) -> JsonObject:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in saved.items()}


def _lists_to_arrays(saved: JsonObject) -> JsonObject:
    return {key: np.array(value) if isinstance(value, list) else value for key, value in saved.items()}


def _check_consistency(fit: FitData) -> None:
    """Refuse a fit whose entries each have the right type, but do not belong together."""
    axis_count = len(fit.model.limb.axes)
    entry_agrees = {
        "names": _names_agree(fit),
        "covariance": (np.diag(fit.covariance) >= 0).all(),
        "cells": len(fit.cells) > 0 and all(_cell_agrees(cell, fit.model.limb) for cell in fit.cells),
        "variation": _variation_agrees(fit),
        "stiffness_by_trial": all(map(_stiffness_agrees, fit.stiffness_by_trial)),
        "traces": all(_trace_agrees(trace, axis_count) for trace in fit.traces),
        "paths": all(_path_agrees(path, axis_count) for path in fit.paths or ()),
        "stretches": all(_stretch_agrees(stretch, fit) for stretch in fit.stretches),
        "response": all(_response_agrees(response, fit.cells, axis_count) for response in fit.responses),
    }
    for key, agrees in entry_agrees.items():
        if not agrees:
            raise damage_error(key, "does not agree with the rest")


def _names_agree(fit: FitData) -> bool:
    expected: set[str] = set()
    for term in fit.model.terms.values():
        expected.update(term.names)
    present = {parameter.base for parameter in fit.parameters}
    has_repeats = len(set(fit.names)) < len(fit.names)
    return present == expected and not has_repeats


def _cell_agrees(cell: Cell, limb: Limb) -> bool:
    axes = len(limb.axes)
    pose_shapes = [(axes + 1, 3), (3, axes), (axes, axes)] if isinstance(limb, Chain) else []
    has_its_pose = [np.shape(part) for part in cell.pose or ()] == pose_shapes
    return len(cell.angle) == len(cell.torque) == axes and cell.force != () and has_its_pose


def _variation_agrees(fit: FitData) -> bool:
    start, end = fit.variation.window
    if fit.variation.is_over_time and start >= end:
        return False
    if fit.variation.trials and any(len(set(fit.variation.trials.get(cell.name, ()))) < 2 for cell in fit.cells):
        return False
    if fit.model.is_for_stretches and set(fit.variation.travel) != {cell.name for cell in fit.cells}:
        return False
    return set(fit.variation.typical) == set(fit.setup.model.covariates)


def _stiffness_agrees(stiffness: StiffnessByTrial) -> bool:
    return stiffness.factor.shape == stiffness.se.shape and (
        stiffness.trial is None or stiffness.trial.shape == stiffness.se.shape
    )


def _trace_agrees(trace: Trace, axis_count: int) -> bool:
    loads = [load for load in (trace.measured, trace.predicted, trace.reflex) if load is not None]
    return all(load.shape == (len(trace.time), axis_count) for load in loads)


def _path_agrees(path: MeanPath, axis_count: int) -> bool:
    signals = [values for values in (path.position, path.force) if values is not None]
    is_in_order = len(path.time) > 0 and bool((np.diff(path.time) >= 0).all())
    return is_in_order and all(values.shape == (len(path.time), axis_count) for values in signals)


def _stretch_agrees(stretch: Stretch, fit: FitData) -> bool:
    signals = (stretch.angle, stretch.speed, stretch.torque, stretch.viscous, stretch.reflex)
    parameter_count = sum(parameter.cell in ("", stretch.cell) for parameter in fit.parameters)
    return len({signal.shape for signal in signals}) == 1 and stretch.mean_columns.shape == (parameter_count,)


def _response_agrees(response: Response, cells: Sequence[Cell], axis_count: int) -> bool:
    frequency_count = len(response.frequency)
    return (
        any(cell.name == response.cell for cell in cells)
        and response.impedance.shape == (frequency_count, axis_count, axis_count)
        and response.partial_coherence.shape == (frequency_count, axis_count, axis_count)
        and response.coherence.shape == (frequency_count, axis_count)
    )
