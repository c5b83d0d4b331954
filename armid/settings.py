"""Settings as frozen dataclasses that check themselves against their annotations, and their TOML form.

An annotation may be a float, int, str or bool; a number within limits, `Annotated[float, Within(...)]`; a `Literal`;
a tuple or dict of these; another `Settings`, which is a section of the file; or a union of any of them.

No library does the checking. msgspec refuses a union of tuples, such as a value for each of one, two or three axes;
and pydantic is slow enough to import that every command would feel it.
"""

import functools
import html
import math
import tomllib
import types
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin, get_type_hints

import tomli_w

from armid.errors import ArmidError, located, suggestion
from armid.files import PathLike, decode, read_bytes

LARGEST = 1e9  # for a number with no limits of its own; the fourth powers of such numbers are still far from overflow
_NEARLY_INFINITE = 1e300  # TOML's integers have no limit, but one much beyond this cannot become a float

_TYPE_NAMES = {float: "a finite number", int: "a whole number", str: "text in quotes", bool: "true or false"}


class _OutOfRange(ArmidError):
    """The value has the right form, which makes this the complaint to pass on where several forms are allowed."""


@dataclass(frozen=True)
class Within:
    """Limits on a number, inclusive. With a `unit`, the error suggests that the value may be in another."""

    low: float
    high: float = math.inf
    unit: str = ""

    def check(self, value: float, key: str) -> None:
        if self.low <= value <= self.high:
            return
        limits = f"at least {self.low:g}" if self.high == math.inf else f"from {self.low:g} to {self.high:g}"
        advice = f" {self.unit}. Check the value and its unit" if self.unit else ""
        raise _OutOfRange(f"{key} is {value:g}, but must be {limits}{advice}.")


NonNegative = Annotated[float, Within(0, LARGEST)]
_ORDINARY_SIZE = Within(-LARGEST, LARGEST)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Base of every settings object: lists become tuples, tables become sections, and wrong values raise."""

    def __post_init__(self) -> None:
        for key, annotation in _annotations(type(self)).items():
            value = getattr(self, key)
            default = getattr(type(self), key, MISSING)
            if value is not default:  # a default needs no check
                object.__setattr__(self, key, _convert(value, annotation, key))  # as a frozen class's __init__ does
        self._check()

    def _check(self) -> None:
        """Raise an ArmidError if a rule that involves more than one key is broken. Subclasses add theirs here."""

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> Self:
        """Build from nested dictionaries laid out like the TOML file.

        Args:
            table: The sections and keys. Those that are left out keep their defaults.

        Returns:
            The settings. An unknown key or a wrong value raises an `ArmidError`.
        """
        annotations = _annotations(cls)
        for key in table:
            if key not in annotations:
                raise _unknown_key_error(key, annotations)
        _check_keys_are_in_their_sections(table, annotations)
        return cls(**table)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a TOML file.

        Args:
            path: The file.

        Returns:
            The settings. A file that cannot be used raises an `ArmidError` that names it.
        """
        with located(str(path)):
            try:
                return cls.from_dict(tomllib.loads(decode(read_bytes(path))))
            except (ValueError, RecursionError) as error:
                raise ArmidError(
                    f"not valid TOML: {error}. Write key = value, with text in straight quotes and a decimal point."
                ) from None

    def to_dict(self, *, defaults: bool = False) -> dict[str, Any]:
        """Return the settings as `from_dict` takes them.

        Args:
            defaults: Whether to include the keys that are at their defaults.

        Returns:
            Nested dictionaries, without the keys that are unset.
        """
        table = {}
        for field in fields(self):
            value = getattr(self, field.name)
            default = field.default if field.default_factory is MISSING else field.default_factory()
            if value is None or (value == default and not defaults):
                continue
            table[field.name] = value.to_dict(defaults=defaults) if isinstance(value, Settings) else value
        return table

    def to_toml(self, *, whole: Iterable[str] = ()) -> str:
        """Return the settings as a file that `load` reads back.

        Args:
            whole: The names of sections to write with their defaults too.

        Returns:
            The file's text.
        """
        table = self.to_dict()
        for section in whole:
            table[section] = getattr(self, section).to_dict(defaults=True)
        return _toml_table(table, header="").strip() + "\n"

    def _repr_html_(self) -> str:
        """A notebook shows the file's text, which holds only what differs from the defaults."""
        text = self.to_toml().strip() or "# Every key has its default."
        return f"<pre>{html.escape(text)}</pre>"

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with some keys replaced.

        Args:
            changes: New values by key, with any section in front, such as `{"protocol.repeats": 5}`.

        Returns:
            The copy, checked like any other.
        """
        table = {field.name: getattr(self, field.name) for field in fields(self)}
        changes_by_section: dict[str, dict[str, Any]] = {}
        for path, value in changes.items():
            section, _, key = path.partition(".")
            if key and isinstance(table.get(section), Settings):
                changes_by_section.setdefault(section, {})[key] = value
            elif section in table:
                table[path] = value
            else:
                table[section] = value  # so that `from_dict` names the unknown section alone, and suggests another
        for section, section_changes in changes_by_section.items():
            with located(f"[{section}]"):
                table[section] = table[section].changed(section_changes)
        return self.from_dict(table)


def _resolve_annotations(settings_class: type) -> dict[str, Any]:
    """Return the annotation of each key, with any `Within` kept."""
    return get_type_hints(settings_class, include_extras=True)


# Resolving them is slow, and settings are built in hot paths.
_annotations: Callable[[type], dict[str, Any]] = functools.cache(_resolve_annotations)


def _is_section(annotation: Any) -> bool:
    return isinstance(annotation, type) and get_origin(annotation) is None and issubclass(annotation, Settings)


def _check_keys_are_in_their_sections(table: Mapping[str, Any], annotations: Mapping[str, Any]) -> None:
    """Refuse a key that stands in one section and belongs in another, which the section itself could not know."""
    sections = {name: _annotations(annotation) for name, annotation in annotations.items() if _is_section(annotation)}
    for name, known in sections.items():
        entries = table.get(name)
        for key in entries if isinstance(entries, Mapping) else ():
            if key not in known and any(key in other for other in sections.values()):
                with located(f"[{name}]"):
                    raise _unknown_key_error(key, annotations)


def _unknown_key_error(key: str, annotations: Mapping[str, Any]) -> ArmidError:
    """Say which section a misplaced key belongs in, or else which key may have been meant."""
    for name, annotation in annotations.items():
        if _is_section(annotation) and key in _annotations(annotation):
            return ArmidError(f"unknown key '{key}'. It belongs under [{name}].")
    return ArmidError(f"unknown key '{key}'. {suggestion(str(key), annotations)}")


def _convert(value: Any, annotation: Any, key: str) -> Any:
    """Return `value` in the form that the annotation describes, or raise an ArmidError that names its `key`."""
    if hasattr(value, "tolist"):  # an array or a number of NumPy's
        value = value.tolist()
    form = get_origin(annotation)
    arguments = get_args(annotation)
    if form in (Union, types.UnionType):
        return _convert_union(value, arguments, key)
    if form is Annotated:
        return _convert_number(value, arguments[0], key, limits=arguments[1])
    if form is Literal:
        return _convert_choice(value, arguments, key)
    if form is tuple:
        return _convert_list(value, arguments, key)
    if annotation in (float, int):
        return _convert_number(value, annotation, key)
    if annotation in (str, bool) and isinstance(value, annotation):
        return value
    if form is dict and isinstance(value, Mapping):
        return _convert_table(value, arguments, key)
    if _is_section(annotation):
        if isinstance(value, annotation):
            return value
        if isinstance(value, Mapping):
            with located(f"[{key}]"):
                return annotation.from_dict(value)
    raise _wrong_type_error(value, annotation, key)


def _wrong_type_error(value: Any, annotation: Any, key: str) -> ArmidError:
    return ArmidError(f"{key} is {value!r}, but must be {_TYPE_NAMES.get(annotation, 'a table of keys')}.")


def _convert_number(value: Any, number_type: type, key: str, limits: Within | None = None) -> float:
    """Convert to a float, or to an int if the value is whole, as 3.0 is. True and false are no numbers here."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < _NEARLY_INFINITE
    if not is_number or (number_type is int and value != int(value)):
        raise _wrong_type_error(value, number_type, key)
    number = number_type(value)
    if number_type is float:
        is_unlimited = limits is None or (limits.high == math.inf and number > 0)
        if is_unlimited:
            _ORDINARY_SIZE.check(number, key)
    if limits is not None:
        limits.check(number, key)
    return number


