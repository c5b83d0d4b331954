r"""Escape any text for LaTeX, so that pdfTeX sets it as text, in its default outline fonts.

pylatexenc does the escaping. Many of its macros need a further package or font encoding, so it is given only the
characters that are known to work without one. Any other character becomes `\armidchar{character}{Unicode number}`.
"""

import re
import unicodedata

from pylatexenc.latexencode import unicode_to_latex

MISSING_CHARACTER_MACRO = r"\armidchar"
MISSING_CHARACTER_DEFINITION = r"\providecommand{\armidchar}[2]{{[}U+#2{]}}"

# What pylatexenc is given: ASCII, Latin letters whose accents the default encoding has, Greek, subscripts and
# superscripts, and common signs.
_SUPPORTED = re.compile(
    "[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ-ăĆ-ďĒ-ėĚ-ĥĨ-ĭİıĴ-ķĹ-ľŁ-ňŌ-ťŨ-ůŴ-žǧǵȨȩ"
    "Α-ΡΣ-Ωά-ία-ωό-ώϑϕϵ⁰ⁱ⁴-₎ₐ-ₓₕ-ₜ"
    "\u00a0\u2009‐‘’“”…′″±∓⋅∆≤≥≠≈∼∞√∂↔⇒∥⊥∝−]"
)

_OVERRIDES = {
    # pylatexenc leaves these as they are, but TeX would join them into ligatures, set another glyph, or read them as
    # an argument of the \\ that ends the row before.
    "-": "-{}",
    "`": "{}`{}",
    "'": "'{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "–": "--{}",
    "—": "---{}",
    # pylatexenc takes these from the text companion fonts, which a plain TeX has only as bitmaps. Journals refuse those.
    "$": r"$\$$",
    "°": r"$^\circ$",
    "¹": "$^1$",
    "²": "$^2$",
    "³": "$^3$",
    "¼": r"\,1/4",  # the space keeps 1¼ from reading as 11/4
    "½": r"\,1/2",
    "¾": r"\,3/4",
    "µ": r"$\mu$",
    "×": r"$\times$",
    "÷": r"$\div$",
    "·": r"$\cdot$",
    "•": r"$\bullet$",
    "¬": r"$\neg$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "§": r"$\mathsection$",
    "¶": r"$\mathparagraph$",
    "→": r"$\rightarrow$",
    "←": r"$\leftarrow$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    # pylatexenc lacks the thin space, and gives these letters the wrong accent.
    "\u202f": r"\,",
    "Ű": r"\H{U}",
    "ű": r"\H{u}",
}

_CANDIDATES = "".join(map(chr, range(0x2300)))  # up to the last of Unicode's mathematical operators
_LATEX = {character: unicode_to_latex(character) for character in _SUPPORTED.findall(_CANDIDATES)} | _OVERRIDES

_BREAKABLE_SPACES = re.compile(r"[^\S\u00a0\u202f\u2009]+")


def split_words(text: str) -> list[str]:
    """Split the text where a line may break. A letter and its accent become one character, where Unicode has one."""
    composed = unicodedata.normalize("NFC", text)
    return [word for word in _BREAKABLE_SPACES.split(composed) if word]


def can_typeset(character: str) -> bool:
    """Return whether the character is set as itself, and not as its Unicode number."""
    return character in _LATEX


def escape_word(word: str, *, breakable: bool = False) -> str:
    """Return the LaTeX for one word. If it is `breakable`, a line may end between any two of its characters."""
    separator = r"\allowbreak{}" if breakable else ""
    return separator.join(_escape_character(character) for character in word)


def _escape_character(character: str) -> str:
    if can_typeset(character):
        return _LATEX[character]
    printable = character if character.isprintable() else ""
    return f"{MISSING_CHARACTER_MACRO}{{{printable}}}{{{ord(character):04X}}}"
