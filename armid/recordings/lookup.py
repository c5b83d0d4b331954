"""Which setup applies to a file."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from armid.errors import Notice
from armid.files import PathLike
from armid.recordings.setup import Setup
from armid.recordings.writing import own_setup_path

SetupLike: TypeAlias = Setup | PathLike | Mapping[str, Any]

_READING_SECTIONS = ("columns", "units", "recording", "sensor")


def as_setup(setup: SetupLike) -> Setup:
    if isinstance(setup, Setup):
        return setup
    return Setup.from_dict(setup) if isinstance(setup, Mapping) else Setup.load(setup)


def setup_for(path: Path, given: Setup | None, notices: list[Notice]) -> tuple[Setup, list[Path]]:
    """The setup to read `path` with, and the files other than `given` that it came from."""
    own, shared = own_setup_path(path), (path if path.is_dir() else path.parent) / "setup.toml"
    if given is None:
        found = [candidate for candidate in (own, shared) if candidate.is_file()][:1]
        return Setup.load(found[0]) if found else Setup(), found
    if not own.is_file() or not (marked := Setup.load(own)).recording.converted:
        return given, []
    reading = {section: getattr(marked, section) for section in _READING_SECTIONS}
    skipped = [f"[{name}]" for name in given.to_dict() if name in reading and getattr(given, name) != reading[name]]
    if skipped:
        notices.append(
            Notice(
                "already_converted",
                f"{path} is already in armid's terms, so the given setup's {', '.join(skipped)} were not applied "
                f"again. A correction that it still needs goes into {own.name}.",
            )
        )
    arm = replace(given.arm.completed_by(marked.arm), angle_offset_deg=marked.arm.angle_offset_deg)
    return replace(given, arm=arm, **reading), [own]