def _convert_choice(value: Any, choices: tuple[str, ...], key: str) -> str:
    if value in choices:
        return value
    if isinstance(value, list | tuple) and len(value) == 1 and value[0] in choices:
        raise ArmidError(f"{key} takes one value, not a list. Give {value[0]!r} without square brackets.")
    raise ArmidError(f"{key} cannot be {value!r}. {suggestion(str(value), choices)}")


def _convert_union(value: Any, alternatives: tuple[Any, ...], key: str) -> Any:
    """Convert to the first alternative that fits. If none does, complain of the range if possible, or else of the first."""
    if value is None and types.NoneType in alternatives:
        return None
    errors = []
    for annotation in alternatives:
        if annotation is types.NoneType:
            continue
        try:
            return _convert(value, annotation, key)
        except ArmidError as error:
            errors.append(error)
    range_errors = [error for error in errors if isinstance(error, _OutOfRange)]
    raise range_errors[0] if range_errors else errors[0]


def _convert_list(value: Any, item_types: tuple[Any, ...], key: str) -> tuple[Any, ...]:
    """Convert to a tuple. Its `item_types` are one for each item, or one followed by `...` for any number of items."""
    is_list = isinstance(value, list | tuple)
    if item_types[-1] is Ellipsis:
        if not is_list:
            raise ArmidError(f"{key} has {value!r} where a list is needed, in square brackets.")
        item_types = item_types[:1] * len(value)
    elif not is_list or len(value) != len(item_types):
        raise ArmidError(f"{key} has {value!r} where a list of {len(item_types)} is needed, in square brackets.")
    return tuple(_convert(item, item_type, key) for item, item_type in zip(value, item_types, strict=True))


def _convert_table(table: Mapping[Any, Any], name_and_item_types: tuple[Any, ...], key: str) -> dict[Any, Any]:
    name_type, item_type = name_and_item_types
    converted = {}
    for name, item in table.items():
        converted_name = _convert(name, name_type, f"a key of {key}")
        converted[converted_name] = _convert(item, item_type, f"{key}.{name}")
    return converted


def _toml_table(table: Mapping[str, Any], header: str) -> str:
    """Write what tomli_w.dumps would, but with each array on one line, as people write them, not an item to a line."""
    lines = []
    sections = []
    for key, value in table.items():
        name = tomli_w.dumps({key: 0}).removesuffix(" = 0\n")  # in quotes, if it needs them
        if isinstance(value, Mapping):
            sections.append(_toml_table(value, f"{header}.{name}" if header else name))
        else:
            lines.append(f"{name} = {_toml_value(value)}\n")
    if header and lines:
        lines.insert(0, f"\n[{header}]\n")
    return "".join(lines + sections)


def _toml_value(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_toml_value, value))}]"
    return tomli_w.dumps({"key": value}).removeprefix("key = ").rstrip("\n")
