"""Converts columns from the unit that a file or a setup states to SI."""

from collections.abc import Iterator, Mapping

from armid.columns import SIGNALS, to_si
from armid.errors import ArmidError, Notice, listing
from armid.recordings.sheet import Sheet
from armid.setup import Sensor, Setup

# A logger writes these over any signal, even one that it has calibrated, so they say nothing about the real unit.
_RAW_UNITS = ("v", "volt", "volts", "mv", "counts", "bits")


def factor_to_si(sheet: Sheet, column: int | None, quantity: str, setup: Setup) -> float:
    """Return the factor from a column's numbers to SI, by the unit that the file states, or else by the setup's."""
    if quantity == "command":
        return 1.0
    setup_unit = getattr(setup.units, quantity, None) or ""
    setup_factor = to_si(setup_unit, quantity) or 1.0
    if column is None:
        return setup_factor
    file_unit = sheet.unit(column)
    if not file_unit or file_unit.casefold() in _RAW_UNITS:
        return setup_factor

    file_factor = to_si(file_unit, quantity)
    place = f"{sheet.source}, column '{sheet.names[column]}'"
    if file_factor is None:
        raise ArmidError(
            f"{place}: '{file_unit}' is not a unit of {quantity} that armid knows. Convert the column to SI."
        )
    if setup_factor not in (1.0, file_factor):
        raise ArmidError(f"{place}: the file says {file_unit}, but [units] {quantity} says {setup_unit}. Correct one.")
    return file_factor


def report_raw_units(sheet: Sheet, columns: Mapping[str, int], setup: Setup) -> Iterator[Notice]:
    """Warn of signals that are headed as volts or counts, and that nothing in the setup converts."""
    remedies = {(*SIGNALS["position"], *SIGNALS["angle"]): "Convert them to m or rad."}
    if setup.sensor.scale == Sensor.scale:
        remedies[(*SIGNALS["force"], *SIGNALS["torque"])] = "Give the N or N m per unit as [sensor] scale."
    for channels, remedy in remedies.items():
        present = [columns[channel] for channel in channels if channel in columns]
        raw = [column for column in present if sheet.unit(column).casefold() in _RAW_UNITS]
        if raw:
            headings = listing(f"'{sheet.names[column]}'" for column in raw)
            yield Notice(
                "assumed",
                f"{sheet.source}: {headings} are headed as {sheet.unit(raw[0])}, and are taken to be converted already. "
                f"If they are not, every estimate is wrong. {remedy}",
            )
