"""What armid says when something is wrong: errors, warnings and the phrases they share."""

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_LEAST_SIMILARITY = 0.55  # from 0 to 1, of a known word to a mistyped one; a little more lenient than difflib's 0.6
_MOST_CHOICES = 24  # words that are listed where none is similar; more would bury the message

_CHECK_PERMISSIONS = "Check the permissions of it and its folder, and close any program that has it open."
_FREE_SPACE = "Free some space, or choose another disk."
_REMEDIES: dict[int | None, str] = {
    errno.EACCES: _CHECK_PERMISSIONS,
    errno.EPERM: _CHECK_PERMISSIONS,
    errno.EBUSY: _CHECK_PERMISSIONS,
    errno.ENOSPC: _FREE_SPACE,
    errno.EDQUOT: _FREE_SPACE,
    errno.EFBIG: "Raise the limit on a file's size, or choose another disk.",
    errno.EROFS: "Choose a disk that can be written.",
    errno.ENAMETOOLONG: "Use a shorter name.",
    errno.ELOOP: "A link leads back to itself: remove it, or use another name.",
    errno.EMFILE: "Raise the limit on open files, or use fewer jobs.",
}


class ArmidError(Exception):
    """Input that cannot be used. The message gives the place, the cause and the remedy."""


class InseparableError(ArmidError):
    """The data cannot tell some parameters apart, which more or other trials would mend."""


class TooLittleDataError(ArmidError):
    """The trials are too few or too short for what was asked, which recording on may mend."""


class NoInputError(TooLittleDataError):
    """No push shows in the load."""


class ArmidWarning(UserWarning):
    """A warning that has no result to travel with, such as of a font that this machine lacks."""


@dataclass(frozen=True)
class Notice:
    """A warning that travels with a result.

    Attributes:
        code: A stable word for scripts to test, such as "drift".
        message: The cause and the remedy, for people. Its wording may change.
    """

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
        raise type(error)(f"{place}: {error}") from None


def system_error(error: OSError, place: object, action: str) -> ArmidError:
    """Return the error to raise when the system will not let `place` be "read", "written" or "used" (the `action`)."""
    remedy = _REMEDIES.get(error.errno, "Check the name, the folder and the disk.")
    return ArmidError(f"{place}: cannot be {action} ({error.strerror or error}). {remedy}")


@contextmanager
def system_faults() -> Iterator[None]:
    """Raise as ArmidError what the machine refuses: a file, memory, or a number's size. Decorates the entry points."""
    try:
        yield
    except OSError as error:
        raise system_error(error, error.filename or "a file or device", "used") from error
    except MemoryError:
        raise ArmidError("there is not enough memory. Use fewer trials, conditions or jobs at a time.") from None
    except (OverflowError, ValueError) as error:
        from numpy.linalg import LinAlgError  # not at the top, since --help must not load NumPy

        if not isinstance(error, OverflowError | LinAlgError):
            raise
        raise ArmidError(
            f"the numbers are too large, too small or too alike to compute with ({error}). "
            "Check the units of the data and of the settings."
        ) from error


def listing(items: Iterable[object], most: int = 8) -> str:
    """Return 'a, b, c', cut short with a count where there are more than `most`."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def amount(value: float, unit: str) -> str:
    """Return a rough size for a sentence, with two digits and its unit, such as "0.042 kg m^2" or "1300 N/m"."""
    rounded = float(f"{value:.2g}")
    return f"{rounded:g}" if unit == "1" else f"{rounded:g} {unit}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known word nearest to a mistyped one, or else all of them."""
    spellings = {name.casefold(): name for name in known}
    if not spellings:
        return "There is none to choose from."
    nearest = difflib.get_close_matches(word.casefold(), spellings, n=1, cutoff=_LEAST_SIMILARITY)
    if nearest:
        return f"Did you mean '{spellings[nearest[0]]}'?"
    return f"Choose from: {listing(spellings.values(), _MOST_CHOICES)}."
