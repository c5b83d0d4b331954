"""Where the shoulder is, by the recorded joint angles: `[arm] geometry = "angles"`.

A robot measures the hand's position far more precisely than a goniometer or a camera measures an angle. So the recorded
angles q only place the shoulder, at the mean over all samples of

    hand − (the vector from shoulder to hand at q),

and the motion is worked out from the hand's position, as it is for a shoulder that was measured with a tape.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array, Pair
from armid.errors import ArmidError, located
from armid.mechanics.angles import whole_turns
from armid.mechanics.arm import Arm
from armid.mechanics.kinematics import link_vectors
from armid.signals.trial import Trial, concatenate_signal, recorded_angles


def has_hand_and_angles(trial: Trial) -> bool:
    """Whether the trial has x, y, q1 and q2."""
    return all(name in trial.signals and trial.signals[name].shape[1] == 2 for name in ("position", "angle"))


def place_shoulder(trials: Sequence[Trial]) -> list[Trial]:
    """Return trials of one condition, posture and movement, with the shoulder where their angles put it.

    Only trials whose arm asks for that are changed, and only if they have a hand's position and force to fit.
    """
    placed = list(trials)
    for arm in {trial.arm for trial in trials if trial.arm.geometry == "angles"}:
        indices = [index for index, trial in enumerate(trials) if trial.arm == arm and _is_fitted_from_hand(trial)]
        if not indices:
            continue
        measured = [trials[index] for index in indices if has_hand_and_angles(trials[index])]
        if not measured:
            raise ArmidError(
                f'{trials[indices[0]].place}: [arm] geometry = "angles" needs the columns q1 and q2, and they are missing '
                "or blank. Name them under [columns], or remove that setting and give [arm] shoulder."
            )
        angles = recorded_angles(measured)
        assert angles is not None
        placed_arm = replace(arm, shoulder=implied_shoulder(measured, angles))
        posture = _mean_posture(angles)
        for index in indices:
            placed[index] = replace(trials[index], arm=placed_arm, measured_posture=posture)
    return placed


def implied_shoulder(trials: Sequence[Trial], angles: Array) -> Pair:
    """Return the shoulder's x and y in m, for trials of one arm whose `angles` (2, samples) in rad lie end to end."""
    hand = concatenate_signal(trials, "position")
    assert hand is not None
    with located(trials[0].source or trials[0].place):
        x, y = (hand.T - shoulder_to_hand(angles.T, trials[0].arm)).mean(axis=0).tolist()
    return x, y


def shoulder_to_hand(angles: Array, arm: Arm) -> Array:
    """Return that vector (..., 2) in m in the recording's frame, for `angles` (..., 2) in rad."""
    upper_arm, forearm = link_vectors(angles, arm)
    return upper_arm + forearm


def link_directions(angles: Array, arm: Arm) -> Array:
    """Return how far the hand moves with each of the arm's lengths at one posture: a column for each, (2, 2)."""
    link_angles = np.cumsum(angles)
    return np.array([arm.mirror * np.cos(link_angles), np.sin(link_angles)])


def _is_fitted_from_hand(trial: Trial) -> bool:
    return "position" in trial.signals and ("force" in trial.signals or "angle" not in trial.signals)


def _mean_posture(angles: Array) -> Pair:
    shoulder, elbow = (angles - whole_turns(angles - angles[:, :1])).mean(axis=1).tolist()
    return shoulder, elbow
