"""The formats that armid reads. The first in `FORMATS` whose `sniff` accepts a file reads it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from armid.columns import COLUMNS
from armid.errors import ArmidError, Notice
from armid.files import digest, read_bytes
from armid.recordings.formats import arrays, c3d, inmotion, matlab, ros, tdms, xdf
from armid.recordings.formats.encoding import decode_table
from armid.recordings.formats.kinarm import convert_exam
from armid.recordings.formats.kinarm_archive import read_exam
from armid.recordings.formats.limits import Archive
from armid.recordings.formats.text import read_text_recording
from armid.recordings.formats.workbook import read_workbook
from armid.recordings.sheet import Sheet
from armid.setup import Setup

COMMON_C3D = "common.c3d"  # holds the parameters that the trials of an unpacked KINARM exam share

_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")  # the second starts an empty archive
_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"
_AT_THE_HAND = ("x", "y", "z", "fx", "fy", "fz")
_BAG_START_BYTES = 16  # enough to tell the kinds of ROS bag apart


@dataclass
class File:
    """What a reader is given.

    Attributes:
        path: The file, or the folder of a ROS 2 bag.
        content: Its bytes, which a reader may drop to save memory. A folder and a MAT file have none.
        setup: The setup that applies to it.
        inputs: The hash of each file that has been read. A reader adds those of any other files that it needs.
        notices: Where a reader adds its warnings.
        variables: The variables of a MAT file, which are loaded beforehand.
    """

    path: Path
    content: bytes
    setup: Setup
    inputs: dict[str, str]
    notices: list[Notice]
    variables: matlab.Tree | None = None

    @property
    def source(self) -> str:
        """How messages name the file."""
        return str(self.path)


class Format(NamedTuple):
    """A file format.

    Attributes:
        name: What `inspect` calls it.
        suffixes: The endings by which its files are picked from a folder. They play no part in choosing the reader.
        sniff: Tells by a file's content whether it is of this format.
        read: Reads such a file.
    """

    name: str
    suffixes: tuple[str, ...]
    sniff: Callable[[File], bool]
    read: Callable[[File], list[Sheet]]


def expected_columns(setup: Setup) -> list[str]:
    """Return the headings that a recording is likely to have: armid's names, and those that the setup maps."""
    mapped = [name for name in setup.columns.values() if isinstance(name, str)]
    return [*COLUMNS, *mapped]


def _is_matlab(file: File) -> bool:
    return file.variables is not None


def _read_matlab(file: File) -> list[Sheet]:
    return matlab.read_matlab(file.variables or {}, file.source, file.setup, file.notices)


def _is_bag(file: File) -> bool:
    return ros.is_bag(file.path, file.content)


def _read_bag(file: File) -> list[Sheet]:
    start = file.content[:_BAG_START_BYTES]
    file.content = b""  # its library reads it from the disk
    mapped = [str(heading) for role, heading in file.setup.columns.items() if role in _AT_THE_HAND]
    return [ros.read_bag(file.path, start, mapped, file.notices)]


def _is_tdms(file: File) -> bool:
    return file.content.startswith(tdms.MAGIC)


def _read_tdms(file: File) -> list[Sheet]:
    return tdms.read_tdms(file.content, file.source, file.setup, file.notices)


def _is_xdf(file: File) -> bool:
    return file.content.startswith(xdf.MAGIC)


def _read_xdf(file: File) -> list[Sheet]:
    return [xdf.read_xdf(file.content, file.source, file.notices)]


def _is_zip(file: File) -> bool:
    return file.content.startswith(_ZIP_MAGIC)


def _is_workbook(file: File) -> bool:
    return _is_zip(file) and "xl/workbook.xml" in Archive(file.content, file.source).members


def _read_workbook(file: File) -> list[Sheet]:
    archive = Archive(file.content, file.source)
    return read_workbook(file.content, archive, expected_columns(file.setup), file.notices)


def _is_npz(file: File) -> bool:
    members = Archive(file.content, file.source).members if _is_zip(file) else {}
    return bool(members) and all(name.endswith(".npy") for name in members)


