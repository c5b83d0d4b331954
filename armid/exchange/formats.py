"""Chooses the format of an export by the name of its file."""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from armid.errors import ArmidError, ArmidWarning, located
from armid.exchange.matlab import matlab_bytes
from armid.exchange.mjcf import mjcf_omissions, mjcf_text
from armid.exchange.state_space import state_space_omissions
from armid.exchange.subject import FittedSubject, subject_of
from armid.exchange.urdf import urdf_omissions, urdf_text
from armid.files import PathLike, write_files
from armid.results.fit_data import FitData


class _Format(NamedTuple):
    """What gives a file's content, and what gives a sentence for each part of the fit that the file lacks."""

    content: Callable[[FittedSubject], str | bytes]
    omissions: Callable[[FittedSubject], Iterable[str]]


_FORMATS = {
    ".xml": _Format(mjcf_text, mjcf_omissions),
    ".urdf": _Format(urdf_text, urdf_omissions),
    ".mat": _Format(matlab_bytes, state_space_omissions),
}


def export(fit: FitData, path: PathLike, cell: str | None, inputs: Iterable[PathLike] = ()) -> None:
    """Write one cell's limb, and warn of what the format cannot hold. `inputs` are further files not to replace."""
    file_format = _FORMATS.get(Path(path).suffix.lower())
    if file_format is None:
        raise ArmidError(f"{path}: an export's name must end in .xml for MuJoCo, in .urdf, or in .mat for MATLAB.")
    with located(str(path)):
        subject = subject_of(fit, cell)
        write_files({Path(path): file_format.content(subject)}, [*fit.inputs, *inputs])
    warn_of(file_format.omissions(subject), stacklevel=5)


def warn_of(omissions: Iterable[str], stacklevel: int = 3) -> None:
    """`stacklevel` counts the calls from here up to the user's own."""
    message = " ".join(omissions)
    if message:
        warnings.warn(ArmidWarning(message), stacklevel=stacklevel)
