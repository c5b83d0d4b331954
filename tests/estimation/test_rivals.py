"""Explanations that could be mistaken for one another, and a choice that could as well have gone the other way."""

import numpy as np
import pytest
import repeatability
from independent import arm
from lab_accuracy import KNOWN, PROTOCOLS

import armid
from tests.support import codes


@pytest.mark.parametrize(("record", "start"), [("z_df", 20), ("z_df2", 0)])
def test_halves_of_a_real_ankle_agree_although_one_gets_a_grip_and_the_other_a_delay(reference, record, start):
    inertia_agrees, *_ = repeatability.halves_agree((reference / "recordings" / "ankle" / f"{record}.csv", start, 2))
    assert inertia_agrees


def test_a_choice_that_is_clear_adds_nothing():
    table = arm.record(PROTOCOLS["Pulses"], arm.Subject(), arm.Rig(delay=0.004), np.random.default_rng(0)).iloc[::2]
    recording = armid.read(table, KNOWN)
    chosen, named = armid.fit(recording), armid.fit(recording, rig=["delay"])
    assert codes(chosen) == {"rig_corrected"}
    assert chosen.errors == pytest.approx(named.errors, rel=0.02)


def test_a_misplaced_shoulder_in_a_reach_is_refined_and_is_no_reflex():
    subject = arm.Subject(reach=arm.Reach(turn_deg=(30, -35), spread=(0, 0, 0)), motor_noise=0.03)
    table = arm.record(arm.with_catch_trials(arm.pulses(3), 8), subject, arm.Rig(), np.random.default_rng(0)).iloc[::2]
    fit = armid.fit(armid.read(table, {"arm": KNOWN["arm"] | {"shoulder": (0, 0.02)}}))
    assert codes(fit) == {"rig_corrected"}
    assert abs(fit.cells[0].arm.shoulder[1]) < 0.01
    low, high = fit.conf_int(total=True).to_numpy().T
    assert ((low < arm.TRUTH) & (high > arm.TRUTH)).mean() > 0.8
