"""Writes a recording as CSV, with the setup that reads it back."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from armid.errors import ArmidError
from armid.files import check_outputs, decode, headings_of, read_bytes, write_files
from armid.recordings.cell_text import csv_text
from armid.setup import RecordingSettings, Setup

if TYPE_CHECKING:
    import pandas as pd


def file_setup_path(path: Path) -> Path:
    """Return the path of the setup that belongs to one file alone: NAME.setup.toml for NAME.csv."""
    return path.parent / f"{path.stem}.setup.toml"


def write_table(table: "pd.DataFrame", setup: Setup, path: Path, inputs: Mapping[str, str]) -> None:
    """Write the table and its setup, or neither. No file that the recording came from, in `inputs`, is replaced."""
    if path.suffix.lower() != ".csv":
        raise ArmidError(f"{path}: a recording is written as CSV. End the name in .csv.")
    setup_path = file_setup_path(path)
    check_outputs([path, setup_path], inputs, earlier_outputs=[path])
    if setup_path.exists() and "converted = true" not in decode(read_bytes(setup_path)):
        raise ArmidError(
            f"{setup_path}: armid did not write this setup, and will not replace it. Choose another name for the table."
        )
    # A table may be replaced only if armid wrote it, as its setup and its first headings show.
    is_rerun = setup_path.exists() and headings_of(path)[:2] == ["trial", "time"]
    contents = {path: csv_text(table), setup_path: _converted_setup(setup, path.parent).to_toml()}
    write_files(contents, inputs, earlier_outputs=[path] if is_rerun else [])


def _converted_setup(setup: Setup, folder: Path) -> Setup:
    """Return the setup without what has been applied to the table: columns, units, corrections and choice of trials."""
    robot = replace(setup.robot, side=None) if setup.robot.motors else setup.robot.geometry
    chain = setup.arm.chain and _path_from(folder, setup.arm.chain)
    return Setup(
        arm=replace(setup.arm, angle_offset_deg=(0.0, 0.0), chain=chain),
        recording=RecordingSettings(converted=True),
        robot=robot,
        model=setup.model,
        fit=setup.fit,
        uncertainty=setup.uncertainty,
    )


def _path_from(folder: Path, path: str) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # It is on another drive.
        return os.path.abspath(path)
