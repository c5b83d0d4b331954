"""`armid.read`: files or a DataFrame in, one Recording out."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from armid.errors import ArmidError, Notice, located
from armid.files import PathLike, digest, read_bytes
from armid.recordings.columns import COLUMNS
from armid.recordings.corrections import corrected
from armid.recordings.interpretation import interpret
from armid.recordings.lookup import SetupLike, as_setup, setup_for
from armid.recordings.recording import Recording, Trial
from armid.recordings.setup import Setup
from armid.recordings.sheet import Sheet, frame_sheet
from armid.recordings.text import read_text


def read(source: PathLike | Iterable[PathLike] | pd.DataFrame, setup: SetupLike | None = None) -> Recording:
    """Read a file, several files or a DataFrame.

    `setup` is a path, a `Setup` or a dictionary like the file. Without it, each file takes NAME.setup.toml beside
    it, or else setup.toml in its folder.
    """
    given = None if setup is None else as_setup(setup)
    inputs = {} if setup is None or isinstance(setup, Setup | Mapping) else {str(setup): digest(read_bytes(setup))}
    notices: list[Notice] = []
    if isinstance(source, pd.DataFrame):
        used = given or Setup()
        return Recording(tuple(_trials(frame_sheet(source), used, notices)), used, tuple(notices), inputs)
    paths = [Path(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]
    if not paths:
        raise ArmidError("no files were given. Name at least one recording.")
    trials: list[Trial] = []
    setups: list[Setup] = []
    for path in paths:
        content = read_bytes(path)
        own, setup_files = setup_for(path, given, notices)
        if setups and (own.model, own.fit) != (setups[0].model, setups[0].fit):
            raise ArmidError(f"{path}: its setup's [model] or [fit] differs from {paths[0]}'s. Give one with --setup.")
        setups.append(own)
        _register(path, content, inputs)
        inputs.update({str(file): digest(read_bytes(file)) for file in setup_files})
        with located(str(path)):
            expected = [*COLUMNS, *(name for name in own.columns.values() if isinstance(name, str))]
            trials += _trials(read_text(content, str(path), expected), own, notices)
    return Recording(tuple(trials), setups[0], tuple(notices), inputs)


def _register(path: Path, content: bytes, inputs: dict[str, str]) -> None:
    """Note a file's hash. A copy would count as a perfect repeat and halve the variance, so it is refused."""
    own = digest(content)
    for other, known in inputs.items():
        if known == own:
            raise ArmidError(f"{path}: this holds the same data as {other}. Give each recording once.")
    inputs[str(path)] = own


def _trials(sheet: Sheet, setup: Setup, notices: list[Notice]) -> list[Trial]:
    return [corrected(trial, setup.sensor) for trial in interpret(sheet, setup, notices)]
