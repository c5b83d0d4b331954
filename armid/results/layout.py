"""The type of each entry of a saved fit, so that a damaged one is refused on loading, with the entry named.

Any key may be absent, as some are in the fits of earlier releases. A key that is not listed here is not checked.
"""

import json
from collections.abc import Iterator
from types import UnionType
from typing import Annotated, Any, NamedTuple, TypeAlias, TypedDict, Union, get_args, get_origin, is_typeddict

import msgspec
from msgspec import Meta

from armid.errors import ArmidError

_LARGEST = 1e60  # products of a few such numbers are still finite
_SHOWN_CHARACTERS = 40  # of a wrong value, which may be a whole matrix

# Each description completes the sentence "... but must be".
Text: TypeAlias = Annotated[str, Meta(description="text")]
Flag: TypeAlias = Annotated[bool, Meta(description="true or false")]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=10**9, description="a count")]
Cosines: TypeAlias = Annotated[int, Meta(ge=0, le=1000, description="a count of cosines")]
Number: TypeAlias = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST, description="a number of ordinary size")]
Size: TypeAlias = Annotated[float, Meta(ge=0, le=_LARGEST, description="a number from 0, of ordinary size")]
Dof: TypeAlias = Annotated[float, Meta(ge=1e-3, le=1e308, description="a positive number")]
Rate: TypeAlias = Annotated[float, Meta(ge=1e-3, le=_LARGEST, description="a rate in Hz")]
Pair: TypeAlias = tuple[Number, Number]
Vector: TypeAlias = list[Number]
Matrix: TypeAlias = list[Vector]
SettingsTable: TypeAlias = dict[str, Any]  # checked by the `Settings` that is built from it


class SavedParameter(TypedDict, total=False):
    estimate: Number
    dof: Dof | None


class SavedFlaw(TypedDict, total=False):
    estimate: Number | None
    se: Size | None
    dof: Dof | None
    unit: Text


class SavedWarning(TypedDict, total=False):
    code: Text
    message: Text


class SavedCell(TypedDict, total=False):
    name: Text
    condition: Text
    posture: Text
    trials: Count
    arm: SettingsTable
    angle: Vector
    torque: Vector
    force: Vector | None
    span: Pair | None
    pose: dict[str, Matrix]


class SavedCheck(TypedDict, total=False):
    name: Text
    p: Size
    shift: Number


class SavedVariation(TypedDict, total=False):
    window: Pair
    margin: Size
    waves: dict[str, Cosines]
    typical: dict[str, tuple[Number, Number, Number]]
    sampled: list[Text]
    sides: Vector
    gaps: dict[str, list[Pair]]
    trials: dict[str, list[Count]]
    travel: dict[str, Pair]
    threshold_side: Number
    held: dict[str, Number]


class SavedProtocol(TypedDict, total=False):
    kind: Text
    drive: Text
    duration: Size
    amplitude: Size
    onset: Size
    rise: Size
    width: Size
    band: Pair
    postures_deg: Matrix
    repeats: Size
    unperturbed: Size
    waveforms: Size
    directions: Size
    labelled: Flag


class SavedRobot(TypedDict, total=False):
    mass: Size
    damping: Size
    servo: Pair


class SavedMeasurement(TypedDict, total=False):
    position_noise: Size
    force_noise: Size
    command: Flag


class SavedExperiment(TypedDict, total=False):
    start: Number
    residual: Size
    plans_differ: Flag
    protocol: SavedProtocol
    robot: SavedRobot
    measurement: SavedMeasurement


class SavedSystematic(TypedDict, total=False):
    sources: list[Text]
    covariance: Matrix
    response: Matrix
    states: list[Matrix]


class SavedStiffnessByTrial(TypedDict, total=False):
    cell: Text
    factor: Vector
    se: list[Size]
    trial: Vector | None


class SavedResponse(TypedDict, total=False):
    cell: Text
    frequency: Vector
    real: list[Matrix]
    imag: list[Matrix]
    coherence: Matrix
    partial_coherence: list[Matrix]


