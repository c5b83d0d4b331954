"""A choice between effects that could as well have gone the other way."""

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
