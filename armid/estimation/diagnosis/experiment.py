"""Checks on whether the experiment supports the method and its intervals."""

from collections.abc import Iterator

import numpy as np

from armid.arrays import median
from armid.errors import Notice, listing
from armid.estimation.diagnosis.evidence import Evidence
from armid.estimation.methods.linear import how_to_instrument, uninstrumented
from armid.estimation.preparation.problem import TrialSet
from armid.estimation.preparation.selection import Signals
from armid.estimation.solving.instruments import has_command, repeat_sets
from armid.estimation.survey.departures import is_continuous
from armid.signals.onsets import find_onset, separate_pushes
from armid.signals.trial import Trial

_FEW_CLUSTERS = 6
_LOWEST_RATE = 95  # Hz
_NOISE_FREE_VAF = 0.998
_LEAST_R2 = 0.5  # of the whitened torque's variance
_LEAST_MOTION_R2 = 0.05
_UNRELATED = 0.04  # of the variance
_STAGGERED_R2 = 0.9  # below it, the onsets of repeats are compared
_STAGGER = 0.025  # s
_POSTURE_SPREAD_DEG = 10.0
_SHARED_TRAVEL_DEG, _OWN_TRAVEL_DEG = 8.0, 20.0
_IGNORED_TRAVEL = 0.2  # of that along the fitted axes
_HOLDING_TORQUE = 0.3  # of the largest change in torque


def no_instrument(evidence: Evidence) -> Iterator[Notice]:
    if evidence.fit.intervals == "textbook":
        yield Notice(
            "textbook_intervals",
            "These intervals treat every sample as independent and are far too narrow. Use them only for comparison.",
        )
    imposed = all(trial_set.motion_is_imposed for trial_set in evidence.problem.trial_sets)
    if evidence.fit.method not in ("ols", "output-error") or evidence.solution.instruments or imposed:
        return
    lacking = uninstrumented(evidence.problem)
    bias = "the subject's own motor noise can bias the estimates, and the intervals do not include that bias."
    if lacking:
        stiff = ' If the robot is far stiffer than the limb, set [fit] instrument = "motion".'
        advice = how_to_instrument(evidence.problem) + stiff * (not lacking[0].equations.swings_freely)
        unseen = "Small flaws of the rig go unseen too."
        yield Notice(
            "no_instrument", f"There are no repeats and no command{lacking[0].where}, so {bias} {unseen} {advice}"
        )
    else:
        yield Notice("no_instrument", f"Method ols uses no instrument, so {bias} These data allow method iv.")


def not_cut(evidence: Evidence) -> Iterator[Notice]:
    if evidence.fit.options.instrument == "motion" or evidence.fit.mean_subtracted:
        return
    for trial in evidence.recording.trials[:3]:
        if count := separate_pushes(trial):
            yield Notice(
                "not_cut",
                f"{trial.place} holds about {count} pushes, and is fitted as one trial. Cut it at them, with [trials] "
                'trigger = "onset" or the name of a trigger column: repeats are then found, and a [fit] window can be used.',
            )
            return


def weak_instrument(evidence: Evidence) -> Iterator[Notice]:
    for trial_set, instrument in zip(evidence.problem.trial_sets, evidence.solution.instruments, strict=False):
        torque, motion = instrument.first_stage_r2[-1], float(median(instrument.first_stage_r2[:-1]))
        by_repeats = instrument.source == "repeats" and not trial_set.equations.smoother.weighting
        staggered = by_repeats and torque < _STAGGERED_R2 and _staggered(trial_set)
        if staggered or torque < _LEAST_R2 or motion < _LEAST_MOTION_R2:
            seen = f"Only {torque:.0%} of the load's variance and {motion:.0%} of the motion's is predicted{trial_set.where}"
            cause = _why_unpredicted(evidence, trial_set, instrument.source, max(torque, motion), staggered)
            yield Notice("weak_instrument", f"{seen} from the {instrument.source}, so the intervals are rough. {cause}")
        if instrument.source == "repeats":
            sets = repeat_sets(trial_set)
            if alone := [
                t.name for t, number in zip(trial_set.trials, sets, strict=True) if number < 0 and not t.unperturbed
            ]:
                yield Notice(
                    "unrepeated_trials",
                    f"Trials {listing(alone)}{trial_set.where} have no repeat with the same perturbation label, so they "
                    "add nothing to the estimates. Check their labels, or record the command.",
                )