def _read_npz(file: File) -> list[Sheet]:
    variables = arrays.load_npz(Archive(file.content, file.source))
    return matlab.read_matlab(variables, file.source, file.setup, file.notices)


def _is_parquet(file: File) -> bool:
    return file.content.startswith(arrays.PARQUET_MAGIC)


def _read_parquet(file: File) -> list[Sheet]:
    return [arrays.read_parquet(file.content, file.source)]


def _is_gzip(file: File) -> bool:
    return file.content.startswith(arrays.GZIP_MAGIC)


def _read_gzip(file: File) -> list[Sheet]:
    file.content = arrays.unpack_gzip(file.content, file.source)
    return _read_text(file)


def _read_kinarm_exam(file: File) -> list[Sheet]:
    trials = read_exam(Archive(file.content, file.source))
    return convert_exam(trials, file.source, file.setup, file.notices)


def _is_c3d(file: File) -> bool:
    return c3d.is_c3d(file.content) and not file.setup.recording.binary_columns


def _read_plain_c3d(file: File) -> list[Sheet]:
    return [arrays.read_plain_c3d(file.content, file.source, file.notices)]


def _is_kinarm_trial(file: File) -> bool:
    return _is_c3d(file) and (file.path.with_name(COMMON_C3D).is_file() or c3d.names_a_kinarm(file.content))


def _read_kinarm_trial(file: File) -> list[Sheet]:
    common = None
    common_path = file.path.with_name(COMMON_C3D)
    if common_path.is_file():
        common_content = read_bytes(common_path)
        common = c3d.read_c3d(common_content, str(common_path), "common")
        file.inputs[str(common_path)] = digest(common_content)
    trial = c3d.read_c3d(file.content, file.source, file.path.stem, common)
    return convert_exam([trial], file.source, file.setup, file.notices)


def _is_inmotion(file: File) -> bool:
    return file.content.startswith(inmotion.MAGIC) or bool(file.setup.recording.binary_columns)


def _read_inmotion(file: File) -> list[Sheet]:
    return [inmotion.read_inmotion(file.content, file.source, file.setup.recording.binary_columns)]


def _read_text(file: File) -> list[Sheet]:
    if file.content.startswith(_OLD_EXCEL_MAGIC):
        raise ArmidError(f"{file.source}: this is an old or encrypted Excel file. Save it as plain .xlsx or .csv.")
    text = decode_table(file.content, file.source, file.setup.recording.encoding, file.notices)
    if text is None:
        raise inmotion.unknown_binary_error(file.content, file.source)
    file.content = b""  # so that a long file is not held twice
    sheets = read_text_recording(text, file.source, expected_columns(file.setup), file.notices)
    return [sheet.with_angle_unit(file.setup.columns) for sheet in sheets]


TEXT_TABLE = Format(
    "text table", (".csv", ".tsv", ".txt", ".log", ".mot", ".sto", ".trc", ".lvm"), lambda file: True, _read_text
)

FORMATS = [
    Format("MATLAB", (".mat",), _is_matlab, _read_matlab),
    Format("ROS bag", (".bag", *ros.STORAGE_SUFFIXES), _is_bag, _read_bag),
    Format("TDMS", (".tdms",), _is_tdms, _read_tdms),
    Format("XDF", (".xdf",), _is_xdf, _read_xdf),
    Format("Excel workbook", (".xlsx",), _is_workbook, _read_workbook),
    Format("NumPy arrays", (".npz",), _is_npz, _read_npz),
    Format("Parquet table", (".parquet",), _is_parquet, _read_parquet),
    Format("gzipped text table", (".gz",), _is_gzip, _read_gzip),
    Format("KINARM exam", (".zip", ".kinarm"), _is_zip, _read_kinarm_exam),
    Format("KINARM trial", (".c3d",), _is_kinarm_trial, _read_kinarm_trial),
    Format("C3D", (".c3d",), _is_c3d, _read_plain_c3d),
    Format("InMotion log", (".dat",), _is_inmotion, _read_inmotion),
    TEXT_TABLE,  # last, since it accepts anything
]
