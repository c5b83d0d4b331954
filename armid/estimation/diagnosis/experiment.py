"""Checks on whether the experiment supports the method and its intervals.

They ask whether there is a good instrument, whether the trials are of one posture, and whether there are enough of them.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from armid.arrays import Array
from armid.columns import SIGNALS
from armid.errors import Notice, listing
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.methods.linear import how_to_instrument, uninstrumented
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import TrialSet
from armid.estimation.preparation.trial_signals import Signals
from armid.estimation.solving.instruments import Instrument, has_command, repeat_sets
from armid.signals.onsets import count_separate_pushes, find_onset
from armid.signals.trial import Trial

# An instrument is weak if it predicts less than this share of the whitened load's variance, or of the typical column's.
_LEAST_LOAD_R2 = 0.5
_LEAST_MOTION_R2 = 0.05
# If it predicts less than this share of both, it is taken to be unrelated to the data, and not merely drowned in noise.
_UNRELATED_R2 = 0.04
# Below this R² of the load, the onsets of repeats are compared. They are staggered if they spread over so many s.
_STAGGERED_R2 = 0.9
_STAGGERED_ONSETS = 0.025
# A command counts as logged late if it lags the load by more than so many rows. Lags are sought up to so many s.
_LATE_COMMAND_ROWS = 2
_LONGEST_COMMAND_LAG = 0.3

# In degrees. Trials are of several postures if they start further apart than this. A continuous perturbation may add so
# many of the position's standard deviations, which is its range from end to end.
_POSTURE_SPREAD_DEG = 10.0
_CARRIED_DEVIATIONS = 6
# In degrees. The subject may have moved if the typical trial ends further than the first from its start, or the mean of
# so many different perturbations further than the second. That is so unless the trials end with at least this share of
# their largest change in load, which then holds the limb there.
_TYPICAL_TRAVEL_DEG = 20.0
_SHARED_TRAVEL_DEG = 8.0
_VARIED_PERTURBATIONS = 3
_HOLDING_LOAD = 0.3
# In degrees. Beyond these, the subject is taken to have moved whatever the load.
_CERTAIN_TYPICAL_TRAVEL_DEG = 40.0
_CERTAIN_SHARED_TRAVEL_DEG = 20.0
# One joint whose torque the model predicts with this share of its variance is moved by that torque, however far.
_MOVED_BY_THE_LOAD = 0.95
# In degrees. Unperturbed trials are of different movements if their travels differ by more.
_DIFFERENT_MOVEMENTS_DEG = 20.0
# An axis that is left out matters if the hand moves along it by this share of its travel along the fitted ones.
_IGNORED_TRAVEL = 0.2

# With fewer independent clusters than this in a cell, the jackknife's intervals are rough.
_FEWEST_CLUSTERS = 6
# In Hz. This is 100 Hz, with room for a clock that runs slow.
_LOWEST_RATE = 95
# Above this variance accounted for, the data are taken to be free of noise.
_NOISE_FREE_VAF = 0.998
# Only the first so many trials are searched for several pushes, to save time.
_TRIALS_TO_SEARCH = 3


def no_instrument(context: FitContext) -> Iterator[Notice]:
    """Warn of textbook intervals, and of a fit that used no instrument."""
    problem = context.problem
    if context.fit.intervals == "textbook":
        yield Notice(
            "textbook_intervals",
            "These confidence intervals treat every sample as independent and are far too narrow. Use them only for comparison.",
        )
    is_imposed = all(trial_set.motion_is_imposed for trial_set in problem.trial_sets)
    if context.fit.method not in ("ols", "output-error") or context.solution.instruments or is_imposed:
        return
    bias = "the subject's own motor noise can bias the estimates, and the confidence intervals do not allow for that."
    lacking = uninstrumented(problem)
    if not lacking:
        yield Notice(
            "no_instrument",
            f"The fit used ordinary least squares, so {bias} These data allow instrumental variables: use --method iv.",
        )
        return
    message = (
        f"There are no repeats and no command{lacking[0].where}, so {bias} "
        f"A small sensor delay or rotation cannot be detected either. {how_to_instrument(problem)}"
    )
    if not lacking[0].equations.swings_freely:
        mover = (
            "an examiner or a motor imposes the motion"
            if context.is_a_stretch
            else "the robot is far stiffer than the limb"
        )
        message += f' If {mover}, set [fit] instrument = "motion".'
    yield Notice("no_instrument", message)


def weak_instrument(context: FitContext) -> Iterator[Notice]:
    """Warn of an instrument that predicts its trial set badly, and of trials for which it predicts nothing."""
    for trial_set, instrument in zip(context.problem.trial_sets, context.solution.instruments, strict=False):
        yield from _poor_first_stage(context, trial_set, instrument)
        if instrument.source == "repeats":
            yield from _unrepeated_trials(trial_set)


def _poor_first_stage(context: FitContext, trial_set: TrialSet, instrument: Instrument) -> Iterator[Notice]:
    equations = trial_set.equations
    load_r2 = instrument.first_stage_r2[-1]
    motion_r2 = float(np.median(instrument.first_stage_r2[:-1]))
    is_by_plain_repeats = instrument.source == "repeats" and not equations.smoother.weighting
    if is_by_plain_repeats and load_r2 < _STAGGERED_R2 and _repeats_are_staggered(trial_set):
        cause = 'The repeats start at different times: set [fit] align = "onset".'
    elif load_r2 < _LEAST_LOAD_R2 or motion_r2 < _LEAST_MOTION_R2:
        cause = _why_unpredicted(context, equations, instrument.source, max(load_r2, motion_r2))
    else:
        return
    yield Notice(
        "weak_instrument",
        f"Only {load_r2:.0%} of the load's variance and {motion_r2:.0%} of the motion's is predicted{trial_set.where} "
        f"from the {instrument.source}, so the confidence intervals are only approximate. {cause}",
    )


def _repeats_are_staggered(trial_set: TrialSet) -> bool:
    """Say whether the load starts at different times in the repeats of a typical set."""
    equations = trial_set.equations
    onsets_by_set: dict[int, list[float]] = {}
    for trial, set_number in enumerate(repeat_sets(trial_set)):
        if set_number < 0:
            continue
        in_trial = equations.trial == trial
        onset = find_onset(equations.time[in_trial], equations.load.T[in_trial])
        if onset is not None:
            onsets_by_set.setdefault(set_number, []).append(onset)
    spreads = [max(onsets) - min(onsets) for onsets in onsets_by_set.values() if len(onsets) > 1]
    return bool(spreads and np.median(spreads) > _STAGGERED_ONSETS)


def _why_unpredicted(context: FitContext, equations: Equations, source: str, best_r2: float) -> str:
    if source == "command":
        lag = _command_lag(equations)
        if lag > _LATE_COMMAND_ROWS * equations.interval:
            return f"The command is logged about {1000 * lag:.0f} ms after the load that it causes: put it on the same clock."
    if best_r2 > _UNRELATED_R2:
        return (
            f"Nothing is wrong with the {source}: the perturbation is small compared with the sensors' noise or the subject's "
            "motor noise, which grows under load. Use larger perturbations."
        )
    if source == "repeats":
        return "Trials with one perturbation label are not alike: check the labels."
    return (
        f"The load is unrelated to {context.model.limb.commands}: check that it is the perturbation of this recording."
    )


def _command_lag(equations: Equations) -> float:
    """Return by how many s the command lags the load.

    That is the peak of the cross-correlation between their changes, squared and summed over all pairs of channels.
    """
    assert equations.command is not None
    within_segment = np.diff(equations.segments.segment_of) == 0
    command_changes = np.where(within_segment, np.diff(equations.command[:, equations.command_rows]), 0)
    load_changes = np.where(within_segment, np.diff(equations.load), 0)
    cross_spectra = np.fft.rfft(command_changes)[:, None] * np.fft.rfft(load_changes).conj()
    correlations = np.fft.irfft(cross_spectra, len(within_segment))  # circular, so negative lags index from the end
    strength = np.square(correlations).sum(axis=(0, 1))
    longest_lag = min(round(_LONGEST_COMMAND_LAG / equations.interval), len(within_segment) // 3)
    lags = np.arange(-longest_lag, longest_lag)
    return float(lags[strength[lags].argmax()] * equations.interval)


def _unrepeated_trials(trial_set: TrialSet) -> Iterator[Notice]:
    is_alone = (repeat_sets(trial_set) < 0) & trial_set.equations.signals.is_perturbed
    names = [trial_set.trials[index].name for index in np.flatnonzero(is_alone).tolist()]
    if names:
        yield Notice(
            "unrepeated_trials",
            f"Trials {listing(names)}{trial_set.where} have no repeat with the same perturbation label, so they "
            "add nothing to the estimates. Check their labels, or record the command.",
        )


def missing_command(context: FitContext) -> Iterator[Notice]:
    """Warn of a command that is flat on one axis, or blank in some trials, unless the repeats serve instead."""
    instruments = context.solution.instruments
    for index, trial_set in enumerate(context.problem.trial_sets):
        source = instruments[index].source if instruments else None
        if source == "command":
            yield from _flat_command(context, trial_set)
        if source != "repeats":
            yield from _blank_command(trial_set)


def _flat_command(context: FitContext, trial_set: TrialSet) -> Iterator[Notice]:
    signals = trial_set.equations.signals
    if signals.command is None:
        return
    is_dead = signals.command_weights[: len(signals.load)] == 0
    if is_dead.any() and not context.is_on_one_line:
        yield Notice(
            "missing_command",
            f"command{is_dead.argmax() + 1} does not vary{trial_set.where}, though the pushes go in all directions, so the "
            "estimates are hardly determined. Check [columns], or label the repeats.",
        )


def _blank_command(trial_set: TrialSet) -> Iterator[Notice]:
    blank = [trial.name for trial in trial_set.trials if "command" not in trial.signals and not trial.unperturbed]
    if blank and any("command" in trial.signals for trial in trial_set.trials):
        effect = "they add nothing to the estimates" if has_command(trial_set) else "too few trials have one to use it"
        yield Notice(
            "missing_command",
            f"The command is blank in trial {listing(blank)}{trial_set.where}, so {effect}. "
            "Fill it in, or label the repeats.",
        )


def several_postures(context: FitContext) -> Iterator[Notice]:
    """Warn of trials that share one K and B, but start far apart. A perturbation itself may carry the limb far."""
    if not context.model.stiffness or context.is_a_stretch:
        return
    limb = context.model.limb
    for trial_set in context.problem.trial_sets:
        equations = trial_set.equations
        signals = equations.signals
        at_rest = signals.ends.last if equations.swings_freely else signals.ends.first
        spread = limb.degrees(np.ptp(signals.position[:, at_rest], axis=1))
        unexplained = spread
        if spread.max() > _POSTURE_SPREAD_DEG and trial_set.equations.is_continuous:
            # Trials that were cut from a continuous perturbation start wherever it has carried the limb.
            deviation = limb.degrees(equations.segments.centred(equations.position, axis=1).std(axis=1))
            unexplained = spread - _CARRIED_DEVIATIONS * deviation
        if unexplained.max() > _POSTURE_SPREAD_DEG:
            which = "" if limb.has_one_axis else f", most of all in {limb.axes[spread.argmax()]}"
            yield Notice(
                "several_postures",
                f"Trials{trial_set.where} start up to {spread.max():.0f} degrees apart{which}, "
                "but share one K and B. Label each posture in a posture column.",
            )


def large_movement(context: FitContext) -> Iterator[Notice]:
    """Warn of a movement of the subject's own that the fit does not remove, or that the model cannot follow."""
    if not context.model.stiffness or context.is_a_stretch:
        return
    for trial_set in context.problem.trial_sets:
        if trial_set.equations.swings_freely:
            continue
        signals = trial_set.equations.signals
        first, last = signals.ends
        travel_deg = context.model.limb.degrees(signals.position[:, last] - signals.position[:, first])
        if context.is_a_reach_at_the_hand(trial_set) and not context.model.limb.is_at_hand:
            yield Notice(
                "large_movement",
                f"Trials{trial_set.where} are movements, along which the inertia changes, and more than two joints are "
                "fitted only about one posture. Fit a [fit] window in which the limb moves little, or perturb it at rest.",
            )
        elif context.is_a_reach_at_the_hand(trial_set):
            yield Notice(
                "large_movement",
                f"Trials{trial_set.where} are reaches, along which the hand's mass and K change, so one value of each is wrong. "
                'Fit the joints instead: give [arm] upper_arm, forearm and shoulder, and remove [model] space = "hand".',
            )
        elif trial_set.equations.mean_subtracted:
            yield from _different_movements(trial_set, travel_deg)
        elif not (context.model.limb.has_one_axis and context.fit.vaf > _MOVED_BY_THE_LOAD):
            yield from _unremoved_movement(trial_set, travel_deg)


