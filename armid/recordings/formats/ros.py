"""Read ROS 1 and ROS 2 bags, through rosbags."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice, listing
from armid.recordings.formats.libraries import decoding, import_optional
from armid.recordings.formats.ros_messages import NANOSECONDS_PER_SECOND, Topic, split_message
from armid.recordings.formats.streams import Stream, join_streams
from armid.recordings.sheet import Sheet

METADATA = "metadata.yaml"
STORAGE_SUFFIXES = (".db3", ".mcap")

_SUFFIX_BY_MAGIC = {b"#ROSBAG V": ".bag", b"\x89MCAP": ".mcap"}
_HOUSEKEEPING_PACKAGES = ("rosgraph_msgs/", "rcl_interfaces/", "diagnostic_msgs/", "rosbag2_interfaces/")
# Images and point clouds are larger than this.
_MAX_MESSAGE_BYTES = 2**15
# In nanoseconds. A driver and a network delay a message by less, so a longer delay means that two clocks disagree.
_MAX_DELAY = 0.25 * NANOSECONDS_PER_SECOND
# A topic with no more messages than this may be latched, and a latched message is old when it arrives.
_MAX_LATCHED_MESSAGES = 10


def is_bag_folder(path: Path) -> bool:
    return os.path.isfile(path / METADATA) and bool(storage_files(path))


def storage_files(folder: Path) -> list[Path]:
    """Return the files that hold the messages of a ROS 2 bag."""
    return sorted(file for file in folder.iterdir() if file.name.removesuffix(".zstd").endswith(STORAGE_SUFFIXES))


def is_bag(path: Path, content: bytes) -> bool:
    is_database = content.startswith(b"SQLite format 3") and path.suffix == ".db3"
    return is_database or content.startswith(tuple(_SUFFIX_BY_MAGIC)) or is_bag_folder(path)


def read_bag(path: Path, start: bytes, mapped: Collection[str], notices: list[Notice]) -> Sheet:
    """Return one sheet with every topic of measurements or text.

    Args:
        start: The file's first bytes.
        mapped: The headings that [columns] gives for the hand's position and the force on it.
    """
    source = str(path)
    _check_suffix(path, start)
    topics, skipped = _read_topics(path)
    for topic in topics:
        skipped += [f"'{name}' (a long array)" for name in sorted(topic.long_arrays)]

    _check_frames(topics, mapped, source, notices)
    clocks = _choose_clocks(topics, source, notices)
    origin = min((clock.min() for clock in clocks), default=0)
    streams = []
    for topic, clock in zip(topics, clocks, strict=True):
        streams.append(Stream(topic.name, (clock - origin) / NANOSECONDS_PER_SECOND, topic.columns()))
    return replace(join_streams(streams, source, skipped, notices), vectors=True)


def _check_suffix(path: Path, start: bytes) -> None:
    """Refuse a bag that rosbags, which goes by a name's ending, would take for another kind."""
    for magic, suffix in _SUFFIX_BY_MAGIC.items():
        if start.startswith(magic) and path.suffix != suffix:
            raise ArmidError(f"{path}: this is a ROS bag, which is opened by its ending. Rename it to end in {suffix}.")
    if path.is_dir() and path.suffix == ".bag":
        raise ArmidError(f"{path}: this is a ROS 2 bag, but .bag marks one of ROS 1. Rename the folder without it.")


