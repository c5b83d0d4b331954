"""The effects of the rig in words: those that were corrected, those that were left, and those that are in doubt."""

from collections.abc import Iterable, Iterator

import numpy as np

from armid.arrays import per_axis
from armid.errors import Notice, listing
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.selection.candidates import Candidate, effects_of
from armid.estimation.selection.stepwise import WaldTest
from armid.results.fit_data import FitData
from armid.results.intervals import flaw_table, possibly_absent
from armid.rig.registry import error_sources
from armid.tables import round_to_error

_CONTRADICTS_THE_SETUP = 4.0  # standard deviations between a fitted value and the one that the setup states


def rig_corrected(context: FitContext) -> Iterator[Notice]:
    """Say what was fitted and corrected for, and which lines of the setup would keep it."""
    fit = context.fit
    # The little by which a prior moves the geometry is no finding, and nothing to keep.
    fitted_effects = effects_of(context.selection.result.fitted) if context.selection else set()
    if not fitted_effects:
        return
    corrections, sensor_lines = _describe_rig(fit)
    sections = [f"[sensor] {', '.join(sensor_lines)}"] if sensor_lines else []
    if any(effect.table == "geometry" for effect in fitted_effects):
        corrections.append(f"the geometry, by up to {_largest_corrections(fit)}")
        sections.append(_arm_section(fit))

    sentences = [f"armid estimated these from the data, and corrected the fit for them: {listing(corrections, 12)}."]
    if sections and not context.named_cause:  # Values that may stand in for a misfit must not outlive it.
        sentences.append(f"To use the same values for other recordings, set {' and '.join(sections)}.")
        if any(not hasattr(fit.setup.sensor, row.name) for row in fit.flaws):
            sentences.append("The others have no setting, so armid will estimate and report them in every fit.")
    sentences += _contradictions(fit)
    if any(row.part and hasattr(fit.setup.sensor, row.base) for row in fit.flaws) and len(fit.cells) > 1:
        sentences.append("The sensor differs between conditions: check whether it was mounted or set up anew.")
    if context.named_cause:
        sentences.append(f"Because of the warning {context.named_cause}, these values may be wrong.")
    yield Notice("rig_corrected", " ".join(sentences))


def _describe_rig(fit: FitData) -> tuple[list[str], list[str]]:
    """Return a phrase for each row of `fit.rig`, and the lines of [sensor] for those that have one."""
    phrases, sensor_lines = [], []
    table = flaw_table(fit.flaws, 0.95)
    for name, row in table.iterrows():
        value, low, high = round_to_error(row[["estimate", "low", "high"]], row["se"])
        if not high:
            phrases.append(f"{name} over {round_to_error([row['low']], row['low'] / 10)[0]} {row['unit']}, or rigid")
        elif name not in possibly_absent(fit.flaws, 0.95):
            phrases.append(f"{name} {value} ({low} to {high}) {row['unit']}")
        if hasattr(fit.setup.sensor, name):
            sensor_lines.append(f"{name} = {value}")
    return phrases, sensor_lines


def _largest_corrections(fit: FitData) -> str:
    """Return the largest correction to a length or a position, and the largest to an angle, if there are any."""
    phrases = []
    for unit, factor, shown_unit in (("m", 100, " cm"), ("deg", 1, "°")):
        sizes = [abs(row.estimate) for row in fit.geometry if row.unit == unit]
        if sizes:
            phrases.append(f"{factor * max(sizes):.1f}{shown_unit}")
    return " and ".join(phrases)


def _arm_section(fit: FitData) -> str:
    arm = fit.cells[0].arm
    lines = [f"upper_arm = {arm.upper_arm:.3f}", f"forearm = {arm.forearm:.3f}"] if arm.has_lengths else []
    only_lengths_were_fitted = all(hasattr(arm, row.base) for row in fit.geometry)
    offsets_deg = [row.estimate for row in fit.geometry if row.unit == "deg"]
    if offsets_deg:
        if fit.setup.recording.angles == "absolute":
            offsets_deg = np.cumsum(offsets_deg).tolist()
        stated_deg = per_axis(arm.angle_offset_deg, np.zeros((1, 2)))
        lines.append(f"angle_offset_deg = {np.round(stated_deg + np.array(offsets_deg), 1).ravel().tolist()}")
    elif arm.shoulder and not only_lengths_were_fitted:
        lines.append(f"shoulder = {np.round(arm.shoulder, 3).tolist()}")
    return f"[arm] {', '.join(lines)}"


