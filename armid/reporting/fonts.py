"""Fonts for labels in any script, and one warning for the characters that no font can draw."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from armid.errors import ArmidWarning, listing

# These fonts claim characters for which they draw something else: placeholders, or TeX's mathematical signs.
_SYMBOL_FONTS = ("Last Resort", "LastResort", "STIXNon", "cm")
_REGULAR_WEIGHTS = (400, "normal")

# matplotlib gives its warnings about fonts no category, so they can be told only by how they start.
_MISSING_GLYPH = r"Glyph (\d+)"
_UNSUPPORTED_SCRIPT = "Matplotlib currently does not support"


class FontWarning(ArmidWarning):
    """Labels have characters that cannot be drawn."""


def list_fallback_families() -> list[str]:
    """Return the families of regular text fonts that matplotlib knows, with TrueType sans serifs first."""
    fonts = []
    for font in font_manager.fontManager.ttflist:
        if font.style == "normal" and font.weight in _REGULAR_WEIGHTS and not font.name.startswith(_SYMBOL_FONTS):
            fonts.append(font)
    fonts.sort(key=lambda font: (not font.fname.lower().endswith(".ttf"), "Sans" not in font.name, font.name))
    return list(dict.fromkeys(font.name for font in fonts))


def add_fallback_fonts(figure: Figure) -> None:
    """Let matplotlib take each character that a text's font lacks from the first installed font that has it."""
    for text in figure.findobj(Text):
        # matplotlib opens every font that a text lists, which is slow, so the usual text keeps its one font.
        if _lacks_characters(text):
            families = [*text.get_fontfamily(), *list_fallback_families()]
            text.set_fontfamily(list(dict.fromkeys(families)))


def _lacks_characters(text: Text) -> bool:
    if text.get_text().isascii():
        return False
    font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
    characters = text.get_text().replace("\n", "")
    return not all(font.get_char_index(ord(character)) for character in characters)


@contextmanager
def one_font_warning() -> Iterator[None]:
    """Replace matplotlib's warning for each missing character in each figure with a single `FontWarning`.

    There is one warning even where these contexts are nested. Warnings about anything else are passed on.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", f"{_MISSING_GLYPH}|{_UNSUPPORTED_SCRIPT}")
        warnings.simplefilter("always", FontWarning)
        yield

    missing_characters = []
    inner_messages = []
    for warning in caught:
        message = str(warning.message)
        missing_glyph = re.match(_MISSING_GLYPH, message)
        if missing_glyph:
            character = chr(int(missing_glyph[1]))
            missing_characters.append(character if character.isprintable() else repr(character))
        elif warning.category is FontWarning:
            inner_messages.append(message)
        elif not message.startswith(_UNSUPPORTED_SCRIPT):
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)

    if inner_messages:
        warnings.warn(FontWarning(inner_messages[0]), stacklevel=1)
    elif missing_characters:
        message = (
            f"the figures' font lacks {listing(dict.fromkeys(missing_characters))}, so labels show boxes in their place. "
            "Install a font that has them and delete matplotlib's font cache, or change the labels."
        )
        warnings.warn(FontWarning(message), stacklevel=1)
