"""Gets the text out of a table's bytes, and says so if the file is cut short or its labels look garbled."""

import codecs
import re

from armid.errors import ArmidError, Notice
from armid.files import WESTERN_ENCODINGS, decode, guess_text, normalise_text

_START_BYTES = 2**16  # searched for lines of text, to tell a damaged table from a binary file
_WIDE_TEXT_SAMPLE_BYTES = 400  # searched for the zero bytes of UTF-16
_ZEROS_AT_END = b"\0" * 4  # more than any one character ends in, even in UTF-32
_ZEROS_WITHIN = b"\0" * 8  # more than any two characters hold in a row

_THREE_PRINTABLE_LINES = re.compile(rb"(?:[^\x00-\x08\x0e-\x1f\r\n]*[\r\n]){3}")
_WESTERN_TEXT = re.compile(r"[\x00-\xff€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]*")
# Shift-JIS, GBK, EUC-KR or Cyrillic read as Windows-1252: characters that no Western word has, or has in a row.
_GARBLED = re.compile(
    r"[\x80-\x9f]"  # a control character
    r"|[ƒˆ˜‚„†‡‹][^\s\d,;]"  # the first byte of a Shift-JIS character, and a second
    r"|[¡-ÿ€‰•™ŒœŠšŽžŸ‘’“”–—…]{4}"  # four characters beyond ASCII
    r"|[‰•™ŒŠŽŸ¡-¯¶-¸»¿][¡-¯´¶-¸ƒˆ˜‰•™]"  # two rare symbols
)


def is_garbled(text: str) -> bool:
    """Return whether `text` looks like another code page that was read as Windows-1252."""
    return not text.isascii() and bool(_WESTERN_TEXT.fullmatch(text) and _GARBLED.search(text))


def decode_table(content: bytes, source: str, encoding: str | None, notices: list[Notice]) -> str | None:
    """Return a table's text, up to its last whole line if the file ends in zero bytes or within a character.

    Args:
        content: The whole file.
        source: The file's name, for messages.
        encoding: The setup's `[recording] encoding`, or None to have it guessed.
        notices: Where to add warnings.

    Returns:
        The text, or None if the encoding was to be guessed and the file is not text.
    """
    if encoding is None:
        return _decode_by_guess(content, source, notices)
    return _decode_as(encoding, content, source, notices)


def _decode_by_guess(content: bytes, source: str, notices: list[Notice]) -> str | None:
    text_before_cut = _text_before_cut(content)
    if text_before_cut is not None:
        return _drop_cut_line(text_before_cut, source, notices)
    try:
        text, encoding = guess_text(content)
    except ArmidError:
        _check_for_hole(content, source)
        return None
    if encoding in WESTERN_ENCODINGS and is_garbled(text):
        notices.append(
            Notice(
                "assumed",
                f"{source}: the encoding cannot be told, and may be Shift-JIS or another code page. It was read as "
                "Windows-1252, which keeps the numbers but garbles labels and headings. Save the file as UTF-8, or "
                'name its encoding in the setup, as in [recording] encoding = "shift_jis".',
            )
        )
    return text


def _decode_as(encoding: str, content: bytes, source: str, notices: list[Notice]) -> str:
    """Decode with the encoding that the setup names, and refuse bytes that are not in it."""
    if content.startswith(codecs.BOM_UTF8) and not codecs.lookup(encoding).name.startswith("utf-8"):
        raise _wrong_encoding_error(encoding, source, line=1)
    try:
        text = content.decode(encoding)
        ends_within_character = False
    except UnicodeDecodeError as error:
        text = error.object[: error.start].decode(encoding, errors="replace")
        ends_within_character = not error.object[error.end :].strip(b"\0") and _starts_with_lines(text)
        if not ends_within_character:
            raise _wrong_encoding_error(encoding, source, line=_last_line_number(normalise_text(text))) from None
    ends_in_zeros = text.endswith("\0")
    text = normalise_text(text.rstrip("\0"))
    if "\0" in text:  # as in UTF-16 that is read a byte at a time
        _check_for_hole(content, source)
        raise _wrong_encoding_error(encoding, source, line=_last_line_number(text.partition("\0")[0]))
    if ends_within_character or ends_in_zeros:
        return _drop_cut_line(text, source, notices)
    return text


def _wrong_encoding_error(encoding: str, source: str, line: int) -> ArmidError:
    return ArmidError(
        f"{source}, line {line}: this is not {encoding} text, as [recording] encoding says it is. Name the encoding in "
        "which the file was saved, or remove the key to have it guessed."
    )


def _check_for_hole(content: bytes, source: str) -> None:
    """Refuse a file that starts as text and is then broken by a run of zero bytes."""
    hole = content.find(_ZEROS_WITHIN)
    if hole > 0 and _THREE_PRINTABLE_LINES.match(content[: min(hole, _START_BYTES)]):
        line = content.count(b"\n", 0, hole) + 1
        raise ArmidError(
            f"{source}, line {line}: the text is broken by zero bytes, as after a crash. Copy the file again, or "
            "remove them and the rows that they cut."
        ) from None


def _text_before_cut(content: bytes) -> str | None:
    """Return the text of a file that ends in zero bytes or within a wide character, and None for any other file."""
    width = _bytes_per_character(content)
    ends_in_zeros = content.endswith(b"\0" if width == 1 else _ZEROS_AT_END)
    left_over = len(content) % width
    if not (ends_in_zeros or left_over):
        return None
    end = len(content.rstrip(b"\0"))
    end += -end % width  # the zeros that belong to the last character stay
    end = min(end, len(content) - left_over)
    try:
        text = decode(content[:end])
    except ArmidError:
        return None
    return text if _starts_with_lines(text) else None


def _bytes_per_character(content: bytes) -> int:
    """Return the size of a digit: 4 in UTF-32, 2 in UTF-16, and otherwise 1."""
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return 4
    if b"\0" in content[:_WIDE_TEXT_SAMPLE_BYTES].rstrip(b"\0"):
        return 2
    return 1


def _starts_with_lines(text: str) -> bool:
    return bool(_THREE_PRINTABLE_LINES.match(text[:_START_BYTES].encode(errors="replace")))


def _last_line_number(text: str) -> int:
    return text.count("\n") + 1


def _drop_cut_line(text: str, source: str, notices: list[Notice]) -> str:
    notices.append(
        Notice(
            "skipped",
            f"{source}, line {_last_line_number(text)}: the file is cut short here, and ends in zero bytes or within a "
            "character, as after a crash or an unfinished copy. The rest was left out. Copy the file again if you can.",
        )
    )
    return text[: text.rfind("\n") + 1]
