"""Recognising one label that was typed in two ways."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

# The soft hyphen, zero-width space, direction marks, word joiner and byte order mark.
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_ACCENTS = re.compile("[\u0300-\u036f]")
# A hyphen before a digit stays, since it may be a minus sign.
_SEPARATOR_AFTER_LETTER = re.compile(r"(?<=[^\W\d_])(?:[ _]+(?=\w)|-(?=[^\W\d_]))")
_REDUNDANT_ZEROS = re.compile(r"(?<![\d.,])0+(?=\d)|(?<=\d)\.0+$")


def clean_label(label: str) -> str:
    """Remove what no reader can see: how an accent is stored, the kind and number of spaces, and invisible marks."""
    composed = unicodedata.normalize("NFC", label)
    visible = _INVISIBLE.sub("", composed)
    return " ".join(visible.split())


def spelling_key(label: str) -> str:
    """Return a text that is the same for labels that differ only in spelling.

    It has no case, accents, leading zeros or final ".0", and no spaces, hyphens or underscores after a letter.
    """
    key = unicodedata.normalize("NFKD", clean_label(label).casefold())
    key = _ACCENTS.sub("", key)
    key = _SEPARATOR_AFTER_LETTER.sub("", key)
    return _REDUNDANT_ZEROS.sub("", key)


def find_look_alikes(labels: Iterable[str]) -> list[list[str]]:
    """Return each set of two or more labels that differ only in spelling."""
    spellings_by_key: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        spellings_by_key.setdefault(spelling_key(label), []).append(label)
    return [spellings for spellings in spellings_by_key.values() if len(spellings) > 1]


def choose_spellings(labels: Sequence[str], contexts: Sequence[Hashable]) -> dict[str, list[str]]:
    """Return the commonest spelling of each label that has several, with the rarer spellings that it should replace.

    `contexts` says where each label stands. Two spellings in one context, such as the conditions "a" and "A" of one
    subject, are taken to be two things and are left alone.
    """
    rarer_by_commonest = {}
    for spellings in find_look_alikes(labels):
        uses = {(context, label) for context, label in zip(contexts, labels, strict=True) if label in spellings}
        contexts_used = {context for context, _ in uses}
        if len(contexts_used) == len(uses):
            commonest = max(spellings, key=labels.count)
            rarer_by_commonest[commonest] = [spelling for spelling in spellings if spelling != commonest]
    return rarer_by_commonest


def find_label(label: str, labels: Sequence[str]) -> int | None:
    """Return the index of `label` among `labels` or, failing that, of its only look-alike. Otherwise return None."""
    if label in labels:
        return labels.index(label)
    key = spelling_key(label)
    look_alikes = [index for index, other in enumerate(labels) if spelling_key(other) == key]
    return look_alikes[0] if len(look_alikes) == 1 else None
