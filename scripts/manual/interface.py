"""The site's page on the Python interface: the docstrings of every public name."""

import inspect
import re
from functools import cached_property
from types import ModuleType

import armid

MODULES = (armid, armid.mechanics, armid.reporting)

# `fit` names every setting, for the Tab key, with a placeholder as its default. Its docstring gives the real defaults.
SHORT_SIGNATURES = {"fit": "(recording, *, method='auto', intervals='jackknife', **settings)"}


def page(reference: str) -> str:
    """Return the page in reStructuredText. `reference` is the text of docs/reference.md, which says what is public."""
    paragraphs = [
        "Python interface\n================",
        "Every public function and class. `help` shows the same text, and :doc:`reference` has them all in one table.",
    ]
    for module in MODULES:
        paragraphs += _module_paragraphs(module, reference)
    return "\n\n".join(paragraphs) + "\n"


def _module_paragraphs(module: ModuleType, reference: str) -> list[str]:
    """Return a module's heading, then its functions, and then its classes."""
    underline = "-" * len(module.__name__)
    paragraphs = [f"{module.__name__}\n{underline}", f".. module:: {module.__name__}"]
    if module is not armid:
        paragraphs.append(inspect.getdoc(module))
    public = {name: getattr(module, name) for name in sorted(module.__all__)}
    for name, value in public.items():
        if inspect.isfunction(value):
            paragraphs.append(f".. autofunction:: {name}{SHORT_SIGNATURES.get(name, '')}")
    for name, value in public.items():
        if inspect.isclass(value):
            paragraphs += _class_paragraphs(name, value, reference)
    return paragraphs


def _class_paragraphs(name: str, cls: type, reference: str) -> list[str]:
    """Return a class and its members. Most classes are made by armid alone, so a signature needs one in the reference."""
    shows_signature = f"`{name}(" in reference
    paragraphs = [f".. autoclass:: {name}" if shows_signature else f".. autoclass:: {name}()"]
    for member in public_members(name, cls, reference):
        value = inspect.getattr_static(cls, member, None)
        is_in_docstring = re.search(rf"^\s+{member}( \(.*\))?:", cls.__doc__ or "", re.MULTILINE)
        if isinstance(value, property | cached_property):
            paragraphs.append(f"   .. autoproperty:: {member}")
        elif inspect.isroutine(value):
            paragraphs.append(f"   .. automethod:: {member}")
        elif not is_in_docstring:
            paragraphs.append(f"   .. attribute:: {member}")
    return paragraphs


def public_members(name: str, cls: type, reference: str) -> list[str]:
    """Return the members written as `.member` in the reference's rows for this class, or else in those that mention it."""
    mention = re.compile(rf"`(armid\.)?{name}[`(]")
    mentioning_rows = [row for row in reference.splitlines() if row.startswith("|") and mention.search(row)]
    class_rows = [row for row in mentioning_rows if mention.search(row.split("|")[1])]
    written = re.findall(rf"`(?:{name})?\.(\w+)", "\n".join(class_rows or mentioning_rows))
    fields = getattr(cls, "__dataclass_fields__", ())
    return [member for member in dict.fromkeys(written) if hasattr(cls, member) or member in fields]
