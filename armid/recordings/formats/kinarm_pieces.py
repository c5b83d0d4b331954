"""Join the pieces into which Dexterit-E splits a trial of over 15 minutes."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import Notice, listing
from armid.recordings.formats.kinarm_trial import Event, RawTrial, Side, event_parameters

_MAX_PIECE_DURATION = 901.0  # s; a longer trial was joined before it was exported
# Between two pieces the robot may move by a few times its largest step near the seam, and by a little even at rest.
_SEAM_SAMPLES = 20  # on either side
_SEAM_STEP_FACTOR = 3
_SEAM_TOLERANCE = 1e-3  # m or rad


def join_split_trials(trials: Sequence[RawTrial], side: Side, source: str, notices: list[Notice]) -> list[RawTrial]:
    """Return the trials, which are in the order run, with the pieces of each split trial joined end to end."""
    groups = _group_pieces(trials, side)
    joined = [f"{pieces[0].name} ({len(pieces)} pieces)" for pieces in groups if len(pieces) > 1]
    if joined:
        message = f"{source}: trials {listing(joined)} were split in recording, and are joined end to end."
        notices.append(Notice("assumed", message))
    orphans = [pieces[0].name for pieces in groups if len(pieces) == 1 and _is_piece(pieces[0])]
    if orphans:
        message = (
            f"{source}: trials {listing(orphans)} are pieces of a split trial that no other piece continues, so each "
            "is read alone, with its own events. If they are loose files, read the exam itself."
        )
        notices.append(Notice("assumed", message))
    return [_concatenate(pieces) if len(pieces) > 1 else pieces[0] for pieces in groups]


def _group_pieces(trials: Sequence[RawTrial], side: Side) -> list[list[RawTrial]]:
    """Return the pieces of each whole trial.

    Pieces have a BREAK_ID above 0. In some exams the pieces of a trial share it, and in others it rises.
    """
    neighbours = list(itertools.pairwise(trials))
    is_id_shared = any(
        _break_id(before) == _break_id(after) and _continues(before, after, side) for before, after in neighbours
    )
    groups = [[trials[0]]]
    for before, after in neighbours:
        id_change = _break_id(after) - _break_id(before)
        has_next_id = id_change == 0 if is_id_shared else id_change > 0
        if _continues(before, after, side) and has_next_id:
            groups[-1].append(after)
        else:
            groups.append([after])
    return groups


def _break_id(trial: RawTrial) -> float:
    return trial.number("TRIAL:BREAK_ID", 0)


def _is_piece(trial: RawTrial) -> bool:
    return _break_id(trial) > 0 and trial.frames <= _MAX_PIECE_DURATION * trial.rate


def _continues(before: RawTrial, after: RawTrial, side: Side) -> bool:
    """Return whether both are pieces of one protocol, and the robot does not jump between them."""
    if not (_is_piece(before) and _is_piece(after)):
        return False
    if before.number("TRIAL:TP", 0) != after.number("TRIAL:TP", 0):
        return False
    if before.rate != after.rate or before.channels.keys() != after.channels.keys():
        return False
    for channel in ("HandX", "HandY", "L1Ang", "L2Ang"):
        end = before.samples(side, channel)[-_SEAM_SAMPLES:]
        start = after.samples(side, channel)[:_SEAM_SAMPLES]
        if end.size and start.size and _jumps(end, start):
            return False
    return True


def _jumps(end: Array, start: Array) -> bool:
    with np.errstate(invalid="ignore"):
        largest_step = np.abs(np.concatenate([np.diff(end), np.diff(start)])).max(initial=0)
        return abs(start[0] - end[-1]) > _SEAM_STEP_FACTOR * largest_step + _SEAM_TOLERANCE


def _concatenate(pieces: Sequence[RawTrial]) -> RawTrial:
    """Return one trial with the first piece's parameters, and with all the pieces' samples and events."""

    def load_channel(name: str) -> Array:
        return np.concatenate([piece.channels[name]() for piece in pieces])

    events = []
    piece_start = 0.0
    for piece in pieces:
        events += [Event(event.label, piece_start + event.time) for event in piece.events]
        piece_start += piece.frames / piece.rate

    first = pieces[0]
    parameters = first.parameters | event_parameters(events)
    if any(piece.number("TRIAL:IS_ERROR") == 1 for piece in pieces):
        parameters["TRIAL:IS_ERROR"] = [1]
    channels = {name: functools.partial(load_channel, name) for name in first.channels}
    return replace(first, parameters=parameters, channels=channels)
