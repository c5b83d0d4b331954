"""Applies `[trials]`: which trials are used, and how they are labelled."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from armid.columns import LABELS
from armid.errors import ArmidError, Notice, listing
from armid.recordings.mixed_trials import ERROR_TRIALS
from armid.setup import Trials
from armid.signals.trial import Trial


class TrialSelector:
    """Judges trials one by one, and remembers which selectors ever matched, since one that never does is a typo."""

    def __init__(self) -> None:
        self._matched: dict[str, bool] = {}
        self._names: list[str] = []
        self._files: dict[str, bool] = {}

    def select(self, trial: Trial, rules: Trials) -> tuple[Trial, bool]:
        """The trial with its new labels, and whether it is to be used. Selectors see the file's own labels."""
        self._names.append(trial.name)
        labels = dict(trial.labels)
        for key in LABELS:
            rule = getattr(rules, key)
            found = [rule] if isinstance(rule, str) else [new for new in rule or {} if self._any(trial, rule[new])]
            if len(found) > 1:
                raise ArmidError(
                    f"{trial.place}: [trials] {key} gives it both '{found[0]}' and '{found[1]}'. Keep one."
                )
            if found:
                labels[key] = found[0]
        included, excluded = self._any(trial, rules.include), self._any(trial, rules.exclude)
        return replace(trial, labels=labels), (included or not rules.include) and not excluded

    def describe_unmatched(self, place: str) -> str | None:
        """What to say of selectors that matched no trial."""
        idle = [repr(selector) for selector, matched in self._matched.items() if not matched]
        among = listing(self._names, 12)
        return f"{place}: [trials] names {listing(idle)}, but there is no such trial among {among}." if idle else None

    def report_absent_files(self) -> Iterator[Notice]:
        """One setup may serve many folders, so a file that is not there is only warned of."""
        if absent := [name for name, exists in self._files.items() if not exists]:
            yield Notice(
                "skipped",
                f"[trials] names {listing(absent)}, which is not beside the recordings, and so has no effect.",
            )

    def _any(self, trial: Trial, selectors: Iterable[str | int]) -> bool:
        hit, file = False, Path(trial.source)
        for selector in map(str, selectors):
            prefix, colon, rest = selector.partition(":")
            for_a_file = bool(colon and Path(prefix).suffix)
            if for_a_file and not self._files.get(prefix):
                self._files[prefix] = os.path.exists(file.parent / prefix)
            if for_a_file and prefix != file.name:
                continue
            matches = selector == file.name or _matches(trial, rest if for_a_file else selector)
            harmless = selector.endswith(ERROR_TRIALS)  # an exam may have none
            self._matched[selector] = matches or harmless or self._matched.get(selector, False)
            hit |= matches
        return hit


def _matches(trial: Trial, selector: str) -> bool:
    """By name, by a range such as 3-10, or by a label such as perturbation=2."""
    key, _, value = selector.partition("=")
    span = re.fullmatch(r"(\d+)(?:\.0+| *- *(\d+))?", selector)
    in_span = bool(span and trial.name.isdecimal() and int(span[1]) <= int(trial.name) <= int(span[2] or span[1]))
    return selector == trial.name or in_span or trial.labels.get(key.strip()) == value.strip()
