"""Checks against recorded joint angles that the fit does not move by: those beside the hand's, and those of further joints."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armid.arrays import Array, rms
from armid.columns import FURTHER_JOINT, MOST_JOINTS, to_si
from armid.errors import Notice, listing
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.preparation.problem import TrialSet
from armid.mechanics.angles import whole_turns
from armid.mechanics.kinematics import inverse_kinematics, jacobian
from armid.model.posture import has_hand_and_angles, implied_shoulder, link_directions
from armid.model.two_link import TWO_LINK, angles_come_from_hand
from armid.rig.registry import Uncertainty
from armid.signals.smoothing import noise_level
from armid.signals.trial import Trial

# Two postures disagree if χ² of their difference is above this, which on two degrees of freedom it is once in 20 times.
_MOST_CHI_SQUARE = 6.0
_LEAST_DIFFERENCE_DEG = 2.0  # A smaller difference is let pass, however exact [uncertainty] says that everything is.
# With the shoulder placed by the angles, the root mean square of what they still differ by in each part of each trial.
_MOST_REMAINDER_DEG = 5.0
_PARTS_OF_A_TRIAL = 4
_OTHER_MOTION = 0.5  # Or they move otherwise than the hand says, by this share of its motion.
# A further joint matters if it moves by this share of what the fitted ones do, and by this many times its own noise.
_FURTHER_MOTION = 0.05
_OVER_NOISE = 2.0
_FEWEST_SAMPLES = 20

_CONVENTIONS = "[arm] side and angle_offset_deg, [recording] angles and [units] angle"


class _Comparison(NamedTuple):
    """Some `trials`, with each one's angles (samples, 2) in rad as `recorded` and as worked out `from_hand`."""

    trials: list[Trial]
    recorded: list[Array]
    from_hand: list[Array]

    @property
    def differences(self) -> list[Array]:
        """Recorded less worked out, the short way round."""
        differences = [recorded - implied for recorded, implied in zip(self.recorded, self.from_hand, strict=True)]
        return [difference - whole_turns(difference) for difference in differences]


def geometry_mismatch(context: FitContext) -> Iterator[Notice]:
    """Warn, once, if the file's joint angles contradict those that the hand's position and the geometry give."""
    if context.model.limb is not TWO_LINK:
        return
    for trial_set in context.problem.trial_sets:
        comparison = _compare(trial_set)
        if not comparison.trials:
            continue
        if comparison.trials[0].arm.geometry == "angles":
            message = _angles_do_not_follow_hand(comparison, trial_set.where)
        else:
            message = _angles_contradict_tape(comparison, context.fit.setup.uncertainty, trial_set.where)
        if message:
            yield Notice("geometry_mismatch", message)
            return


def _compare(trial_set: TrialSet) -> _Comparison:
    trials = [trial for trial in trial_set.trials if has_hand_and_angles(trial) and angles_come_from_hand(trial)]
    return _Comparison(
        trials,
        recorded=[trial.signals["angle"] for trial in trials],
        from_hand=[inverse_kinematics(trial.signals["position"], trial.arm) for trial in trials],
    )


