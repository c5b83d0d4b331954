"""Converts columns from the unit that a file or a setup states to SI."""

from collections.abc import Iterator, Mapping

import numpy as np

from armid.columns import CHANNELS, QUANTITIES, to_si, unit_among_words
from armid.errors import ArmidError, Notice, listing
from armid.recordings.sheet import Sheet
from armid.recordings.unused import unused_channels
from armid.setup import Sensor, Setup, Units

# A logger writes these over any signal, even one that it has calibrated, so they say nothing about the real unit.
_RAW_UNITS = ("v", "volt", "volts", "mv", "counts", "bits")


def factor_to_si(sheet: Sheet, column: int | None, quantity: str, setup: Setup) -> float:
    """Return the factor from a column's numbers to SI, by the unit that the setup states, or else by the file's."""
    if quantity == "command":
        return 1.0
    if column is None:
        return to_si(_unit_in_setup(quantity, setup), quantity) or 1.0
    unit = _unit_of_column(sheet, column, setup) or _unit_in_setup(quantity, setup)
    unit = unit or _unit_in_file(sheet, column, quantity, setup)
    factor = to_si(unit, quantity) if unit else 1.0
    if factor is None:
        heading = sheet.names[column]
        raise ArmidError(
            f"{sheet.source}, column '{heading}': '{unit}' is not a unit of {quantity} that armid knows. Give the same "
            f'unit by another name, as [units] columns = {{ "{heading}" = "..." }}, or convert the column to SI.'
        )
    return factor


def _unit_of_column(sheet: Sheet, column: int, setup: Setup) -> str:
    return next((unit for heading, unit in setup.units.columns.items() if sheet.find(heading) == column), "")


def _unit_in_setup(quantity: str, setup: Setup) -> str:
    unit = getattr(setup.units, quantity)
    return "" if unit == getattr(Units, quantity) else unit


def _unit_in_file(sheet: Sheet, column: int, quantity: str, setup: Setup) -> str:
    unit = sheet.unit(column)
    if unit:
        return "" if unit.casefold() in _RAW_UNITS else unit
    is_scaled_by_setup = quantity in ("force", "torque") and set(np.abs(setup.sensor.scale).flat) != {1}
    return "" if is_scaled_by_setup else unit_among_words(sheet.names[column], quantity)


def report_doubtful_units(sheet: Sheet, columns: Mapping[str, int], setup: Setup) -> Iterator[Notice]:
    """Warn where [units] overrules another unit that the file states, and of a unit from the middle of a heading."""
    for heading in setup.units.columns:
        sheet.require(heading, "which [units] columns names")
    for signal, channels in {"time": ("time",), **CHANNELS}.items():
        quantity = QUANTITIES.get(signal, signal)
        for channel in channels:
            if quantity != "command" and channel in columns and not _unit_of_column(sheet, columns[channel], setup):
                yield from _report_doubtful_unit(sheet, columns[channel], quantity, setup)


def _report_doubtful_unit(sheet: Sheet, column: int, quantity: str, setup: Setup) -> Iterator[Notice]:
    stated = _unit_in_setup(quantity, setup)
    in_file = _unit_in_file(sheet, column, quantity, setup)
    file_factor = to_si(in_file, quantity)
    if file_factor in (None, to_si(stated, quantity) or 1.0):
        return
    heading = sheet.names[column].strip()
    if stated:
        yield Notice(
            "assumed",
            f"{sheet.source}, column '{heading}': the file says {in_file}, but [units] {quantity} says {stated}, which was "
            "used. If the file is right, remove that key.",
        )
    elif not sheet.unit(column) and not heading.endswith(in_file.split()[-1]):
        yield Notice(
            "assumed",
            f"{sheet.source}: '{in_file}' in the heading '{heading}' was taken as its unit. Confirm or correct that "
            "under [units] columns.",
        )


def report_raw_units(sheet: Sheet, columns: Mapping[str, int], setup: Setup) -> Iterator[Notice]:
    """Warn of signals that are headed as volts or counts, and that nothing in the setup converts."""
    remedies = {(*CHANNELS["position"], *CHANNELS["angle"]): "Convert them to m or rad."}
    if setup.sensor.scale == Sensor.scale:
        remedies[(*CHANNELS["force"], *CHANNELS["torque"])] = "Give the N or N m per unit as [sensor] scale."
    used = columns.keys() - unused_channels(columns, setup)
    for channels, remedy in remedies.items():
        present = [columns[channel] for channel in channels if channel in used]
        raw = [column for column in present if sheet.unit(column).casefold() in _RAW_UNITS]
        if raw:
            headings = listing(f"'{sheet.names[column]}'" for column in raw)
            yield Notice(
                "assumed",
                f"{sheet.source}: {headings} are headed as {sheet.unit(raw[0])}, and are taken to be converted already. "
                f"If they are not, every estimate is wrong. {remedy}",
            )
