"""Decides which setup applies to a file.

A setup that the caller gives goes before NAME.setup.toml beside the file, and that before its folder's setup.toml. A table
that armid converted is the exception: it is always read as its NAME.setup.toml says, so that nothing is corrected twice.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from armid.errors import Notice
from armid.files import PathLike
from armid.mechanics.arm import Arm
from armid.recordings.writing import file_setup_path
from armid.setup import Setup

SetupLike: TypeAlias = Setup | PathLike | Mapping[str, Any]

_FOLDER_SETUP = "setup.toml"
_SECTIONS_APPLIED_IN_CONVERTING = ("columns", "clocks", "units", "recording", "sensor", "robot")


class FoundSetup(NamedTuple):
    """A file's setup, and the setup files that were read to find it."""

    setup: Setup
    paths: list[Path]


def as_setup(setup: SetupLike) -> Setup:
    """Return a `Setup` from itself, from a dictionary, or from the path of its file."""
    if isinstance(setup, Setup):
        return setup
    if isinstance(setup, Mapping):
        return Setup.from_dict(setup)
    return Setup.load(setup)


def find_setup(path: Path, argument: Path, given: Setup | None, notices: list[Notice]) -> FoundSetup:
    """Find the setup to read a file with.

    Args:
        path: The file.
        argument: What the user named: the file itself, or its folder, which may have a setup beside it too.
        given: The setup that the user gave, if any.
        notices: Where to add warnings.
    """
    setup_path = file_setup_path(path)
    file_setup = _load_file_setup(path)
    if given is not None:
        if file_setup is not None and file_setup.recording.converted:
            return FoundSetup(_apply_to_converted(given, file_setup, path, notices), [setup_path])
        return FoundSetup(given, [])

    shared_path = _find_shared_setup(path, argument)
    if file_setup is None:
        if shared_path is None:
            return FoundSetup(Setup(), [])
        return FoundSetup(Setup.load(shared_path), [shared_path])
    if file_setup.recording.converted and not file_setup.arm.has_lengths and shared_path is not None:
        arm = file_setup.arm.completed_by(Setup.load(shared_path).arm)
        return FoundSetup(replace(file_setup, arm=_with_offset_of(file_setup, arm)), [setup_path, shared_path])
    return FoundSetup(file_setup, [setup_path])


def _load_file_setup(path: Path) -> Setup | None:
    """Load NAME.setup.toml, unless it belongs to a NAME.csv that was converted from this file."""
    setup_path = file_setup_path(path)
    if not setup_path.is_file():
        return None
    setup = Setup.load(setup_path)
    if setup.recording.converted and path.suffix.lower() != ".csv":
        return None
    return setup


def _find_shared_setup(path: Path, argument: Path) -> Path | None:
    """Return the nearest setup file that is meant for a whole folder."""
    candidates = []
    if path.is_dir():  # a ROS 2 bag
        candidates.append(path / _FOLDER_SETUP)
    candidates.append(path.parent / _FOLDER_SETUP)
    if argument != path:
        candidates.append(file_setup_path(argument))
    candidates.append(argument.parent / _FOLDER_SETUP)
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _apply_to_converted(given: Setup, converted: Setup, path: Path, notices: list[Notice]) -> Setup:
    """Return the given setup with the converted table's sections for reading, and warn of those that they displace."""
    sections = {name: getattr(converted, name) for name in _SECTIONS_APPLIED_IN_CONVERTING}
    displaced = [name for name in given.to_dict() if name in sections and getattr(given, name) != sections[name]]
    # Motor torques that were written as they were can still have the robot taken off, once.
    if converted.robot.motors and given.robot.subtract is not None:
        sections["robot"] = replace(converted.robot, subtract=given.robot.subtract)
        displaced = [name for name in displaced if name != "robot"]
    if displaced:
        headings = ", ".join(f"[{name}]" for name in displaced)
        notices.append(
            Notice(
                "already_converted",
                f"{path} is already in armid's terms, so the given setup's {headings} were not applied "
                f"again. A correction that it still needs goes into {file_setup_path(path).name}.",
            )
        )
    arm = given.arm.completed_by(converted.arm)
    return replace(given, arm=_with_offset_of(converted, arm), **sections)


def _with_offset_of(converted: Setup, arm: Arm) -> Arm:
    """Keep another setup's angle offset from being added to a converted table, whose angles already include it."""
    return replace(arm, angle_offset_deg=converted.arm.angle_offset_deg)
