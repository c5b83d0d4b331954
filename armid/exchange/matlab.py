"""The fitted limb as a MAT file."""

import io
from typing import Any

import numpy as np

from armid.exchange.state_space import state_space_matrices, state_space_omissions
from armid.exchange.subject import FittedSubject
from armid.overwriting import MAT_SIGNATURE
from armid.results.derived import hand_matrices

_HEADER_TEXT_BYTES = 116  # of free text, with which a MAT file starts
_LETTERS_AT_HAND = {"inertia": "M", "stiffness": "K", "damping": "B"}


def matlab_bytes(subject: FittedSubject) -> bytes:
    """Return a file with the variables that docs/exporting.md lists."""
    from scipy.io import savemat

    fit = subject.fit
    table = fit.table()
    notes = [*subject.origin(), "All values are in SI. The intervals are at 95%.", *state_space_omissions(subject)]
    variables: dict[str, Any] = {
        "K": subject.stiffness,
        "B": subject.damping,
        "I": subject.inertia,
        "posture": subject.posture,
        "state_space": state_space_matrices(subject)._asdict(),
        "names": _cell_array(fit.names),
        "units": _cell_array(list(table["unit"])),
        **{column: table[column].to_numpy() for column in ("estimate", "se", "low", "high", "total_low", "total_high")},
        "covariance": fit.covariance,
        "cell_name": subject.cell.name,
        "notes": _cell_array(notes),
        "warnings": _cell_array([str(notice) for notice in fit.warnings]),
    }
    at_hand = hand_matrices(fit, subject.cell)
    if at_hand:
        variables["hand"] = {_LETTERS_AT_HAND[term]: matrix for term, matrix in at_hand.items()}
    stream = io.BytesIO()
    savemat(stream, variables, oned_as="column")
    return MAT_SIGNATURE.ljust(_HEADER_TEXT_BYTES) + stream.getvalue()[_HEADER_TEXT_BYTES:]


def _cell_array(texts: list[str]) -> np.ndarray:
    return np.array(texts, dtype=object)