def _contradictions(fit: FitData) -> list[str]:
    """Return a sentence for each fitted value that a tighter [uncertainty] than usual had ruled out."""
    sentences = []
    sources = error_sources()
    for row in fit.flaws:
        if not (hasattr(fit.setup.sensor, row.name) and row.name in sources):
            continue
        stated_sd = fit.setup.uncertainty.of(sources[row.name])
        distance = abs(row.estimate - getattr(fit.setup.sensor, row.name))
        if distance > _CONTRADICTS_THE_SETUP * np.hypot(stated_sd, row.se) and stated_sd < sources[row.name].usual_sd:
            sentences.append(
                f"[uncertainty] {row.name} allows far less. If you trust that, give [model] rig a list without it."
            )
    return sentences


def rig_in_doubt(context: FitContext) -> Iterator[Notice]:
    """Warn of a search that failed, of effects that were left out, and of explanations that cannot be told apart."""
    selection = context.selection
    if not selection or context.is_reversed:
        return
    if selection.result.failed and not selection.unfitted:
        yield Notice(
            "not_converged",
            "The data do not fit the rig as the setup describes it. armid searched for a sensor delay, a sensor rotation and "
            "grip compliance that would explain them, but the search did not settle. Nothing was corrected, and even the total "
            "intervals may miss the truth. Run armid calibrate, and check the columns.",
        )
        return
    if selection.unfitted:
        yield _left_out(context, list(selection.unfitted), selection.result.failed)
    if selection.confoundings or selection.close_rivals:
        selected = [confounding.selected for confounding in selection.confoundings]
        selected += [close.chosen for close in selection.close_rivals]
        rivals = [confounding.rival.candidate for confounding in selection.confoundings]
        rivals += [close.rival for close in selection.close_rivals]
        allow = "allow only in part" if any(beside_reflex(context)) else "allow"
        yield Notice(
            "rig_ambiguous",
            f"The data show {_phrase(selected)}, but {_phrase(rivals)} would explain them about as well. "
            f"The total intervals {allow} for both. {_how_to_separate([*selected, *rivals])}",
        )


def _left_out(context: FitContext, tests: list[WaldTest], search_failed: bool) -> Notice:
    assert context.selection
    candidates = [test.candidate for test in tests]
    if any(effect.is_auxiliary for effect in effects_of(candidates)):
        cure = 'set it to "auto"'
    else:
        cure = "add " + " and ".join(f'"{candidate.explanation.name}"' for candidate in candidates)
    largest = max(tests, key=lambda test: test.shift)
    most_moved = context.selection.result.linearisation.problem.layout.parameters[int(np.abs(largest.shifts).argmax())]
    message = (
        f"The data show {_phrase(candidates)}, and correcting for that would change "
        f"{context.shift_text(most_moved.name, largest.shift)}. [model] rig leaves that out: {cure}. A lower cutoff would "
        "hide the error, and not remove it."
    )
    if search_failed:
        message += " Without it the other flaws could not be fitted, so nothing was corrected."
    return Notice("lack_of_fit", message)


def beside_reflex(context: FitContext) -> Iterator[Notice]:
    """On one axis with a reflex, give the warning of each effect that is fitted, or would explain the data as well."""
    selection = context.selection
    if not (selection and context.model.reflex and context.model.limb.has_one_axis):
        return
    fitted = effects_of(selection.result.fitted)
    rivals = effects_of(confounding.rival.candidate for confounding in selection.confoundings)
    for effect in sorted(fitted | rivals, key=lambda effect: effect.name):
        notice = effect.warning_beside_reflex(is_fitted=effect in fitted)
        if notice:
            yield notice


def _phrase(candidates: Iterable[Candidate]) -> str:
    return " and ".join(dict.fromkeys(candidate.explanation.phrase for candidate in candidates))


def _how_to_separate(candidates: Iterable[Candidate]) -> str:
    for candidate in candidates:
        if candidate.effect and candidate.effect.how_to_separate:
            return candidate.effect.how_to_separate
    return "Faster perturbations, or more of them, would distinguish the two."
