"""What armid says when something is wrong: errors, warnings and the phrases they share."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


class ArmidError(Exception):
    """Input that cannot be used. The message gives the place, the cause and the remedy."""


@dataclass(frozen=True)
class Notice:
    """A warning that travels with a result: a stable `code` for scripts, a `message` for people."""

    code: str
    message: str

    def __str__(self) -> str:
        return f"[{self.code}] {self.message}"


@contextmanager
def located(place: str) -> Iterator[None]:
    """Start the message of any ArmidError raised inside with `place`, unless it is named already."""
    try:
        yield
    except ArmidError as error:
        if place in str(error):
            raise
        raise ArmidError(f"{place}: {error}") from None


def listing(items: Iterable[object], most: int = 8) -> str:
    """'a, b, c', cut short with a count where there are more than `most`."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a mistyped one, or else all of them."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.55)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Choose from: {listing(by_folded.values(), 24)}." if by_folded else "There is none to choose from."
