"""Sweeps, which take one key of a design through several values."""

import tomllib
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from armid.errors import ArmidError, suggestion
from armid.simulation.design import Design


def parse_sweep(text: str) -> dict[str, Sequence[Any]]:
    """Read 'repeats=2,3,5' as {'repeats': [2, 3, 5]}. The values are TOML, or else bare words."""
    key, _, listed = text.partition("=")
    if not listed.strip():
        raise ArmidError(f"--sweep is '{text}', but must be a key and its values, as in repeats=2,3,5.")
    try:
        values = tomllib.loads(f"values = [{listed}]")["values"]
    except (ValueError, RecursionError):
        values = [word.strip() for word in listed.split(",")]
    return {key.strip(): values}


def with_value(design: Design, key: str, value: Any) -> Design:
    """Return the design with one value changed. `key` is 'section.key', a key of only one section, or a shorthand."""
    if key in _SHORTHANDS:
        return _SHORTHANDS[key](design, value)
    return design.changed({_find_path(design, key): value})


def _with_elbow_angle(design: Design, elbow_deg: Any) -> Design:
    """Return the design with one posture, at this elbow angle, for each shoulder angle that it has."""
    shoulders_deg = dict.fromkeys(posture[0] for posture in design.protocol.postures_deg)
    return design.changed({"protocol.postures_deg": [(shoulder_deg, elbow_deg) for shoulder_deg in shoulders_deg]})


def _with_window_end(design: Design, end: Any) -> Design:
    """Return the design with its window ending at this time. If it has none, the window starts with the trial."""
    if design.fit.window:
        start = design.fit.window[0]
    elif design.fit.align:
        start = -design.protocol.onset
    else:
        start = 0.0
    return design.changed({"fit.window": (start, end)})


_SHORTHANDS = {"elbow_deg": _with_elbow_angle, "window_end": _with_window_end}


def _find_path(design: Design, key: str) -> str:
    """Return the one 'section.key' that `key` can mean."""
    key_by_path = {}
    for section in fields(design):
        for setting in fields(getattr(design, section.name)):
            key_by_path[f"{section.name}.{setting.name}"] = setting.name
    if key in key_by_path:
        return key

    matches = [path for path, bare_key in key_by_path.items() if bare_key == key]
    if not matches:
        known = key_by_path.keys() if "." in key else key_by_path.values()
        raise ArmidError(f"the sweep's key '{key}' is not in a design. {suggestion(key, [*known, *_SHORTHANDS])}")

    # [uncertainty] repeats keys of other sections, and a bare key means the quantity itself.
    outside_uncertainty = [path for path in matches if not path.startswith("uncertainty.")]
    if outside_uncertainty:
        matches = outside_uncertainty
    if len(matches) > 1:
        raise ArmidError(f"the sweep's key '{key}' could be {' or '.join(matches)}. Write it with its section.")
    return matches[0]
