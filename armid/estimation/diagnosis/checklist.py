"""The diagnostics that every fit goes through. Each is a function of the FitContext that yields notices."""

from armid.errors import Notice
from armid.estimation.diagnosis import (
    chain,
    curves,
    cutoff,
    departures,
    effects,
    estimates,
    experiment,
    imposed_motion,
    joints,
    misfit,
    muscle,
    rig,
    stretches,
)
from armid.estimation.diagnosis.context import FitContext

# In the order in which their warnings are listed, the gravest first.
DIAGNOSTICS = (
    experiment.duplicate_trials,
    rig.force_sign,
    effects.rig_in_doubt,
    effects.beside_reflex,
    joints.geometry_mismatch,
    chain.chain_mismatch,
    rig.implausible_size,
    rig.body_mismatch,
    estimates.not_physical,
    curves.negative_curves,
    curves.interrupted_curves,
    departures.departures,
    misfit.poor_fit,
    misfit.outlier_trials,
    cutoff.cutoff,
    experiment.ignored_axis,
    joints.further_joints,
    chain.incomplete_wrench,
    experiment.large_movement,
    experiment.several_postures,
    experiment.not_cut,
    experiment.no_instrument,
    experiment.missing_command,
    experiment.weak_instrument,
    imposed_motion.noisy_motion,
    imposed_motion.yielding_robot,
    experiment.low_rate,
    experiment.few_trials,
    estimates.weak_parameters,
    stretches.threshold_not_given,
    stretches.slight_reflex,
    stretches.doubtful_level,
    stretches.noisy_swing,
    muscle.series_elastic,
    effects.rig_corrected,
)


def diagnose(context: FitContext) -> tuple[Notice, ...]:
    """Return the method's own warnings, and then those of the diagnostics."""
    notices = list(context.solution.notices)
    for diagnostic in DIAGNOSTICS:
        notices += diagnostic(context)
    return tuple(notices)
