"""How commands deal with the shell: results go to standard output, and everything else to standard error.

Standard output may be full, closed, or read by a program that has ended. So a command writes its files first, and ends
with one call of `show`, which gives the warnings whatever becomes of the result.
"""

import codecs
import glob
import io
import json
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

from armid.display import warning_text
from armid.errors import ArmidError, ArmidWarning


class PipeClosed(Exception):
    """The program that read standard output has ended. That is no error: `head` does it on purpose."""


def show(result: str | None = None, warnings: Iterable[object] = (), note: str | None = None) -> None:
    """Print a command's result to standard output, and then its warnings and a last note to standard error."""
    try:
        if result is not None:
            _write_output(result + "\n")
    finally:
        for warning in warnings:
            say(warning_text(warning))
        if note is not None:
            say(note)


def say(message: str) -> None:
    """Print a line to standard error."""
    _write_error(message + "\n")


def json_text(result: dict[str, Any]) -> str:
    return json.dumps(result, indent=1, allow_nan=False)


def toml_text(text: str) -> str:
    """Return TOML that means the same after standard output has written it to a file, in whatever code page."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if codecs.lookup(encoding).name.startswith("utf") or sys.stdout.isatty():
        return text
    return "".join(character if character.isascii() else f"\\U{ord(character):08x}" for character in text)


def expanded(paths: Iterable[Path]) -> list[Path]:
    """Return the paths with wildcards expanded, which the shells of Windows leave to the program."""
    files = []
    for path in paths:
        only_wildcards = str(path).replace("[", "[[]")  # brackets are more often part of a name than a pattern
        matches = [] if os.path.exists(path) else sorted(glob.glob(only_wildcards) or glob.glob(str(path)))
        if matches:
            files += [Path(match) for match in matches]
        else:
            files.append(Path(path))
    return files


def _write_output(text: str) -> None:
    try:
        _write(sys.stdout, text)
    except BrokenPipeError:
        raise PipeClosed from None
    except OSError as error:
        cause = error.strerror or "it is closed"
        raise ArmidError(f"standard output cannot be written ({cause}). Send it somewhere else.") from None


def _write_error(text: str) -> None:
    if sys.stderr is not None:
        with suppress(OSError):  # there is nowhere left to report it
            _write(sys.stderr, text)


def _write(stream: TextIO, text: str) -> None:
    """Write and flush, so that a fault shows at once."""
    try:
        if text:
            stream.write(text)
        stream.flush()
    except OSError:
        # Python flushes the stream again as it ends, and would then fail with a message and an exit code of its own.
        with suppress(OSError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


@contextmanager
def standard_streams() -> Iterator[None]:
    """Make both streams safe to use while a command runs, and flush them when it ends."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # not every console has ± or a trial's name in its encoding
    # A closed stream is None, which joblib and tqdm do not expect. What stands in for the output refuses any text.
    with (
        open(os.devnull) as unwritable,
        redirect_stdout(sys.stdout or unwritable),
        redirect_stderr(sys.stderr or io.StringIO()),
    ):
        try:
            yield
        finally:  # argparse prints --help and its errors without a flush, and leaves by SystemExit
            _write_error("")
            _write_output("")


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each kind of ArmidWarning once, without Python's file name and line."""
    show_as_usual = warnings.showwarning
    shown_categories = set()

    def show_warning(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if not issubclass(category, ArmidWarning):
            show_as_usual(message, category, *args, **kwargs)
        elif category not in shown_categories:
            shown_categories.add(category)
            say(f"warning: {message}")

    with warnings.catch_warnings(action="always", category=ArmidWarning):
        warnings.showwarning = show_warning
        yield
