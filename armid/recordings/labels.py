"""Labels of trials that look the same, and would otherwise make two cells or two sets of repeats out of one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from armid.columns import LABELS
from armid.errors import Notice
from armid.recordings.spelling import clean_label, find_look_alikes
from armid.signals.trial import Trial


def unify_labels(trials: Sequence[Trial]) -> list[Trial]:
    """Give labels that no reader could tell apart, such as two ways to store an accent, the spelling that comes first."""
    first_spellings: dict[tuple[str, str], str] = {}
    unified = []
    for trial in trials:
        labels = {}
        for key, label in trial.labels.items():
            labels[key] = first_spellings.setdefault((key, clean_label(label)), label)
        unified.append(trial if labels == trial.labels else replace(trial, labels=labels))
    return unified


def report_look_alikes(trials: Sequence[Trial]) -> Iterator[Notice]:
    """Warn of labels that differ only in spelling. They stay apart, since pushes 'a' and 'A' may well be two."""
    for key in LABELS:
        labelled = [trial for trial in trials if key in trial.labels]
        if key == "perturbation":
            labelled = [trial for trial in labelled if not trial.unperturbed]  # 'None' is read as 'none' anyway
        for first, *others in find_look_alikes(clean_label(trial.labels[key]) for trial in labelled):
            quoted = " and ".join(f"'{other}'" for other in others)
            yield Notice(
                "assumed",
                f"{labelled[0].source}: the {key} labels '{first}' and {quoted} differ only in spelling, and are taken "
                f"to be different. If they are one, spell them alike, or relabel them with [trials] {key}.",
            )
