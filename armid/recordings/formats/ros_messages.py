"""Gather the messages of a ROS topic into columns."""

import functools
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from armid.arrays import Array

NANOSECONDS_PER_SECOND = 10**9

_MAX_ARRAY_LENGTH = 64  # each item becomes a column, and a longer array is a scan or the like
# These fields only describe a message, and measure nothing.
_DESCRIPTIVE_FIELDS = ("header", "stamp", "layout", "child_frame_id", "structure_needs_at_least_one_member")


@dataclass
class _Block:
    """The messages that have the same numeric fields: their rows in the topic, and their numbers, row after row."""

    rows: array = field(default_factory=lambda: array("q"))
    numbers: array = field(default_factory=lambda: array("d"))


class Topic:
    """The messages of one topic so far, a row each, stored compactly.

    Attributes:
        stamps: The time in each message's header in nanoseconds, or 0 where it has none.
        arrivals: When each reached the recorder, in nanoseconds.
        frames: The coordinate frames that the messages' headers name.
        joints: The names of the joints that the messages hold.
        long_arrays: The names of the fields that were too long to keep.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.stamps = array("q")
        self.arrivals = array("q")
        self.frames: set[str] = set()
        self.joints: set[str] = set()
        self.long_arrays: set[str] = set()
        self._blocks: dict[tuple[str, ...], _Block] = {}  # by the names of their fields
        self._texts: dict[str, dict[int, str]] = {}  # by field, then by row

    @property
    def has_numbers(self) -> bool:
        return any(block.numbers for block in self._blocks.values())

    def takes(self, message: Any) -> bool:
        """Return whether a message belongs here. Nodes that publish other joints on one topic have their own stamps."""
        if not message.__msgtype__.endswith("/JointState") or not self.joints:
            return True
        joints = _joint_names(message)
        return not joints or not self.joints.isdisjoint(joints)

    def add(self, message: Any, arrival: int) -> None:
        row = len(self.stamps)
        self.stamps.append(_header_stamp(message))
        self.arrivals.append(arrival)
        self.joints.update(_joint_names(message))
        frame = getattr(getattr(message, "header", None), "frame_id", "").strip("/")
        if frame:
            self.frames.add(frame)
        numbers = {}
        for name, value in self._flatten(message, self.name):
            if isinstance(value, str):
                self._texts.setdefault(name, {})[row] = value
            else:
                numbers[name] = value
        names = tuple(numbers)
        if names not in self._blocks:
            self._blocks[names] = _Block()
        block = self._blocks[names]
        block.rows.append(row)
        block.numbers.extend(numbers.values())

    def columns(self) -> dict[str, Callable[[], Array]]:
        """Return a function for each field that builds its column, which is blank where a message lacks the field."""
        columns: dict[str, Callable[[], Array]] = {}
        for names in self._blocks:
            for name in names:
                columns[name] = functools.partial(self._number_column, name)
        for name in self._texts:
            columns[name] = functools.partial(self._text_column, name)
        return columns

    def _number_column(self, name: str) -> Array:
        column = np.full(len(self.stamps), np.nan)
        for names, block in self._blocks.items():
            if name in names:
                table = np.asarray(block.numbers).reshape(-1, len(names))
                column[np.asarray(block.rows)] = table[:, names.index(name)]
        return column

    def _text_column(self, name: str) -> Array:
        text_by_row = self._texts[name]
        column = np.full(len(self.stamps), "", dtype=object)
        column[list(text_by_row)] = list(text_by_row.values())
        return column

    def _flatten(self, message: Any, path: str) -> Iterator[tuple[str, Any]]:
        """Yield the path and the value of every number and text in a message."""
        if message.__msgtype__ == "std_msgs/msg/Empty":  # a trigger, whose arrival is all that it says
            yield path, 1.0
            return
        joint_names = _joint_names(message)
        for key in _measured_fields(message.__class__):
            value = getattr(message, key)
            field_path = f"{path}.{key}"
            if isinstance(value, float | int | str):
                yield field_path, value
            elif not isinstance(value, list | np.ndarray):
                yield from self._flatten(value, field_path)
            elif len(value) > _MAX_ARRAY_LENGTH:
                self.long_arrays.add(field_path)
            elif value is not joint_names:
                yield from self._flatten_array(value, field_path, joint_names)

    def _flatten_array(self, values: list[Any] | Array, path: str, joint_names: list[str]) -> Iterator[tuple[str, Any]]:
        # Joints go by name, since their order may differ from one message to the next.
        is_by_joint = len(joint_names) == len(values)
        items = values.tolist() if isinstance(values, np.ndarray) else values
        for index, item in enumerate(items):
            item_path = f"{path}.{joint_names[index]}" if is_by_joint else f"{path}[{index}]"
            if isinstance(item, float | int | str):
                yield item_path, item
            else:
                yield from self._flatten(item, item_path)


def split_message(topic: str, message: Any) -> Iterator[tuple[str, Any]]:
    """Yield the message with its topic's name. A transform tree is split, since each frame in it has separate stamps."""
    name = topic.strip("/")
    if message.__msgtype__.endswith(("/TFMessage", "/tfMessage")):
        for transform in message.transforms:
            yield f"{name}.{transform.child_frame_id.strip('/')}", transform
    else:
        yield name, message


def _header_stamp(message: Any) -> int:
    header = getattr(message, "header", message)
    stamp: Any = getattr(header, "stamp", None)
    if not hasattr(stamp, "nanosec"):
        return 0
    return stamp.sec * NANOSECONDS_PER_SECOND + stamp.nanosec


def _joint_names(message: Any) -> list[str]:
    """Return the message's list of joints if it has one whose names are filled in and distinct, or else none."""
    names = getattr(message, "joint_names", getattr(message, "name", None))
    if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
        return []
    return names if len(set(names)) == len(names) else []


@functools.lru_cache(maxsize=256)  # it is asked for every part of every message
def _measured_fields(message_type: Any) -> list[str]:
    """Return a type's fields without the descriptive ones, and without its constants, which have defaults."""
    fields = message_type.__annotations__
    return [name for name in fields if name not in _DESCRIPTIVE_FIELDS and not hasattr(message_type, name)]
