"""Reads NumPy's .npz, Parquet, and C3D files that are not a KINARM's, and unpacks gzip. A library does each."""

import gzip
import io
import warnings
from dataclasses import replace

import numpy as np

from armid.errors import Notice
from armid.recordings.formats.libraries import decoding, import_optional
from armid.recordings.formats.limits import (
    MAX_COLUMNS,
    Archive,
    check_count,
    check_unpacked,
    damaged,
    parsing,
    unpacked_limit,
)
from armid.recordings.formats.matlab_values import Tree, Unread, as_numbers
from armid.recordings.formats.streams import Stream, join_streams, make_distinct
from armid.recordings.sheet import Sheet, sheet_from_frame

GZIP_MAGIC = b"\x1f\x8b"
PARQUET_MAGIC = b"PAR1"

_NUMBER_BYTES = 8
_BATCH_ROWS = 2**16


def unpack_gzip(content: bytes, source: str) -> bytes:
    """Return what a gzip file holds. It is unpacked only as far as the limit, since the size that it states may be untrue."""
    with parsing(source, "its gzip stream"), gzip.open(io.BytesIO(content)) as stream:
        unpacked = stream.read(unpacked_limit(len(content)) + 1)
    check_unpacked(len(unpacked), len(content), source)
    return unpacked


def load_npz(archive: Archive) -> Tree:
    """Return the arrays as a MAT file's variables are decoded, since labs lay out their trials in the same ways."""
    variables: Tree = {}
    for member in archive.members:
        name = member.removesuffix(".npy")
        content = archive.read(member)
        try:
            array = np.load(io.BytesIO(content), allow_pickle=False).squeeze()
        except (ValueError, EOFError, MemoryError, AttributeError):
            variables[name] = Unread("pickled objects, or damaged")
            continue
        if array.dtype.names:
            variables[name] = {column: _as_variable(array[column]) for column in array.dtype.names}
        else:
            variables[name] = _as_variable(array)
    return variables


def _as_variable(array: np.ndarray) -> object:
    if array.dtype.kind == "U" and array.ndim < 2:
        return array.tolist()
    return as_numbers(array)


def read_parquet(content: bytes, source: str) -> Sheet:
    """Return the table. Its size is checked by what the file states, and again as it is unpacked."""
    parquet = import_optional("pyarrow.parquet", "pyarrow", "parquet", source)
    pyarrow = import_optional("pyarrow", "pyarrow", "parquet", source)
    with decoding(source, "its Parquet table", "pyarrow"):
        file = parquet.ParquetFile(io.BytesIO(content))
        metadata = file.metadata
        check_count(metadata.num_columns, MAX_COLUMNS, "columns", source)
        stated_bytes = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
        check_unpacked(
            max(stated_bytes, _NUMBER_BYTES * metadata.num_rows * metadata.num_columns), len(content), source
        )
        batches = []
        unpacked_bytes = 0
        for batch in file.iter_batches(_BATCH_ROWS):
            batches.append(batch)
            unpacked_bytes += batch.nbytes
            check_unpacked(unpacked_bytes, len(content), source)
        frame = pyarrow.Table.from_batches(batches, file.schema_arrow).to_pandas()
    return replace(sheet_from_frame(frame), source=source)


def read_plain_c3d(content: bytes, source: str, notices: list[Notice]) -> Sheet:
    """Return the markers as LABEL.x, LABEL.y and LABEL.z, and the analog channels by their labels, each at its own rate."""
    c3d = import_optional("c3d", "c3d", "c3d", source)
    with decoding(source, "its C3D parameters or frames", "c3d"), warnings.catch_warnings(action="ignore"):
        reader = c3d.Reader(io.BytesIO(content))
        check_count(3 * int(reader.point_used) + int(reader.analog_used), MAX_COLUMNS, "columns", source)
        frame_values = 4 * int(reader.point_used) + int(reader.analog_used) * int(reader.analog_per_frame)
        check_unpacked(_NUMBER_BYTES * max(frame_values, 1) * int(reader.frame_count), len(content), source)
        frames = list(reader.read_frames())
        if len(frames) < reader.frame_count:
            raise damaged(source, "it has fewer frames than it states")
        streams = []
        if reader.point_used:
            points = np.array([frame[1] for frame in frames], dtype=float)  # (frames, markers, x y z residual cameras)
            points[points[..., 3] < 0] = np.nan  # a marker that was hidden
            names = [f"{label.strip()}.{axis}" for label in reader.point_labels[: reader.point_used] for axis in "xyz"]
            unit = reader.get("POINT:UNITS")
            units = [unit.string_value if unit else ""] * len(names)
            streams.append(
                _make_stream("markers", points[..., :3].reshape(len(frames), -1), names, units, reader.point_rate)
            )
        if reader.analog_used:
            analog = np.hstack([frame[2] for frame in frames]).T
            unit = reader.get("ANALOG:UNITS")
            units = list(np.ravel(unit.string_array)) if unit else []
            streams.append(
                _make_stream("analog channels", analog, list(reader.analog_labels), units, reader.analog_rate)
            )
    return join_streams(streams, source, [], notices)


def _make_stream(name: str, values: np.ndarray, headings: list[str], units: list[str], rate: float) -> Stream:
    """Return the stream of `values` (samples, channels), taken at this `rate` in Hz from 0 s."""
    names = make_distinct([heading.strip() for heading in headings])
    columns = {heading: column.view for heading, column in zip(names, values.T, strict=False)}
    return Stream(name, np.arange(len(values)) / float(rate), columns, dict(zip(columns, units, strict=False)))