def _angles_contradict_tape(comparison: _Comparison, uncertainty: Uncertainty, where: str) -> str | None:
    """Test the mean difference d of the angles by χ² = dᵀ C⁻¹ d, with the covariance that [uncertainty] gives it:

    C = σ_angles² I + J⁻¹ (σ_shoulder² I + σ_lengths² U Uᵀ) J⁻ᵀ, where the columns of U are the links' directions.
    """
    arm = comparison.trials[0].arm
    difference = np.vstack(comparison.differences).mean(axis=0)
    from_hand = comparison.from_hand[0]
    posture = from_hand[len(from_hand) // 2]
    directions = link_directions(posture, arm)
    at_hand = uncertainty.shoulder**2 * np.eye(2) + uncertainty.lengths**2 * directions @ directions.T
    inverse_jacobian = np.linalg.pinv(jacobian(posture, arm))
    covariance = inverse_jacobian @ at_hand @ inverse_jacobian.T + np.radians(uncertainty.angles_deg) ** 2 * np.eye(2)
    chi_square = difference @ np.linalg.solve(covariance + 1e-12 * np.eye(2), difference)
    shoulder_deg, elbow_deg = np.abs(np.degrees(difference))
    if chi_square <= _MOST_CHI_SQUARE or max(shoulder_deg, elbow_deg) < _LEAST_DIFFERENCE_DEG:
        return None
    x, y = implied_shoulder(comparison.trials, np.vstack(comparison.recorded).T)
    return (
        f"The file's q1 and q2 are {shoulder_deg:.0f} and {elbow_deg:.0f} degrees{where} from the angles that x, y and "
        f"[arm] give, which is more than [uncertainty] allows. They put the shoulder at [{x:.3f}, {y:.3f}]. The fit "
        f'rests on [arm] shoulder; to trust the angles instead, set [arm] geometry = "angles". First check {_CONVENTIONS}, '
        "and that the angles are the subject's and not the robot's."
    )


def _angles_do_not_follow_hand(comparison: _Comparison, where: str) -> str | None:
    """The shoulder was placed to make the means agree, so only what is left can show that the angles are wrong."""
    part_means = []
    for difference in comparison.differences:
        part_means += [part.mean(axis=0) for part in np.array_split(difference, _PARTS_OF_A_TRIAL)]
    remainder_deg = np.degrees(np.sqrt(np.square(part_means).mean(axis=0)))
    if _motion_differs(comparison):
        symptom = f"q1 and q2 do not move{where} as the hand's position says that they should"
    elif remainder_deg.max() > _MOST_REMAINDER_DEG:
        symptom = (
            f"q{remainder_deg.argmax() + 1} strays by {remainder_deg.max():.0f} degrees{where} from what the hand's "
            "position gives with any one shoulder"
        )
    else:
        return None
    return (
        f"The recorded {symptom}, so the shoulder may be misplaced. Check {_CONVENTIONS}, that the angles are on "
        "the hand's clock, and that the trunk stayed still."
    )


def _motion_differs(comparison: _Comparison) -> bool:
    """Whether the recorded angles move otherwise than the hand says, as they do if they are counted in another way.

    Within trials, their differences from the hand's angles are regressed on the latter, which leaves out their noise.
    """
    recorded = np.vstack([_centred(angles) for angles in comparison.recorded])
    from_hand = np.vstack([_centred(angles) for angles in comparison.from_hand])
    if not recorded.any(axis=0).all():  # one reading was written down for the whole trial
        return False
    difference = recorded - from_hand
    systematic = from_hand @ np.linalg.lstsq(from_hand, difference, rcond=None)[0]
    standard_error = rms(difference - systematic) / np.sqrt(len(comparison.trials))  # even if the noise is slow
    return rms(systematic) > max(_OTHER_MOTION * rms(from_hand), _OVER_NOISE * standard_error)


def _centred(angles: Array) -> Array:
    """Return the angles (samples, joints) about their mean, without wraps."""
    change = np.unwrap(angles - angles[0], axis=0)
    return change - change.mean(axis=0)


def further_joints(context: FitContext) -> Iterator[Notice]:
    """Warn of columns such as q3 and tau3 whose joint moves. It then takes torque that the fit puts down to the others."""
    limb = context.model.limb
    if limb.is_at_hand:
        return
    columns_by_joint: dict[int, dict[str, str]] = {}
    for name in context.recording.trials[0].others:
        match = FURTHER_JOINT.fullmatch(name)
        if match and name not in context.model.settings.columns:
            columns_by_joint.setdefault(int(match["joint"]), {})[match["signal"].casefold()] = name

    left_out: list[str] = []
    for _, columns in sorted(columns_by_joint.items()):
        if _joint_moves(context, columns):
            left_out += columns.values()
    if left_out:
        joints = max(columns_by_joint)
        remedy = f"To fit them all, set [model] joints = {joints}." if joints <= MOST_JOINTS else "Brace it."
        yield Notice(
            "ignored_axis",
            f"The recording has {listing(left_out)}, but only {len(limb.axes)} of its joints were fitted. A joint that moves "
            f"and is left out biases the others' inertia, K and B. {remedy} If these columns are of no joint of this limb, "
            "rename them.",
        )


def _joint_moves(context: FitContext, columns: dict[str, str]) -> bool:
    """Judge by the joint's angle or, if only its torque was recorded, by whether that varies."""
    trials = context.recording.trials
    if "q" not in columns:
        return _spread_beyond_noise(trials, columns["tau"]) > 0
    signals = context.problem.trial_sets[0].equations.signals
    fitted_spread = signals.segments.centred(signals.position, axis=1).std(axis=1).max()
    to_radians = to_si(context.recording.setup.units.angle, "angle") or 1.0
    return bool(to_radians * _spread_beyond_noise(trials, columns["q"]) > _FURTHER_MOTION * fitted_spread)


def _spread_beyond_noise(trials: tuple[Trial, ...], column: str) -> float:
    """Return a column's standard deviation within trials, or 0 if that is hardly more than its noise."""
    by_trial = [trial.others[column][1] for trial in trials if column in trial.others]
    values = np.concatenate([samples - samples.mean() for samples in by_trial])
    if len(values) < _FEWEST_SAMPLES or values.std() <= _OVER_NOISE * noise_level(values[:, None])[0]:
        return 0.0
    return float(values.std())