def missing_command(evidence: Evidence) -> Iterator[Notice]:
    for index, trial_set in enumerate(evidence.problem.trial_sets):
        rows, sources = trial_set.equations, [own.source for own in evidence.solution.instruments[index : index + 1]]
        if sources == ["command"] and rows.command is not None:
            spans = np.ptp(rows.command, axis=1)[: len(rows.load)]
            if spans.min() < 1e-3 * spans.max() and not evidence.is_on_one_line:
                yield Notice(
                    "missing_command",
                    f"command{spans.argmin() + 1} does not vary{trial_set.where}, though the pushes go in all directions, so the "
                    "estimates are hardly determined. Check [columns], or label the repeats.",
                )
        lacking = [t.name for t in trial_set.trials if "command" not in t.signals and not t.unperturbed]
        if lacking and any("command" in trial.signals for trial in trial_set.trials) and sources != ["repeats"]:
            effect = (
                "they add nothing to the estimates" if has_command(trial_set) else "too few trials have one to use it"
            )
            yield Notice(
                "missing_command",
                f"The command is blank in trial {listing(lacking)}{trial_set.where}, so {effect}. "
                "Fill it in, or label the repeats.",
            )


def _why_unpredicted(evidence: Evidence, trial_set: TrialSet, source: str, r2: float, staggered: bool) -> str:
    if staggered:
        return 'The repeats start at different times: set [fit] align = "onset".'
    if source == "command" and (lag := _command_lag(trial_set)) > 2 * trial_set.equations.interval:
        return (
            f"The command is logged about {1000 * lag:.0f} ms after the load that it causes: put it on the same clock."
        )
    if r2 > _UNRELATED:
        return (
            f"Nothing is wrong with the {source}: the perturbation is small beside the noise of the subject, which grows "
            "under load, or of the sensors. Use larger perturbations."
        )
    if source == "repeats":
        return "Trials with one perturbation label are not alike: check the labels."
    return (
        f"The load is unrelated to {evidence.model.limb.commands}: check that it is the perturbation of this recording."
    )