def _different_movements(trial_set: TrialSet, travel_deg: Array) -> Iterator[Notice]:
    """Warn if the unperturbed trials differ in their travel (axes, trials) from start to end."""
    unperturbed_travel = travel_deg[:, ~trial_set.equations.signals.is_perturbed]
    if unperturbed_travel.size and np.ptp(unperturbed_travel, axis=1).max() > _DIFFERENT_MOVEMENTS_DEG:
        yield Notice(
            "large_movement",
            f"The unperturbed trials{trial_set.where} are not all the same movement, so their mean does not remove "
            "it. Label each target in a movement column.",
        )


def _unremoved_movement(trial_set: TrialSet, travel_deg: Array) -> Iterator[Notice]:
    """Warn if the trials' travel (axes, trials) from start to end is far, with no load to hold the limb there."""
    typical_travel = np.median(np.abs(travel_deg).max(axis=0))
    # The responses to varied perturbations cancel in the mean, and a movement of the subject's does not.
    perturbations = {trial.labels.get("perturbation", trial.name) for trial in trial_set.trials}
    shared_travel = np.abs(travel_deg.mean(axis=1)).max() if len(perturbations) >= _VARIED_PERTURBATIONS else 0.0
    is_far = typical_travel > _TYPICAL_TRAVEL_DEG or shared_travel > _SHARED_TRAVEL_DEG
    is_too_far = typical_travel > _CERTAIN_TYPICAL_TRAVEL_DEG or shared_travel > _CERTAIN_SHARED_TRAVEL_DEG
    if is_too_far or (is_far and _load_held_at_the_end(trial_set.equations.signals) < _HOLDING_LOAD):
        yield Notice(
            "large_movement",
            f"Trials{trial_set.where} end about {typical_travel:.0f} degrees from where they start, so the subject is "
            "moving the arm, and a stiffness at one posture does not describe that. Label unperturbed trials of "
            "the same movement as perturbation 'none', or set [fit] subtract_movement = true.",
        )