def _read_topics(path: Path) -> tuple[list[Topic], list[str]]:
    """Return the topics that were read, and the names of the others with their reasons."""
    highlevel = import_optional("rosbags.highlevel", "rosbags", "ros", str(path))
    typesys = import_optional("rosbags.typesys", "rosbags", "ros", str(path))
    # Bags from before ROS 2 Iron hold no definitions of their messages, so only the standard ones can be read.
    standard_types = typesys.get_typestore(
        typesys.Stores.EMPTY if path.suffix == ".bag" else typesys.Stores.ROS2_HUMBLE
    )

    topics: dict[str, list[Topic]] = {}  # one for each set of joints that is published under that name
    found: set[str] = set()
    with (
        decoding(str(path), "its messages or their index, which ROS's reindex command may mend,", "rosbags"),
        _copy_if_needed(path) as readable_path,
    ):
        reader = highlevel.AnyReader([readable_path], default_typestore=standard_types)
        storage = reader.readers[0] = _WithoutServices(reader.readers[0])
        with reader:
            reasons = _reasons_to_skip(reader) | dict.fromkeys(storage.services, "a service")
            connections = [connection for connection in reader.connections if connection.topic not in reasons]
            messages = reader.messages(connections) if connections else ()  # given none, rosbags would read them all
            for connection, arrival, serialized in messages:
                found.add(connection.topic)
                if len(serialized) > _MAX_MESSAGE_BYTES:
                    reasons[connection.topic] = "messages as large as images"
                    continue
                for name, part in split_message(connection.topic, reader.deserialize(serialized, connection.msgtype)):
                    _topic_for(part, name, topics.setdefault(name, [])).add(part, arrival)

    for connection in connections:
        if connection.topic not in found:
            reasons[connection.topic] = f"listed in {METADATA}, but not found: name the .mcap or .db3 file itself"
    for name in reasons:
        topics.pop(name.strip("/"), None)  # its smaller messages may have been read
    read = [topic for alike in topics.values() for topic in alike]
    return read, [f"'{name}' ({reason})" for name, reason in reasons.items()]


def _topic_for(message: Any, name: str, known: list[Topic]) -> Topic:
    """Return the one of the `known` topics of this name that takes the message, or else add a new one."""
    for topic in known:
        if topic.takes(message):
            return topic
    known.append(Topic(name))
    return known[-1]


