"""Applies the setup's [trials] section: which trials are used, and how they are labelled."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from armid.columns import LABELS
from armid.errors import ArmidError, Notice, listing
from armid.recordings.mixed_trials import ERROR_TRIALS
from armid.recordings.spelling import clean_label
from armid.setup import Trials
from armid.signals.trial import Trial

_NUMBER_OR_RANGE = re.compile(r"(\d+)(?:\.0+| *- *(\d+))?")  # "3", "3.0" or "3-10"
_NAMES_LISTED = 12  # in a message


class Selection(NamedTuple):
    """A `trial` with the labels that the setup gives it, and whether it is to be used."""

    trial: Trial
    is_used: bool


class TrialSelector:
    """Selects trials one by one, and remembers which patterns ever matched, since one that never does is a typo.

    A pattern is a trial's name, a range such as "3-10", a label such as "perturbation=2", or a file's name. Any of the
    first three may be limited to one file, as in "day1.csv:3-10".
    """

    def __init__(self) -> None:
        self._has_matched: dict[str, bool] = {}  # by pattern
        self._file_exists: dict[str, bool] = {}  # by the file name in a pattern
        self._trial_names: list[str] = []

    def select(self, trial: Trial, rules: Trials) -> Selection:
        """Label the trial, and decide whether it is used. Patterns see the file's labels, and not the new ones."""
        self._trial_names.append(trial.name)
        labels = dict(trial.labels)
        for key in LABELS:
            label = self._new_label(trial, rules, key)
            if label is not None:
                labels[key] = label
        is_included = self._matches_any(trial, rules.include) or not rules.include
        is_excluded = self._matches_any(trial, rules.exclude)
        return Selection(replace(trial, labels=labels), is_included and not is_excluded)

    def describe_unmatched(self, place: str) -> str | None:
        """Return a message about the patterns that matched no trial, if there are any."""
        unmatched = [repr(pattern) for pattern, has_matched in self._has_matched.items() if not has_matched]
        if not unmatched:
            return None
        names = listing(self._trial_names, _NAMES_LISTED)
        return f"{place}: [trials] names {listing(unmatched)}, but there is no such trial among {names}."

    def report_absent_files(self) -> Iterator[Notice]:
        """Warn of files that patterns name and that are not there. It is no error, as one setup may serve many folders."""
        absent = [name for name, exists in self._file_exists.items() if not exists]
        if absent:
            yield Notice(
                "skipped",
                f"[trials] names {listing(absent)}, which is not beside the recordings, and so has no effect.",
            )

    def _new_label(self, trial: Trial, rules: Trials, key: str) -> str | None:
        """Return the label that a rule gives this trial. A rule is one label for all, or the patterns for each label."""
        rule = getattr(rules, key)
        if rule is None or isinstance(rule, str):
            return rule
        labels = [label for label, patterns in rule.items() if self._matches_any(trial, patterns)]
        if len(labels) > 1:
            raise ArmidError(f"{trial.place}: [trials] {key} gives it both '{labels[0]}' and '{labels[1]}'. Keep one.")
        return labels[0] if labels else None

    def _matches_any(self, trial: Trial, patterns: Iterable[str | int]) -> bool:
        # Every pattern is tried, even after a match, so that each is recorded.
        matches = [self._try_pattern(trial, str(pattern)) for pattern in patterns]
        return any(matches)

    def _try_pattern(self, trial: Trial, pattern: str) -> bool:
        """Return whether the pattern matches the trial, and record that."""
        file = Path(trial.source)
        trial_pattern = pattern
        prefix, colon, rest = pattern.partition(":")
        if colon and Path(prefix).suffix:
            if not self._file_exists.get(prefix):
                self._file_exists[prefix] = os.path.exists(file.parent / prefix)
            if not _names_file(prefix, file):
                return False
            trial_pattern = rest
        matches = _names_file(pattern, file) or _matches(trial, trial_pattern)
        may_match_nothing = pattern.endswith(ERROR_TRIALS)  # an exam may have no error trial
        if not self._has_matched.get(pattern):
            self._has_matched[pattern] = matches or may_match_nothing
        return matches


def _names_file(name: str, file: Path) -> bool:
    """Return whether a name is the file's, in any case, unless the folder holds another file of exactly that name."""
    if name == file.name:
        return True
    return name.casefold() == file.name.casefold() and name not in os.listdir(file.parent)


def _matches(trial: Trial, pattern: str) -> bool:
    """Return whether the pattern is the trial's name, a range that holds it, or one of its labels."""
    if clean_label(pattern) == clean_label(trial.name):
        return True
    numbers = _NUMBER_OR_RANGE.fullmatch(pattern)
    if numbers and trial.name.isdecimal():
        first = int(numbers[1])
        last = int(numbers[2]) if numbers[2] else first
        return first <= int(trial.name) <= last
    key, _, value = pattern.partition("=")
    label = trial.labels.get(key.strip())
    return label is not None and clean_label(label) == clean_label(value)