def _load_held_at_the_end(signals: Signals) -> float:
    """Return the share of its largest change in load that the median trial ends with."""
    shares = []
    for load in signals.split_by_trial(signals.load):
        change = np.abs(load - load[:, :1]).max(axis=0)
        shares.append(change[-1] / max(change.max(), 1e-12))
    return float(np.median(shares))


def ignored_axis(context: FitContext) -> Iterator[Notice]:
    """Warn if the hand moves along a recorded axis that is left out. The axes are coupled, so that one pushes unseen."""
    limb = context.model.limb
    if not limb.is_at_hand:
        return
    trials = context.recording.trials
    paths = [_join_channels(trial, ("position", "z")) for trial in trials]
    forces = [_join_channels(trial, ("force", "fz")) for trial in trials]
    recorded_count = min(signal.shape[1] for signal in (*paths, *forces))
    fitted_count = len(limb.axes)
    if recorded_count <= fitted_count:
        return
    recorded_axes = (*SIGNALS["position"], *SIGNALS["z"])[:recorded_count]
    travel = np.mean([path[:, :recorded_count].std(axis=0) for path in paths], axis=0)
    worst = fitted_count + travel[fitted_count:].argmax()
    share = travel[worst] / travel[:fitted_count].max()
    if share > _IGNORED_TRAVEL:
        yield Notice(
            "ignored_axis",
            f"The hand moves {share:.0%} as far along {recorded_axes[worst]}, which is "
            f'left out, and that biases the rest. Set [model] axes = "{"".join(recorded_axes)}".',
        )