class _WithoutServices:
    """A reader of rosbags' that hides a bag's services. rosbags cannot parse their definitions, and would refuse the bag."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)

    def __enter__(self) -> None:
        self._reader.open()

    def __exit__(self, *error: object) -> None:
        self._reader.close()

    @property
    def connections(self) -> list[Any]:
        services = self.services
        return [connection for connection in self._reader.connections if connection.topic not in services]

    @property
    def services(self) -> set[str]:
        return {connection.topic for connection in self._reader.connections if "/msg/" not in connection.msgtype}


@contextmanager
def _copy_if_needed(path: Path) -> Iterator[Path]:
    """Yield the bag, or a temporary copy where rosbags could not read all of its databases.

    rosbags puts their paths into a URI unescaped, and ignores the write-ahead log that an interrupted recorder leaves.
    """
    files = sorted(path.iterdir()) if path.is_dir() else [path, Path(f"{path}-wal")]
    databases = [file for file in files if file.suffix == ".db3"]
    logs = [file for file in files if file.name.endswith(".db3-wal") and file.is_file()]
    if not logs and not any(mark in str(file) for file in databases for mark in "#?%"):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        for file in filter(Path.is_file, files):
            shutil.copyfile(file, Path(folder, file.name if path.is_dir() else f"bag{file.suffix}"))
        for database in Path(folder).glob("*.db3"):
            with closing(sqlite3.connect(database)) as connection:
                connection.execute("pragma wal_checkpoint")
        yield Path(folder) if path.is_dir() else Path(folder, "bag.db3")


def _check_frames(topics: list[Topic], mapped: Collection[str], source: str, notices: list[Notice]) -> None:
    """Warn if the position and the force are not all given in one coordinate frame."""
    used = [topic for topic in topics if topic.frames and _holds_any(topic, mapped)]
    if len({frame for topic in used for frame in topic.frames}) > 1:
        frames = listing(f"{topic.name} in '{frame}'" for topic in used for frame in sorted(topic.frames))
        message = (
            f"{source}: the messages name different coordinate frames: {frames}. Their axes were taken to be the same. "
            "If they are not, set [sensor] rotation_deg, or record all in one frame."
        )
        notices.append(Notice("assumed", message))


def _holds_any(topic: Topic, headings: Collection[str]) -> bool:
    return not {name.casefold() for name in topic.columns()}.isdisjoint(heading.casefold() for heading in headings)


def _reasons_to_skip(reader: Any) -> dict[str, str]:
    """Return why each topic that is not to be read is left out. A topic may have several connections."""
    topics_with_messages = {connection.topic for connection in reader.connections if connection.msgcount}
    reasons = {}
    for connection in reader.connections:
        if connection.topic not in topics_with_messages:
            reasons[connection.topic] = "no messages"
        elif not connection.msgcount:
            continue
        elif connection.msgtype.startswith(_HOUSEKEEPING_PACKAGES):
            reasons[connection.topic] = "ROS's own messages"
        elif connection.msgtype not in reader.typestore.fielddefs:
            reasons[connection.topic] = f"the bag does not define {connection.msgtype}"
    return reasons


def _choose_clocks(topics: list[Topic], source: str, notices: list[Notice]) -> list[Array]:
    """Return each topic's times in nanoseconds: its headers' stamps if they are filled in, or else the times of arrival."""
    stamped = {topic.name for topic in topics if _has_stamps(topic)}
    delays = {}
    for topic in topics:
        if topic.name in stamped and len(topic.stamps) > _MAX_LATCHED_MESSAGES:
            delays[topic.name] = _median_delay(topic)
    _check_clocks_agree(delays, source, notices)

    unstamped = [topic.name for topic in topics if topic.name not in stamped and topic.has_numbers]
    if unstamped:
        message = (
            f"{source}: there are no header stamps on {listing(unstamped)}, so the times of arrival were taken, "
            "which are late and uneven. Publish position and force with stamps."
        )
        notices.append(Notice("assumed", message))

    # Where the headers follow another clock than the recorder's, such as simulated time, arrivals are moved to it.
    least_delay = min(delays.values(), default=0)
    recorder_offset = least_delay if abs(least_delay) > _MAX_DELAY else 0
    clocks = []
    for topic in topics:
        if topic.name in stamped:
            clocks.append(np.asarray(topic.stamps))
        else:
            clocks.append(np.asarray(topic.arrivals) - recorder_offset)
    return clocks


def _has_stamps(topic: Topic) -> bool:
    """Return whether the headers' stamps are filled in, and advance."""
    stamps = np.asarray(topic.stamps)
    if len(stamps) == 1:
        return bool(stamps[0])
    if not stamps[1:].all() or not np.ptp(stamps):
        return False
    # A first stamp of 0 is simulated time starting, unless the next is far away.
    return bool(stamps[0] != 0 or stamps[1] <= NANOSECONDS_PER_SECOND)


def _median_delay(topic: Topic) -> int:
    """Return the time from stamp to arrival in nanoseconds. `np.median` would round it to a float."""
    delays = np.sort(np.asarray(topic.arrivals) - np.asarray(topic.stamps))
    return int(delays[len(delays) // 2])


def _check_clocks_agree(delays: dict[str, int], source: str, notices: list[Notice]) -> None:
    """Warn of topics whose delays, in nanoseconds, are too far from the promptest topic's to come from one clock."""
    if not delays:
        return
    promptest = min(delays, key=lambda name: delays[name])
    lagging = [name for name, delay in delays.items() if delay - delays[promptest] > _MAX_DELAY]
    if lagging:
        seconds = (max(delays.values()) - delays[promptest]) / NANOSECONDS_PER_SECOND
        message = (
            f"{source}: among messages that arrived together, the stamps of {listing(lagging)} are up to "
            f"{seconds:.3g} s behind those of {promptest}. They were taken as they "
            "are. If you use both, check that the computers' clocks agreed."
        )
        notices.append(Notice("assumed", message))