def _command_lag(trial_set: TrialSet) -> float:
    """In s, at which the command's changes go most closely with the load's."""
    rows = trial_set.equations
    assert rows.command is not None
    inside = np.diff(rows.segments.segment_of) == 0
    command, load = (np.fft.rfft(np.diff(own) * inside) for own in (rows.command[:, rows.command_rows], rows.load))
    likeness = np.square(np.fft.irfft(command[:, None] * load.conj(), len(inside))).sum(axis=(0, 1))
    lags = np.arange(-(reach := min(round(0.3 / rows.interval), len(inside) // 3)), reach)
    return float(lags[likeness[lags].argmax()] * rows.interval)


def _staggered(trial_set: TrialSet) -> bool:
    """Whether the torque starts at different times in the repeats of a typical set."""
    rows, onsets = trial_set.equations, dict[int, list[float]]()
    for index, number in enumerate(repeat_sets(trial_set)):
        own = rows.trial == index
        if number >= 0 and (onset := find_onset(rows.time[own], rows.load.T[own])) is not None:
            onsets.setdefault(number, []).append(onset)
    spreads = [max(times) - min(times) for times in onsets.values() if len(times) > 1]
    return bool(spreads) and bool(np.median(spreads) > _STAGGER)


def few_trials(evidence: Evidence) -> Iterator[Notice]:
    for cell in evidence.problem.layout.columns:
        trial_sets = [trial_set for trial_set in evidence.problem.trial_sets if trial_set.cell == cell]
        trials = sum(len(trial_set.trials) for trial_set in trial_sets)
        if sum(len(trial_set.clusters) for trial_set in trial_sets if not trial_set.fragmented) < _FEW_CLUSTERS:
            yield Notice(
                "few_trials",
                f"Only {trials} short trial{'s' * (trials != 1)}{trial_sets[0].where}: the intervals are rough "
                "and may be too narrow. Record at least 8 trials, or 10 s of continuous perturbation.",
            )


def several_postures(evidence: Evidence) -> Iterator[Notice]:
    """Compares where trials start, since a perturbation itself may carry the arm far."""
    if not evidence.model.stiffness:
        return
    for trial_set in evidence.problem.trial_sets:
        signals = trial_set.equations.signals
        places = signals.position[:, signals.ends[trial_set.equations.swings_freely]]
        spread = evidence.model.limb.degrees(np.ptp(places, axis=1))
        rows = trial_set.equations
        # Trials cut from a continuous perturbation start wherever it has carried the limb.
        carried = evidence.model.limb.degrees(rows.segments.centred(rows.position, axis=1).std(axis=1)) * is_continuous(
            trial_set
        )
        if (spread - 6 * carried).max() > _POSTURE_SPREAD_DEG:
            yield Notice(
                "several_postures",
                f"Trials{trial_set.where} start up to {spread.max():.0f} degrees apart, most of all in "
                f"{evidence.model.limb.axes[spread.argmax()]}, but share one K and B. Label each posture in a posture column.",
            )


def large_movement(evidence: Evidence) -> Iterator[Notice]:
    """Whether trials end far from where they began, with no torque holding them there: the subject moved."""
    if not evidence.model.stiffness:
        return
    for trial_set in (trial_set for trial_set in evidence.problem.trial_sets if not trial_set.equations.swings_freely):
        signals = trial_set.equations.signals
        first, last = signals.ends
        travel = evidence.model.limb.degrees(signals.position[:, last] - signals.position[:, first])
        if evidence.is_a_reach_at_the_hand(trial_set):
            yield Notice(
                "large_movement",
                f"Trials{trial_set.where} are reaches, along which the hand's mass and K change, so one value of each is wrong. "
                'Fit the joints, with [arm] geometry and without [model] space = "hand"; or a short [fit] window.',
            )
            continue
        if trial_set.equations.mean_subtracted:
            planned = np.array([trial.unperturbed for trial in trial_set.trials])
            if planned.any() and np.ptp(travel[:, planned], axis=1).max() > _OWN_TRAVEL_DEG:
                yield Notice(
                    "large_movement",
                    f"The unperturbed trials{trial_set.where} are not all the same movement, so their mean does not remove "
                    "it. Tell the targets apart in a movement column.",
                )
            continue
        own, shared = median(np.abs(travel).max(axis=0)), np.abs(travel.mean(axis=1)).max()
        varied = len({trial.labels.get("perturbation", trial.name) for trial in trial_set.trials}) >= 3
        moved = own > _OWN_TRAVEL_DEG or (varied and shared > _SHARED_TRAVEL_DEG)
        too_far = own > 2 * _OWN_TRAVEL_DEG or (varied and shared > _OWN_TRAVEL_DEG)
        if too_far or (moved and _held_at_the_end(signals) < _HOLDING_TORQUE):
            yield Notice(
                "large_movement",
                f"Trials{trial_set.where} end about {own:.0f} degrees from where they start, so the subject's own plan moves "
                "the arm, and stiffness about one posture does not describe it. Label unperturbed trials of "
                "the same movement as perturbation 'none', or set [fit] subtract_movement = true.",
            )


def _held_at_the_end(signals: Signals) -> float:
    """The share of its largest change in load that a typical trial ends with."""
    first, last = signals.ends
    change = np.abs(signals.load - signals.load[:, first].repeat(last + 1 - first, axis=1)).max(axis=0)
    return float(np.median(change[last] / np.maximum(np.maximum.reduceat(change, first), 1e-12)))


def duplicate_trials(evidence: Evidence) -> Iterator[Notice]:
    """Only noise-free repeats are rightly identical."""
    seen, copies = dict[bytes, Trial](), []
    for trial in evidence.recording.trials:
        if (first := seen.setdefault(trial.fingerprint, trial)) is not trial:
            copies.append(f"{trial.place} is {first.place}")
    if copies and evidence.fit.vaf < _NOISE_FREE_VAF:
        yield Notice(
            "duplicate_trials",
            f"Some trials are copies of others: {listing(copies, 2)}. A copy passes for a perfect repeat, which biases "
            "the fit and narrows its intervals. Give each trial once.",
        )


def low_rate(evidence: Evidence) -> Iterator[Notice]:
    rates = {trial.place: 1 / trial.step for trial in evidence.recording.trials}
    if slow := [place for place, rate in rates.items() if rate < _LOWEST_RATE]:
        where = f" in {listing(slow, 3)}" * (len(slow) < len(rates))
        yield Notice(
            "low_rate",
            f"At {min(rates.values()):.3g} Hz{where}, the edges of a perturbation fall between samples, which can bias K "
            "by several percent. Record at 100 Hz or more.",
        )


def ignored_axis(evidence: Evidence) -> Iterator[Notice]:
    """The hand's axes are coupled, so one that moves and is left out pushes on the others unseen."""
    limb, trials = evidence.model.limb, evidence.recording.trials
    if not limb.is_linearised:
        return
    paths = [np.hstack([t.signals[name] for name in ("position", "z") if name in t.signals]) for t in trials]
    pushed = [np.hstack([t.signals[name] for name in ("force", "fz") if name in t.signals]).shape[1] for t in trials]
    width = min(*pushed, *(path.shape[1] for path in paths))
    travel = np.mean([path[:, :width].std(axis=0) for path in paths], axis=0)
    if (share := travel[len(limb.axes) :].max(initial=0) / travel[: len(limb.axes)].max()) > _IGNORED_TRAVEL:
        yield Notice(
            "ignored_axis",
            f"The hand moves {share:.0%} as far along {'xyz'[len(limb.axes) + travel[len(limb.axes) :].argmax()]}, which is "
            f'left out, and that biases the rest. Set [model] axes = "{"xyz"[:width]}".',
        )