def _join_channels(trial: Trial, names: Sequence[str]) -> Array:
    """Return those of these signals that the trial has, side by side: (samples, channels)."""
    return np.hstack([trial.signals[name] for name in names if name in trial.signals])


def not_cut(context: FitContext) -> Iterator[Notice]:
    """Warn of a recording that holds many separate pushes in one trial."""
    if context.fit.options.instrument == "motion" or context.fit.mean_subtracted or context.fit.free_swing:
        return
    if context.is_a_stretch:
        return
    for trial in context.recording.trials[:_TRIALS_TO_SEARCH]:
        push_count = count_separate_pushes(trial)
        if push_count:
            yield Notice(
                "not_cut",
                f"{trial.place} holds about {push_count} pushes, and is fitted as one trial. Cut it at them, with [trials] "
                'trigger = "onset" or the name of a trigger column: repeats are then found, and a [fit] window can be used.',
            )
            return


def few_trials(context: FitContext) -> Iterator[Notice]:
    """Warn of a cell with too few independent trials or blocks for the jackknife."""
    for cell in context.problem.layout.columns:
        trial_sets = [trial_set for trial_set in context.problem.trial_sets if trial_set.cell == cell]
        cluster_count = sum(len(trial_set.clusters) for trial_set in trial_sets if not trial_set.fragmented)
        if cluster_count < _FEWEST_CLUSTERS:
            trial_count = sum(len(trial_set.trials) for trial_set in trial_sets)
            noun = "trial" if trial_count == 1 else "trials"
            yield Notice(
                "few_trials",
                f"The fit has only {trial_count} short {noun}{trial_sets[0].where}. The confidence intervals are only "
                "approximate, and may be too narrow. Record at least 8 trials, or 10 s of continuous perturbation.",
            )


