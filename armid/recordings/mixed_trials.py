"""Warnings about trials that are read together but may not belong together: error trials, several exams, both arms."""

import re
from collections.abc import Iterator, Sequence

from armid.errors import Notice, listing
from armid.recordings.sheet import Sheet
from armid.signals.trial import Trial

ERROR, EXAM = "error", "exam"
ERROR_TRIALS = f"{ERROR}=1"
_HEADING = re.compile(r"(?:(?:arm|hand|limb|body|tested)[ _.]?)?(?:side|arm|hand|limb)(?:[ _.]?(?:side|used|tested))?")
_SIDE = re.compile(r"(l|r)(?:eft|ight)?(?:[ _]?(?:arm|hand))?")


def report_marked_trials(trials: Sequence[Trial]) -> Iterator[Notice]:
    """What to say of the error trials, and of the several exams, that are among the trials in use."""
    by_source: dict[str, list[Trial]] = {}
    for trial in trials:
        by_source.setdefault(trial.source, []).append(trial)
    for source, own in by_source.items():
        if errors := [trial.name for trial in own if trial.labels.get(ERROR) == "1"]:
            yield Notice(
                "assumed",
                f"{source}: the task marked trials {listing(errors)} as errors, and they are read like the others. "
                f'To leave them out: [trials] exclude = ["{ERROR_TRIALS}"].',
            )
        if len(exams := {trial.labels[EXAM] for trial in own if EXAM in trial.labels}) > 1:
            yield Notice(
                "assumed",
                f"{source} holds {len(exams)} exams, which are read together, as if each protocol were the same in all. "
                f'Choose one, as in [trials] include = ["{EXAM}=1"], or give each its [trials] condition.',
            )


def report_both_arms(sheets: Sequence[Sheet], trials: int) -> Iterator[Notice]:
    """Only a warning, since a column of that name may as well say where the target was."""
    sides: dict[str, set[str]] = {}
    for sheet in sheets if trials > 1 else ():
        for column, name in enumerate(sheet.names):
            if _HEADING.fullmatch(name.strip().casefold()):
                found = (_SIDE.fullmatch(text.strip().casefold()) for text in set(sheet.texts(column)))
                sides.setdefault(name, set()).update(match[1] for match in found if match)
    for name in (name for name, own in sides.items() if len(own) > 1):
        yield Notice(
            "two_arms",
            f"{sheets[0].source}: the column '{name}' has both left and right. If those are the two arms, they are fitted "
            "as one and every estimate is wrong: save each in its own file, with its own [arm] side.",
        )
