"""A study's tables carry effects of the rig, and joints, that the package does not name."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import armid
from armid.model.one_joint import OneJoint
from armid.model.terms import matrix_term
from armid.results.uncertainty import FittedFlaw
from armid.studies.overview import summarise_subjects
from armid.studies.subjects import SubjectFits
from armid.studies.torque_slopes import regress_on_torque
from tests.support import design


def test_every_effect_of_the_rig_gets_a_column():
    sound = armid.fit(armid.simulate(design({"measurement.rate": 200}, repeats=2)), rig=[])
    estimates = {"delay": 0.01, "crosstalk[a]": 0.02, "crosstalk[b]": -0.05, "grip_damping_drift": 3.0, "trials": 0.5}
    flaws = tuple(FittedFlaw(name, value, 0.001, 20, "1") for name, value in estimates.items())
    subjects = [SubjectFits("1", {"1": sound}), SubjectFits("2", {"2": replace(sound, flaws=flaws)})]

    table = summarise_subjects(subjects, {"1": "", "2": ""})

    effects = table.loc[:, "delay":"failed_checks"].drop(columns="failed_checks")
    assert list(effects)[:4] == ["delay", "rotation_deg", "grip_stiffness", "grip_damping"]
    assert effects.iloc[0].isna().all()
    expected = {"delay": 0.01, "crosstalk": -0.05, "grip_damping_drift": 3.0, "rig_trials": 0.5}
    assert effects.iloc[1].dropna().to_dict() == expected
    assert list(table["trials"]) == [sound.trials] * 2


def test_a_third_joint_gets_its_slopes_against_torque():
    limb = OneJoint()
    limb.terms = {"stiffness": matrix_term(0, "k", "123", "N m/rad")}
    torques = np.array([0.0, -2.0, 4.0])
    tables = [
        pd.DataFrame({"subject": subject, "torque3": torques, "estimate": 5 + slope * np.abs(torques)})
        for subject, slope in enumerate([1.0, 2.0, 3.0])
    ]
    table = pd.concat(tables).assign(parameter="k13", side="right")

    row = regress_on_torque(table, [limb], (), 0.95).squeeze()

    assert (row["parameter"], row["against"]) == ("k13", "torque3")
    assert (row["slope"], row["intercept"]) == pytest.approx((2, 5))