class SavedTrace(TypedDict, total=False):
    trial: Text
    cell: Text
    perturbation: Text
    time: Vector
    measured: Matrix
    predicted: Matrix
    reflex: Matrix | None


class SavedStretch(TypedDict, total=False):
    trial: Text
    cell: Text
    perturbation: Text
    angle: Vector
    speed: Vector
    torque: Vector
    viscous: Vector
    reflex: Vector
    offset: Number
    mean_columns: Vector


class SavedPath(TypedDict, total=False):
    cell: Text
    time: Vector
    position: Matrix
    force: Matrix | None
    follows_hand: Flag


class SavedFit(TypedDict, total=False):
    format: Count
    limb: Text
    method: Text
    trials: Count
    parameters: dict[str, SavedParameter]
    warnings: list[SavedWarning]
    vaf: Number
    window: Pair
    reach: Size
    instrument: Text | None
    intervals: Text
    excluded: list[Text]
    units: Count
    names: list[Text]
    covariance: Matrix
    cells: list[SavedCell]
    rate: Rate
    corrections: list[Text]
    setup: SettingsTable
    inputs: dict[str, Text]
    movement_subtracted: Flag
    free_swing: Flag
    rig: dict[str, SavedFlaw]
    geometry: dict[str, SavedFlaw]
    muscle: dict[str, SavedFlaw]
    checks: list[SavedCheck]
    variation: SavedVariation
    experiment: SavedExperiment | None
    systematic: SavedSystematic | None
    stiffness_by_trial: list[SavedStiffnessByTrial]
    response: SavedResponse
    other_responses: list[SavedResponse]
    traces: list[SavedTrace]
    paths: list[SavedPath]
    stretches: list[SavedStretch]


class _Entry(NamedTuple):
    """A part of the file: where it is, as in "cells[0].angle", what is there, and the type that it should have."""

    place: str
    value: Any
    expected: Any


def damage_error(place: str, problem: str) -> ArmidError:
    return ArmidError(
        f"this saved fit is damaged: {place} {problem}. Make it again with: armid fit FILE --save FIT.json"
    )


def check_saved(saved: dict[str, Any]) -> None:
    """Raise an ArmidError that names the first entry that has not the type given in `SavedFit`."""
    _check(_Entry("", saved, SavedFit))


def _check(entry: _Entry) -> None:
    try:
        msgspec.convert(entry.value, entry.expected)
    except msgspec.ValidationError:
        # msgspec's message gives neither the wrong value nor a dictionary's key, so go down to the entry at fault.
        if get_origin(entry.expected) in (Union, UnionType):  # every union above is "some type | None"
            entry = entry._replace(expected=get_args(entry.expected)[0])
        for part in _parts(entry):
            _check(part)
        shown = json.dumps(entry.value)[:_SHOWN_CHARACTERS]
        raise damage_error(entry.place, f"is {shown}, but must be {_describe(entry.expected)}") from None


def _parts(entry: _Entry) -> Iterator[_Entry]:
    """Yield the items of a list or a table; none if the entry is not the kind of container that it should be."""
    container = get_origin(entry.expected)
    item_types = get_args(entry.expected)
    if isinstance(entry.value, list):
        if container is list or (container is tuple and len(entry.value) == len(item_types)):
            for index, item in enumerate(entry.value):
                yield _Entry(f"{entry.place}[{index}]", item, item_types[0])
    elif isinstance(entry.value, dict):
        for key, item in entry.value.items():
            place = f"{entry.place}.{key}" if entry.place else key
            if container is dict:
                yield _Entry(place, item, item_types[1])
            elif is_typeddict(entry.expected):
                yield _Entry(place, item, entry.expected.__annotations__.get(key, Any))


def _describe(expected: Any) -> str:
    form = get_origin(expected)
    if form is Annotated:
        return get_args(expected)[1].description
    if form is tuple:
        return f"a list of {len(get_args(expected))}"
    if form is list:
        return "a list"
    return "a table of keys"
