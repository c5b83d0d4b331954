"""Warns of trials that are read together but may not belong together: error trials, several exams, or both arms."""

import re
from collections.abc import Iterator, Sequence

from armid.errors import Notice, listing
from armid.recordings.sheet import Sheet
from armid.signals.trial import Trial

# Labels that a KINARM's file puts on its trials. They change no fit, but [trials] can select by them.
ERROR = "error"
EXAM = "exam"
ERROR_TRIALS = f"{ERROR}=1"

# A heading such as "side", "arm" or "hand_used", and a cell such as "L", "right" or "left arm".
_SIDE_HEADING = re.compile(
    r"(?:(?:arm|hand|limb|body|tested)[ _.]?)?(?:side|arm|hand|limb)(?:[ _.]?(?:side|used|tested))?"
)
_SIDE = re.compile(r"(l|r)(?:eft|ight)?(?:[ _]?(?:arm|hand))?")


def report_marked_trials(trials: Sequence[Trial]) -> Iterator[Notice]:
    """Warn of each file whose trials in use include error trials, or come from several exams."""
    trials_by_source: dict[str, list[Trial]] = {}
    for trial in trials:
        trials_by_source.setdefault(trial.source, []).append(trial)
    for source, file_trials in trials_by_source.items():
        error_trials = [trial.name for trial in file_trials if trial.labels.get(ERROR) == "1"]
        if error_trials:
            yield Notice(
                "assumed",
                f"{source}: the task marked trials {listing(error_trials)} as errors, and they are read like the others. "
                f'To leave them out: [trials] exclude = ["{ERROR_TRIALS}"].',
            )
        exams = {trial.labels[EXAM] for trial in file_trials if EXAM in trial.labels}
        if len(exams) > 1:
            yield Notice(
                "assumed",
                f"{source} holds {len(exams)} exams, which are read together, as if each protocol were the same in all. "
                f'Choose one, as in [trials] include = ["{EXAM}=1"], or give each its [trials] condition.',
            )


def report_both_arms(sheets: Sequence[Sheet], trial_count: int) -> Iterator[Notice]:
    """Warn of a column that names both sides. The setup gives one side to all trials, so two arms would be fitted as one.

    It is no error, since a column of that name may as well say where the target was.
    """
    if trial_count <= 1:
        return
    sides_by_heading: dict[str, set[str]] = {}
    for sheet in sheets:
        for column, heading in enumerate(sheet.names):
            if _SIDE_HEADING.fullmatch(heading.strip().casefold()):
                sides_by_heading.setdefault(heading, set()).update(_sides_in(sheet, column))
    for heading, sides in sides_by_heading.items():
        if len(sides) > 1:
            yield Notice(
                "two_arms",
                f"{sheets[0].source}: the column '{heading}' has both left and right. If those are the two arms, they are "
                "fitted as one and every estimate is wrong: save each in its own file, with its own [arm] side.",
            )


def _sides_in(sheet: Sheet, column: int) -> set[str]:
    """Return the initials, "l" or "r", of the sides that a column names."""
    matches = [_SIDE.fullmatch(text.strip().casefold()) for text in set(sheet.texts(column))]
    return {match[1] for match in matches if match}
