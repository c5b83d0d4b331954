"""Advice that is followed ends its warning, or the warning says that it will stay. Each setting is read from the message."""

import re
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from limb_accuracy import ANKLE
from record_effects import ELBOW, shaken, with_reflex

import armid
from tests.support import codes, design, message

SETTING = re.compile(r'(?:\[(\w+)\] )?(\w+) = (\[[^\]]*\]|"\w+"|true|-?[\d.]*\d)')
NO_LAG = {"model.muscle": "rigid"}  # which spares each fit a second search


def changed(recording, changes):
    return replace(recording, setup=recording.setup.changed(changes))


def advised(text):
    """The settings that a message spells out, by dotted key."""
    changes, section = {}, ""
    for named_section, key, value in SETTING.findall(text):
        section = named_section or section
        changes[f"{section}.{key}"] = tomllib.loads(f"value = {value}")["value"]
    return changes


def simulated(changes, **protocol):
    return armid.simulate(design({"measurement.rate": 200}, changes, **protocol))


def one_joint(table, **fit):
    return changed(armid.read(table(0), {"fit": fit}), NO_LAG)


def correcting(motor_noise=0.02, **protocol):
    subject = {"subject.correction_gain": 3, "subject.motor_noise": motor_noise}
    return changed(simulated(subject, **protocol), NO_LAG)


def moved_wrist(seed, rise=0.0, friction=0.0):
    """The torque that a smooth random motion needs. K starts at 3 N m/rad, and gains `rise` in each second of a trial."""
    random = np.random.default_rng(seed)
    time = np.arange(400) / 200
    rates = 2j * np.pi * np.arange(1, 12)
    trials = []
    for number in range(12):
        waves = 0.003 * np.exp(np.outer(time, rates) + 2j * np.pi * random.random(len(rates)))
        angle, speed, acceleration = ((waves * rates**order).real.sum(axis=1) for order in range(3))
        torque = 0.004 * acceleration + 0.05 * speed + (3 + rise * time) * angle
        torque += friction * np.tanh(speed / 0.05) + 0.002 * random.standard_normal(400)
        angle += 5e-5 * random.standard_normal(400)
        trials.append(pd.DataFrame({"trial": number, "time": time, "q1": angle, "tau1": torque}))
    return pd.concat(trials)


CASES = {
    "window": (correcting, "delayed_response"),
    "reflex": (lambda: one_joint(with_reflex(ELBOW, 0.5, 15, (0.4, 0.4, 0.06))), "delayed_response"),
    "curves": (lambda: one_joint(lambda seed: moved_wrist(seed, rise=1.5), instrument="motion"), "lack_of_fit"),
    "higher cutoff": (lambda: one_joint(shaken(ANKLE, 0.01, 6, 20)), "low_cutoff"),
    "cutoff, without an instrument": (
        lambda: one_joint(shaken(replace(ANKLE, position_noise=1e-3), 0.01, 6, 20, False), cutoff=60),
        "cutoff_sensitive",
    ),
    "lower cutoff": (
        lambda: one_joint(
            shaken(replace(ANKLE, position_noise=5e-4), 0.01, 6, 20, False), cutoff=60, instrument="motion"
        ),
        "weak_instrument",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_settings_that_a_warning_gives_end_it(case):
    make, code = CASES[case]
    recording = make()
    changes = advised(message(armid.fit(recording), code))
    assert changes
    assert code not in codes(armid.fit(changed(recording, changes)))


def test_a_window_that_is_still_too_long_is_mended_in_one_step():
    recording = changed(correcting(), {"fit.align": "onset", "fit.window": [-0.1, 0.25]})
    changes = advised(message(armid.fit(recording), "delayed_response"))
    assert changes["fit.window"][1] < 0.25
    assert not any("window" in notice.message for notice in armid.fit(changed(recording, changes)).warnings)


def test_no_window_is_advised_where_none_would_determine_the_stiffness():
    said = message(armid.fit(correcting(motor_noise=0.4)), "delayed_response")
    assert "this warning will stay" in said
    assert not advised(said)


def test_a_flaw_that_was_left_out_is_named_with_its_error_in_units_and_can_be_added():
    recording = changed(simulated({"measurement.force_delay": 0.008}), NO_LAG)
    without = armid.fit(recording, rig=[])
    said = message(without, "lack_of_fit")
    mended = armid.fit(recording, rig=re.findall(r'"(\w+)"', said))
    assert codes(mended) == {"rig_corrected"}
    name, size = re.search(r"change (\S+) by about ([\d.]+)", said).groups()
    assert float(size) == pytest.approx(abs(mended.params[name] - without.params[name]), rel=0.4)


def test_friction_is_advised_only_while_the_model_lacks_it():
    recording = one_joint(lambda seed: moved_wrist(seed, friction=0.02), instrument="motion")
    assert 'Add "friction"' in message(armid.fit(recording), "nonlinear")
    assert "nonlinear" not in codes(armid.fit(recording, terms=["inertia", "stiffness", "damping", "friction"]))
