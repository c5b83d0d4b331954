"""Read MATLAB level 4, v5 and v7.3 files, in the layouts that labs keep.

The steps, each with its module:

1. `matlab_worker` runs `matlab_decoding` in another process, and gets the plain values of `matlab_values`.
2. `matlab_clocks` unpacks Simulink's structures, and turns dates into seconds.
3. `kinarm_export` takes over if the file is a KINARM's. Otherwise `matlab_trials` finds the trials.
4. `matlab_columns` makes a sheet of each.
"""

import importlib.util
import re
import struct
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from armid.errors import ArmidError, Notice, listing
from armid.recordings.formats.kinarm_export import exported_sheets
from armid.recordings.formats.libraries import install_advice
from armid.recordings.formats.matlab_clocks import normalise
from armid.recordings.formats.matlab_columns import is_personal, make_trial_sheet, requested_names
from armid.recordings.formats.matlab_trials import find_containers, split_channels, split_container
from armid.recordings.formats.matlab_values import Tree, Unread, flatten, is_constant, is_filled, walk_leaves
from armid.recordings.formats.matlab_worker import load_variables
from armid.recordings.formats.streams import MAX_LISTED, warn_of_skipped
from armid.recordings.sheet import Sheet
from armid.setup import Setup

__all__ = ["Tree", "is_matlab", "load_variables", "merge_channel_files", "read_matlab"]

_BYTE_ORDER_MARK = slice(126, 128)  # the end of the header, from v5 on
_LEVEL_4_HEADER_BYTES = 20


def is_matlab(content: bytes) -> bool:
    """Return whether a file that starts with these 128 bytes or more is a MAT file, or any other HDF5 file."""
    has_header = content.startswith(b"MATLAB") and content[_BYTE_ORDER_MARK] in (b"IM", b"MI")
    return has_header or content.startswith(b"\x89HDF") or _is_level_4(content)


def _is_level_4(content: bytes) -> bool:
    """Return whether the file starts with the header and the name of a matrix, since level 4 has no mark.

    The matrix's type has four decimal digits: the byte order, 0, the type of its numbers, and full, text or sparse.
    """
    if len(content) < _LEVEL_4_HEADER_BYTES:
        return False
    for order_digit, byte_order in enumerate("<>"):
        matrix_type, rows, columns, is_complex, name_length = struct.unpack_from(f"{byte_order}5I", content)
        has_known_type = re.fullmatch(f"{order_digit}0[0-5][0-2]", f"{matrix_type:04}")
        if has_known_type and max(rows, columns) < 2**31 and is_complex in (0, 1):
            name = content[_LEVEL_4_HEADER_BYTES : _LEVEL_4_HEADER_BYTES + name_length]
            return re.fullmatch(rb"[A-Za-z]\w*\0", name) is not None
    return False


def merge_channel_files(trees: Mapping[str, Tree], expected: Collection[str]) -> Tree | None:
    """Return one tree from files that each hold other channels, or None if these are not such files.

    Args:
        trees: Each file's variables, by its path.
        expected: The names that channels may have. A file with one variable may have that name in its place.
    """
    channel_names = {name.casefold() for name in expected}
    merged = {}
    for path, tree in trees.items():
        stem = Path(path).stem
        is_named_by_file = len(tree) == 1 and stem.casefold() in channel_names
        for variable, value in tree.items():
            name = stem if is_named_by_file else variable
            if name in merged and name.casefold() in channel_names - {"time"}:
                return None  # two files with the same channel are two recordings
            merged[name] = value
    channels = channel_names.intersection(name.casefold() for name in merged)
    return merged if len(trees) > 1 and len(channels) > 1 else None


def read_matlab(tree: Tree, source: str, setup: Setup, notices: list[Notice]) -> list[Sheet]:
    """Return a sheet for each trial in a file's variables, or one sheet for a file of plain vectors."""
    skipped = {name: value for name, value in walk_leaves(tree) if isinstance(value, Unread)}
    tree = normalise(tree, requested_names(setup), source, notices)
    convert_exam = exported_sheets(tree, source, setup, notices)
    if convert_exam:
        warn_of_skipped(source, _describe_skipped(skipped), notices)
        return convert_exam

    variables = flatten(tree)
    containers = find_containers(variables, source, setup, notices)
    records = split_container(variables, containers[0], source) if containers else [variables]
    trials = []
    for record in records:
        trials += split_channels(record, source, setup)

    sheets = []
    used = set(containers)
    for number, trial in enumerate(trials, 1):
        trial_sheet = make_trial_sheet(trial, str(number), source, setup, notices)
        if trial_sheet:
            sheets.append(trial_sheet.sheet)
            used.update(trial_sheet.used)
    if not sheets:
        raise _no_channels_error(variables, skipped, source)
    if len(sheets) < len(trials):
        empty_count = len(trials) - len(sheets)
        notices.append(Notice("skipped", f"{source}: {empty_count} trials have no samples and were left out."))

    for record in (variables, *records):
        for name, value in record.items():
            if name not in used and is_filled(value):
                skipped[name] = _why_unused(name, value)
    warn_of_skipped(source, _describe_skipped(skipped), notices)
    return sheets


def _no_channels_error(variables: Tree, undecoded: dict[str, Unread], source: str) -> ArmidError:
    skipped = dict(undecoded)
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.ndim > 2:
            skipped[name] = _why_unused(name, value)
    contents = f"It holds {listing(_describe_skipped(skipped), MAX_LISTED)}. " if skipped else ""
    return ArmidError(
        f"{source}: no numeric channels were found. {contents}Save them as plain vectors, matrices, structs or "
        "cells, or export a table with writetable."
    )


def _why_unused(name: str, value: Any) -> Unread:
    if is_constant(value) and is_personal(name):
        return Unread("read only if [columns] names it")
    shape = [len(value)] if isinstance(value, list) else np.shape(value)
    return Unread(f"of size {' by '.join(map(str, shape))}")


def _describe_skipped(skipped: Mapping[str, Unread]) -> list[str]:
    """Return each name with its reason, and for an object how to install the library that could read it."""
    descriptions = []
    for name, unread in skipped.items():
        reason = unread.reason
        if unread.is_object and importlib.util.find_spec("matio") is None:
            reason += f"; it {install_advice('mat-io', 'matlab')}"
        descriptions.append(f"'{name}' ({reason})")
    return descriptions
