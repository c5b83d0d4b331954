"""Terms, an effect of the rig and a file format from outside the package, added as docs/architecture.md says."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

import armid
from armid.mechanics.regressor import matrix_columns
from armid.model.settings import LIMBS
from armid.model.terms import NonlinearParameter, Term
from armid.recordings.formats.registry import FORMATS, Format
from armid.recordings.sheet import Sheet
from armid.rig.effect import Effect, ErrorSource, NuisanceParameter
from armid.rig.registry import EFFECTS
from tests.support import GEOMETRY, QUIET, TRUTH, codes, design, message, worst_error

DRAG = {"d11": 0.8, "d12": 0.1, "d21": -0.2, "d22": 0.5}


def test_a_term_of_four_parameters_is_fitted_saved_and_drawn(monkeypatch, tmp_path):
    drag = Term(
        name="drag",
        names=tuple(DRAG),
        unit="N m s^2/rad^2",
        columns=lambda motion: matrix_columns(motion.velocity * np.abs(motion.velocity)),
    )
    monkeypatch.setitem(LIMBS["two-link"].terms, "drag", drag)
    table = armid.simulate(design(QUIET, drive="torque")).to_frame()
    speed = table.groupby("trial")[["q1", "q2"]].transform(np.gradient).to_numpy() * 1000
    table[["tau1", "tau2"]] += speed * np.abs(speed) @ np.reshape(list(DRAG.values()), (2, 2)).T
    fit = armid.fit(armid.read(table, GEOMETRY), terms=["inertia", "stiffness", "damping", "drag"])
    assert worst_error(fit, TRUTH | DRAG) < 0.01
    assert not fit.warnings
    assert list(fit.hand().index) == list(armid.fit(armid.read(table, GEOMETRY)).hand().index)
    fit.save(tmp_path / "fit.json")
    assert armid.Fit.load(tmp_path / "fit.json").summary() == fit.summary()
    assert "damping and drag" in armid.reporting.fit_report(fit)


class CrossTalk(Effect):
    """Each axis of the force sensor also reads a share c of the other: F_recorded = [[1, c], [c, 1]] F."""

    name = "cross_talk"
    phrase = "cross-talk between the force sensor's axes"
    source = ErrorSource("cross_talk", "the sensor's cross-talk", "Calibrate it with weights.", usual_sd=0.05)
    parameters = (NuisanceParameter("cross_talk", "1", source),)

    def parameters_for(self, sensors):
        return self.parameters if sensors.force_axes == 2 else ()

    def correct(self, readings, values):
        mixing = np.array([[1, values["cross_talk"]], [values["cross_talk"], 1]])
        return readings.with_sensor_force(np.linalg.inv(mixing) @ readings.sensor_force)


@pytest.fixture
def cross_talk():
    EFFECTS.insert(0, CrossTalk())
    yield
    EFFECTS.pop(0)


def with_cross_talk(share, seed=0):
    """At one posture, cross-talk looks like a turned sensor. The arm's heavy axis points another way in each of these."""
    plan = design({"measurement.rate": 250}, postures_deg=[[45, 60], [90, 70], [0, 110]], repeats=2)
    table = armid.simulate(plan, seed).to_frame()
    return armid.read(table.assign(fx=table.fx + share * table.fy, fy=table.fy + share * table.fx), GEOMETRY)


def test_an_effect_of_the_rig_is_found_fitted_saved_and_shown(cross_talk, tmp_path):
    fit = armid.fit(with_cross_talk(0.08))
    assert list(fit.rig.index) == ["cross_talk"]
    assert fit.rig.loc["cross_talk", "estimate"] == pytest.approx(0.08, abs=3 * fit.rig.loc["cross_talk", "se"])
    assert fit.rig.loc["cross_talk", "se"] < 0.01
    assert worst_error(fit) < 0.1
    assert codes(fit) == {"rig_corrected"}
    assert "cross_talk" in message(fit, "rig_corrected")

    fit.save(tmp_path / "fit.json")
    loaded = armid.Fit.load(tmp_path / "fit.json")
    assert loaded.rig.equals(fit.rig)
    assert "cross_talk" in loaded.summary(full=True)
    assert "cross talk 0.0" in armid.reporting.fit_report(loaded)

    others = with_cross_talk(0.08, seed=1)
    assert loaded.predict(others).vaf > loaded.predict(with_cross_talk(0, seed=1)).vaf

    effect = EFFECTS.pop(0)  # as in a program that has not added it
    try:
        assert "cross_talk" in message(loaded.predict(others), "lack_of_fit")
    finally:
        EFFECTS.insert(0, effect)


def test_an_effect_of_the_rig_is_counted_in_the_total_interval_and_can_be_named_in_the_settings(pulses, request):
    without = armid.fit(pulses)
    with pytest.raises(armid.ArmidError, match="rig cannot be 'cross_talk'"):
        armid.fit(pulses, rig=["cross_talk"])

    request.getfixturevalue("cross_talk")
    counted = armid.fit(pulses)
    assert counted.rig.empty
    assert counted.params.equals(without.params)
    assert (counted.table()["total_se"] / without.table()["total_se"]).max() > 1.1
    assert "cross_talk 0.05" in counted.summary(full=True)
    assert armid.sensitivity(pulses)["cross_talk"].max() > 0
    assert list(armid.fit(pulses, rig=["cross_talk"]).rig.index) == ["cross_talk"]
    assert "cross-talk between" in message(armid.fit(with_cross_talk(0.08), rig=[]), "lack_of_fit")


