"""A fit's warnings as a person reads them: causes first, with what follows from them folded in, and nothing said twice.

This is only for display. `fit.warnings` and the JSON keep every warning as it was given.
"""

import re
from collections.abc import Sequence

from armid.display import ShownWarning
from armid.results.fit_data import FitData
from armid.results.verdicts import is_correction

_MOST_ALIKE = 3  # findings with one remedy that are spelt out, such as one for each condition
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z\[])")

# What a warning is called where it is folded into its cause.
_PHRASES = {
    "not_physical": "the physically impossible estimates",
    "poor_fit": "the poor prediction of held-out data",
    "cutoff_sensitive": "the estimates' dependence on the cutoff",
    "delayed_response": "what looks like a delayed response",
    "nonlinear": "what looks like a nonlinear limb",
    "lack_of_fit": "the misfit that repeats between trials",
    "body_mismatch": "the inertia that does not suit the body's size",
    "low_cutoff": "the resonance that seems too high for the cutoff",
    "weak_parameter": "the wide confidence intervals",
}
_SYMPTOMS = ("not_physical", "poor_fit", "cutoff_sensitive")  # of any error in the model
_MISFITS = ("delayed_response", "nonlinear", "lack_of_fit", *_SYMPTOMS)
_OF_WRONG_SIGNALS = (*_MISFITS, "body_mismatch", "low_cutoff", "weak_parameter")

# The causes, with the warnings that each can bring about. A fault of the signals would explain a misfit, and not the other
# way round, so those faults come first. Among the rest, the order is that in which the diagnostics name a cause.
_CONSEQUENCES = {
    "dead_channel": _OF_WRONG_SIGNALS,
    "prefiltered": _MISFITS,
    "force_sign": _OF_WRONG_SIGNALS,
    "two_arms": _MISFITS,
    "saturation": _MISFITS,
    "chain_mismatch": _MISFITS,
    "large_movement": _MISFITS,
    "implausible_size": ("body_mismatch",),
    "geometry_mismatch": ("body_mismatch",),
    "duplicate_trials": (),
    "missing_command": ("weak_parameter",),
    "not_converged": ("not_physical", "poor_fit"),
    "delayed_response": _SYMPTOMS,
    "nonlinear": _SYMPTOMS,
    "drift": _SYMPTOMS,
    "lack_of_fit": _SYMPTOMS,
    "weak_instrument": ("poor_fit", "weak_parameter"),
}


def shown_warnings(fit: FitData, *, full: bool = False) -> list[ShownWarning]:
    """Return one entry for each code that no other explains: the causes, then the rest, and last what was corrected.

    With `full`, every warning is an entry, in the fit's order.
    """
    if full:
        return [ShownWarning(notice.code, notice.message, is_correction(fit, notice)) for notice in fit.warnings]

    problems: dict[str, list[str]] = {}
    corrections: dict[str, list[str]] = {}
    for notice in fit.warnings:
        kind = corrections if is_correction(fit, notice) else problems
        kind.setdefault(notice.code, []).append(notice.message)

    shown = []
    for cause, consequences in _CONSEQUENCES.items():
        if cause not in problems:
            continue
        text = _merged(problems.pop(cause))
        explained = [code for code in consequences if problems.pop(code, None)]
        if explained:
            text += f"\nThis may also explain {_named(explained)}."
        shown.append(ShownWarning(cause, text))
    shown += [ShownWarning(code, _merged(messages)) for code, messages in problems.items()]
    shown += [ShownWarning(code, _merged(messages), is_correction=True) for code, messages in corrections.items()]
    return shown


def _named(codes: Sequence[str]) -> str:
    *others, last = [f"{_PHRASES[code]} [{code}]" for code in codes]
    return f"{', '.join(others)} and {last}" if others else last


def _merged(messages: Sequence[str]) -> str:
    """Join the messages of one code, with a line for each remedy.

    A message's first sentence is its finding. Those that agree in all the rest give that only once.
    """
    findings_by_remedy: dict[str, list[str]] = {}
    for message in dict.fromkeys(messages):
        finding, *rest = _SENTENCE_END.split(message, maxsplit=1)
        findings_by_remedy.setdefault("".join(rest), []).append(finding)

    lines = []
    for remedy, findings in findings_by_remedy.items():
        if not remedy:  # these need have nothing in common
            lines += findings
            continue
        sentences = findings
        if len(findings) > _MOST_ALIKE + 1:
            sentences = [
                *findings[:_MOST_ALIKE],
                f"The full summary has {len(findings) - _MOST_ALIKE} more like these.",
            ]
        lines.append(" ".join([*sentences, remedy]))
    return "\n".join(lines)