def duplicate_trials(context: FitContext) -> Iterator[Notice]:
    """Warn of trials that are copies of each other. Only noise-free repeats are rightly identical."""
    first_with_fingerprint: dict[bytes, Trial] = {}
    copies = []
    for trial in context.recording.trials:
        original = first_with_fingerprint.setdefault(trial.fingerprint, trial)
        if original is not trial:
            copies.append(f"{trial.place} is {original.place}")
    if copies and context.fit.vaf < _NOISE_FREE_VAF:
        yield Notice(
            "duplicate_trials",
            f"Some trials are copies of others: {listing(copies, 2)}. A copy is taken for a perfect repeat, which biases "
            "the fit and narrows its confidence intervals. Give each trial once.",
        )


def low_rate(context: FitContext) -> Iterator[Notice]:
    """Warn of trials that were sampled too slowly to resolve a perturbation's edges."""
    rates = {trial.place: 1 / trial.step for trial in context.recording.trials}
    slow = [place for place, rate in rates.items() if rate < _LOWEST_RATE]
    if slow:
        where = f" in {listing(slow, 3)}" if len(slow) < len(rates) else ""
        yield Notice(
            "low_rate",
            f"At {min(rates.values()):.3g} Hz{where}, the edges of a perturbation fall between samples, which can bias K "
            "by several percent. Record at 100 Hz or more.",
        )
