"""Calls the optional libraries that read TDMS, ROS and XDF files, and turns their failures into messages."""

import importlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from armid.errors import ArmidError
from armid.recordings.formats.limits import damaged


def install_advice(package: str, extra: str) -> str:
    """Return the end of a sentence that says how to install an optional package."""
    return f'needs {package}, which the extra "{extra}" brings: pip install "armid[{extra}]"'


def import_optional(module: str, package: str, extra: str, source: str) -> ModuleType:
    """Import an optional module, or say which package and which of armid's extras the file `source` needs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ArmidError(f"{source}: reading this file {install_advice(package, extra)}.") from None


@contextmanager
def decoding(source: str, part: str, module: str) -> Iterator[list[logging.LogRecord]]:
    """Report a library's failure as damage, and collect its warnings: it may skip damage and say so only in its log.

    Args:
        source: How messages name the file.
        part: What is being decoded, for the message.
        module: The library's name, with which the names of its loggers start.

    Yields:
        A list that fills with the warnings and errors that the library logs. None of them is printed.
    """
    records: list[logging.LogRecord] = []

    def collect_and_silence(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            records.append(record)
        return False

    loggers = [logging.getLogger(name) for name in list(logging.root.manager.loggerDict) if name.startswith(module)]
    earlier_levels = {logger: logger.level for logger in loggers}
    for logger in loggers:
        logger.addFilter(collect_and_silence)
        logger.setLevel(logging.WARNING)
    try:
        yield records
    except ArmidError:
        raise
    except Exception:  # these libraries raise plain Exception too
        raise damaged(source, f"{part} cannot be decoded") from None
    finally:
        for logger, level in earlier_levels.items():
            logger.removeFilter(collect_and_silence)
            logger.setLevel(level)
