"""What the XML formats share."""

import textwrap
from collections.abc import Iterable
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike

_COMMENT_WIDTH = 110


def add(parent: ElementTree.Element, tag: str, **attributes: ArrayLike) -> ElementTree.Element:
    """Add an element. Numbers are written with all their digits, and several are parted by spaces."""
    texts = {name: value if isinstance(value, str) else numbers(value) for name, value in attributes.items()}
    return ElementTree.SubElement(parent, tag, texts)


def numbers(values: ArrayLike) -> str:
    return " ".join(f"{value:z.15g}" for value in np.ravel(values))


def document(root: ElementTree.Element, notes: Iterable[str]) -> str:
    """Return the text of a file that opens with the notes as a comment."""
    lines = [textwrap.fill(note, _COMMENT_WIDTH, initial_indent="    ", subsequent_indent="      ") for note in notes]
    comment = "\n".join(lines)
    while "--" in comment:  # which would end the comment, and may be in a user's label
        comment = comment.replace("--", "- -")
    root.insert(0, ElementTree.Comment(f"\n{comment}\n  "))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