class PowerSpring(Term):
    """A spring that stiffens with the displacement x from rest: load = p11 sign(x) |x / 0.1 rad|^exponent."""

    def columns_at(self, motion, values):
        return [np.sign(motion.displacement) * np.abs(motion.displacement / 0.1) ** values["exponent"]]


SPRING = {"i11": 0.06, "k11": 8.0, "b11": 0.5, "p11": 0.6, "exponent": 2.6}
WITH_SPRING = ["inertia", "stiffness", "damping", "power_spring"]


@pytest.fixture
def power_spring(monkeypatch):
    exponent = NonlinearParameter(name="exponent", unit="1", usual=3.0, bounds=(1.2, 6.0), longest_step=0.5)
    spring = PowerSpring(
        name="power_spring",
        names=("p11",),
        unit="N m",
        nonlinear=(exponent,),
        phrase="spring with a power law",
        is_checked_for=True,
    )
    monkeypatch.setitem(LIMBS["one-joint"].terms, spring.name, spring)


@pytest.fixture(scope="module")
def stiffening_elbow():
    """Torque pulses of three sizes to each side of a joint that rests at 1 rad, integrated by SciPy."""
    random, time = np.random.default_rng(0), np.arange(250) / 250
    sizes = np.array([-3, -2, -1, 1, 2, 3])

    def pulse(time):
        return sizes * np.sin(np.pi * np.clip((time - 0.15) / 0.35, 0, 1)) ** 2

    def rates(time, state):
        angle, speed = np.split(state, 2)
        spring = SPRING["k11"] * angle + SPRING["p11"] * np.sign(angle) * np.abs(angle / 0.1) ** SPRING["exponent"]
        return np.concatenate([speed, (pulse(time) - spring - SPRING["b11"] * speed) / SPRING["i11"]])

    angles = solve_ivp(rates, (0, 1), np.zeros(12), t_eval=time, max_step=0.002, rtol=1e-8, atol=1e-10).y[:6]
    torques = pulse(time[:, None]).T
    trials = []
    for number in range(24):
        angle = 1 + angles[number % 6] + random.normal(0, 2e-5, len(time))
        torque = torques[number % 6] + random.normal(0, 0.02, len(time))
        trials.append(
            pd.DataFrame({"time": time, "q1": angle, "tau1": torque, "trial": number, "perturbation": number % 6})
        )
    return armid.read(pd.concat(trials))


def test_a_spring_with_an_exponent_is_found_where_the_model_lacks_it(power_spring, stiffening_elbow, pulses):
    fit = armid.fit(stiffening_elbow)
    assert fit.checks.loc["power_spring", "p"] < 1e-4
    assert 'Add "power_spring" to [model] terms' in message(fit, "lack_of_fit")
    assert "power_spring" not in armid.fit(pulses).checks.index


def test_a_spring_with_an_exponent_is_fitted_counted_saved_and_shown(power_spring, stiffening_elbow, tmp_path):
    fit = armid.fit(stiffening_elbow, terms=WITH_SPRING)
    table = fit.table()
    assert list(table.index) == list(SPRING)
    assert (abs(table["estimate"] - pd.Series(SPRING)) < 3 * table["se"]).all()
    assert table.loc["exponent", "se"] < 0.05
    assert not fit.warnings

    # The force's gain is known to 1%. It scales the spring, and leaves its exponent alone.
    systematic = np.sqrt(table["total_se"] ** 2 - table["se"] ** 2)
    assert 0.0099 < systematic["p11"] / table.loc["p11", "estimate"] < 0.02
    assert systematic["exponent"] < 0.005 * SPRING["exponent"]

    fit.save(tmp_path / "fit.json")
    loaded = armid.Fit.load(tmp_path / "fit.json")
    assert loaded.to_dict() == fit.to_dict()
    assert "exponent" in loaded.summary()
    assert "damping and spring with a power law" in armid.reporting.fit_report(loaded)
    assert loaded.predict(stiffening_elbow).vaf > 0.999
    assert armid.fit(stiffening_elbow, terms=WITH_SPRING, fixed={"exponent": 2.6}).bse["exponent"] == 0


@pytest.fixture
def numpy_format():
    def read(file):
        table = np.load(io.BytesIO(file.content))
        return [Sheet(file.source, table.dtype.names, lambda column, as_text: table[table.dtype.names[column]])]

    FORMATS.insert(0, Format("NumPy records", (".npy",), lambda file: file.content.startswith(b"\x93NUMPY"), read))
    yield
    FORMATS.pop(0)


def test_a_file_format_is_found_in_a_folder_and_fitted(numpy_format, pulses, table, tmp_path):
    np.save(tmp_path / "s.npy", table.to_records(index=False, column_dtypes={"trial": "U4", "perturbation": "U4"}))
    assert np.allclose(armid.fit(armid.read(tmp_path, GEOMETRY)).params, armid.fit(pulses).params)
    assert "NumPy records" in armid.inspect(tmp_path).summary()


def test_a_fit_is_plain_data_without_its_recording(pulses):
    fit = armid.fit(pulses)
    stored = pickle.dumps(fit)
    assert b"armid.recordings" not in stored
    assert b"armid.estimation" not in stored
    assert pickle.loads(stored).summary() == fit.summary()
