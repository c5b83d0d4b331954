"""A flawed rig and a living subject, mostly on the independent simulators."""

import json
import weakref
from dataclasses import replace

import lab_accuracy
import numpy as np
import pandas as pd
import pytest
from independent import arm, linear
from independent.arm import TRUTH, Rig, Subject
from lab_accuracy import KNOWN, PLANTED, PROTOCOLS, SCALE
from limb_accuracy import ANKLE, AROUND, IN_SPACE, SLIDE
from matplotlib.figure import Figure

import armid
from armid.estimation.selection import descent, search, thresholds
from tests.support import QUIET, ROOT, codes, design, message, worst_error

FLAWED = Rig(0.003, -2.5, (12000, 170))
ARM = {"arm": KNOWN["arm"]}


def table_of(protocol="Displacements", rig=FLAWED, seed=0, **subject):
    return arm.record(PROTOCOLS[protocol], Subject(**subject), rig, np.random.default_rng(seed))


def assert_found(fit, **planted):
    assert list(fit.rig.index) == list(planted)
    assert (
        np.abs(fit.rig["estimate"] - list(planted.values())) < 4 * fit.rig["se"] + 0.01 * fit.rig["estimate"].abs()
    ).all()


@pytest.fixture(scope="module")
def stochastic():
    return table_of("Stochastic")


@pytest.fixture(scope="module")
def flawed(stochastic):
    return armid.fit(armid.read(stochastic, ARM))


@pytest.mark.parametrize("method", ["iv", "ols", "spectral", "output-error"])
def test_each_method_is_corrected_for_all_three_flaws(stochastic, method):
    fit = armid.fit(armid.read(stochastic, KNOWN), method=method)
    assert_found(fit, delay=0.003, rotation_deg=-2.5, grip_stiffness=12000, grip_damping=170)
    assert np.abs((fit.values - TRUTH) / SCALE).max() < 0.06
    assert codes(fit) - {"no_instrument"} == {"rig_corrected"}


def test_the_flaws_are_found_at_the_hand_without_geometry():
    fit = armid.fit(armid.read(table_of()), space="hand")
    assert_found(fit, delay=0.003, rotation_deg=-2.5, grip_stiffness=12000, grip_damping=170)


def test_a_left_arm_with_a_heavy_handle_gives_whole_values_that_can_be_kept():
    faults = {"measurement.force_delay": 0.004, "measurement.rotation_deg": 5, "measurement.handle_mass": 0.5}
    table = armid.simulate(
        design(faults, {"arm.side": "left", "subject.motor_noise": 0.03}, drive="position")
    ).to_frame()
    setup = {"arm": {"side": "left", "upper_arm": 0.33, "forearm": 0.34, "shoulder": [0, 0]}}
    fit = armid.fit(armid.read(table, setup | {"sensor": {"delay": 0.001, "rotation_deg": 2, "handle_mass": 0.5}}))
    assert_found(fit, delay=0.004, rotation_deg=5)
    lines = message(fit, "rig_corrected").partition("[sensor] ")[2].rstrip(".").split(", ")
    kept = {key: float(value) for key, value in (line.split(" = ") for line in lines)}
    again = armid.fit(armid.read(table, setup | {"sensor": kept | {"handle_mass": 0.5}}))
    assert not again.warnings
    assert np.abs((again.params - fit.params) / fit.bse).max() < 0.5


@pytest.mark.parametrize(
    ("rig", "size", "grip", "settings"),
    [
        (linear.WRIST, 0.1, (40, 0.2), {}),
        (SLIDE, 4, (12000, 150), {"space": "hand", "axes": "x"}),
        (linear.HAND, 4, (12000, 150), IN_SPACE),
        (ANKLE, 0.01, (2000, 6), {"cutoff": 30, "instrument": "motion"}),
    ],
)
def test_other_limbs_have_a_delay_and_a_compliant_attachment(rig, size, grip, settings):
    commands = linear.noise(len(rig.mass), size, 30, 20)
    table = linear.record(replace(rig, delay=0.002, grip=grip), *commands, 0, command="instrument" not in settings)
    fit = armid.fit(armid.read(table), **settings)
    assert_found(fit, delay=0.002, grip_stiffness=grip[0], grip_damping=grip[1])
    assert np.abs((fit.values - np.ravel([rig.mass, rig.stiffness, rig.damping])) / fit.bse).max() < 4


def test_a_grip_that_differs_between_axes_or_conditions_gets_a_value_for_each():
    uneven = replace(linear.HAND, grip=(np.array([30000, 30000, 6000]), np.array([200, 200, 100])))
    rig = armid.fit(armid.read(linear.record(uneven, *linear.pulses(AROUND, 6, 3), 0)), **IN_SPACE).rig["estimate"]
    assert np.allclose(rig[["grip_stiffness[y]", "grip_stiffness[z]"]], [30000, 6000], rtol=0.2)
    for firm, expected in (
        (30000, {"grip_stiffness[loose]": 9000, "grip_stiffness[firm]": 30000}),
        (9000, {"grip_stiffness": 9000}),
    ):
        grips = {"loose": 9000, "firm": firm}
        parts = [table_of(rig=Rig(grip=(k, 170)), seed=n).assign(condition=c) for n, (c, k) in enumerate(grips.items())]
        rig = armid.fit(armid.read(pd.concat(parts), KNOWN)).rig["estimate"]
        assert rig.filter(like="stiffness").to_dict() == pytest.approx(expected, rel=0.15)


def two_conditions(first, second):
    return pd.concat([first.assign(condition="first"), second.assign(condition="second")])


@pytest.mark.parametrize(("key", "value"), [("delay", 0.008), ("rotation_deg", 6)])
def test_a_sensor_that_differs_between_conditions_makes_no_false_contrast(key, value):
    table = two_conditions(table_of("Pulses", Rig()), table_of("Pulses", Rig(**{key: value}), 1))
    fit = armid.fit(armid.read(table, KNOWN))
    assert_found(fit, **{f"{key}[first]": 0, f"{key}[second]": value})
    assert fit.contrasts()["p_adjusted"].min() > 0.01
    assert "differs between conditions" in message(fit, "rig_corrected")


@pytest.mark.parametrize(
    ("departure", "other", "code"),
    [
        ({"drift": -0.6}, {"drift": 0.6}, "drift"),
        ({"softening": np.radians(1)}, {"stiffness": 1.5}, "nonlinear"),
        ({"correction": (6, 0.15)}, {"stiffness": 1.5}, "delayed_response"),
    ],
)
def test_a_departure_of_one_condition_is_not_lost_among_the_others(departure, other, code):
    table = two_conditions(table_of("Pulses", Rig(), **departure), table_of("Pulses", Rig(), 1, **other))
    fit = armid.fit(armid.read(table, KNOWN))
    assert fit.checks.loc[code, "p"] < 0.005
    assert "first" in message(fit, code) or "drift" in other
    assert not fit.rig.index.str.contains("first").any()


@pytest.mark.parametrize("lag", [0.04, 0.06, 0.08])
def test_a_joints_reflex_is_not_corrected_as_an_early_force_and_a_grip(lag):
    elbow = replace(linear.WRIST, mass=np.array([[0.06]]), damping=np.array([[0.35]]), stiffness=np.array([[12.0]]))
    table = linear.steady_with_reflex(elbow, *linear.noise(1, 0.5, 8, 15, 4), 0, (0.3, 0.5, lag))
    fit = armid.fit(armid.read(table))
    assert fit.rig.empty
    assert "as a reflex does" in message(fit, "delayed_response")


def test_what_a_list_of_flaws_leaves_out_is_named_and_nothing_else(stochastic):
    fit = armid.fit(armid.read(stochastic, KNOWN), rig=["grip"])
    assert all(f'"{flaw}"' in message(fit, "lack_of_fit") for flaw in ("delay", "rotation"))
    assert "delayed_response" not in codes(fit)


def test_a_delay_that_was_stated_as_known_and_a_rigid_grip_are_said_to_be_so(stochastic, pulses):
    assert "allows far less" in message(
        armid.fit(armid.read(stochastic), space="hand", uncertainty={"delay": 0}), "rig_corrected"
    )
    rigid = armid.fit(pulses, rig=["grip"])
    assert "or rigid" in message(rigid, "rig_corrected")
    assert "grip_damping" not in message(rigid, "rig_corrected")
    assert rigid.summary(full=True).count("rigid?") == 2


def test_a_flawless_rig_keeps_its_estimates_and_a_forced_fit_finds_nothing(pulses):
    fit, plain, forced = (armid.fit(pulses, rig=rig) for rig in ("auto", [], ["delay", "rotation", "grip"]))
    assert fit.params.equals(plain.params)
    assert fit.bse.equals(plain.bse)
    assert fit.rig.empty
    assert (forced.rig["low"][:2] < 0).all()
    assert (forced.rig["high"][:2] > 0).all()
    assert forced.rig.loc["grip_stiffness", "estimate"] > 1e5
    assert np.abs((forced.params - fit.params) / forced.bse).max() < 2
    json.dumps(forced.to_dict(), allow_nan=False)
    with pytest.raises(armid.ArmidError, match="rig names grip"):
        armid.fit(armid.simulate(design(drive="torque")), rig=["grip"])


def test_a_flaw_that_is_left_out_is_named_and_widens_the_total():
    fit = armid.fit(armid.read(table_of(rig=Rig(delay=0.003)), KNOWN), rig=[])
    assert "delay" in message(fit, "lack_of_fit")
    for total, least, most in ((False, 0, 8), (True, 10, 11)):
        low, high = fit.conf_int(total=total).to_numpy().T
        assert least <= np.count_nonzero((low < TRUTH) & (high > TRUTH)) <= most


def test_a_lower_cutoff_does_not_hide_a_grip():
    fit = armid.fit(armid.read(table_of("Pulses", Rig(grip=(10000, 150))), KNOWN), cutoff=5)
    assert fit.conf_int(total=True).loc["a3", 0] < 0.132 < fit.conf_int(total=True).loc["a3", 1]


def test_at_the_hand_the_arms_curved_geometry_does_not_discredit_real_flaws():
    sensors = {"force_delay": 0.003, "rotation_deg": 3}
    plan = {"subject": {"grip": (12e3, 170)}, "protocol": {"repeats": 5, "amplitude": 8}, "measurement": sensors}
    fit = armid.fit(armid.simulate(plan), space="hand")
    assert_found(fit, delay=0.003, rotation_deg=3, grip_stiffness=12e3, grip_damping=170)
    assert "not in proportion to the push" in message(fit, "lack_of_fit")


def test_a_search_that_fails_says_so(monkeypatch, stochastic):
    monkeypatch.setattr(thresholds, "MOST_STEPS", 1)
    fit = armid.fit(armid.read(stochastic, KNOWN))
    assert "did not settle" in message(fit, "not_converged")
    assert fit.rig.empty


def test_flaws_that_the_data_cannot_separate_are_named_and_counted():
    """Below 3 Hz, a delay and a grip's damper look alike on one axis."""
    table = linear.record(replace(SLIDE, delay=0.004, motor_noise=0.1), *linear.noise(1, 4, 30, 2), 0)
    fit = armid.fit(armid.read(table), space="hand", axes="x", cutoff=5)
    assert "rig_ambiguous" in codes(fit)
    low, high = fit.conf_int(total=True).to_numpy().T
    assert ((low < [1.6, 160, 14]) & (high > [1.6, 160, 14])).all()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_total_intervals_hold_in_a_flawed_lab_and_are_not_padded(protocol):
    (taped, padding, *_), (known, _, errors, _) = lab_accuracy.totals(protocol, 8)
    assert min(taped.mean(), known.mean()) > 0.8
    assert np.median(padding) < 6
    assert errors.max() < {"Pulses": 0.1, "Displacements": 0.15, "Stochastic": 0.07}[protocol]


@pytest.mark.parametrize("name", PLANTED)
def test_what_is_planted_is_named(name):
    share, others = lab_accuracy.naming(name, 3)
    assert share > 0.6
    assert not set(others) & {"rig_corrected", "delayed_response", "nonlinear", "drift"}


def test_a_shared_error_cancels_in_a_contrast():
    parts = [table_of("Pulses", Rig(), n).assign(condition=str(n)) for n in range(2)]
    fit = armid.fit(armid.read(pd.concat(parts), ARM))
    row, alone = fit.contrasts().set_index("parameter").loc["k22"], fit.table().loc["k22[0]"]
    assert alone["total_se"] > 3 * alone["se"]
    assert row["total_se"] < 1.1 * row["se"]
    assert np.mean([lab_accuracy.one_contrast(seed) for seed in range(3)]) > 0.8


def test_the_hand_does_not_depend_on_the_geometry_and_the_joints_do(flawed, stochastic):
    known = armid.fit(armid.read(stochastic, ARM), uncertainty={"shoulder": 0, "lengths": 0})
    assert np.allclose(flawed.hand()["total_se"], known.hand()["total_se"], rtol=0.03)
    moved = [armid.fit(armid.read(stochastic, {"arm": KNOWN["arm"] | own})).params for own in TAPES]
    by_refits = np.sqrt(sum((10 * (params - flawed.params)) ** 2 for params in moved))
    assert np.allclose(np.sqrt(flawed.table()["total_se"] ** 2 - known.table()["total_se"] ** 2), by_refits, rtol=0.05)


TAPES = [{"shoulder": (0.0015, 0)}, {"shoulder": (0, 0.0015)}, {"upper_arm": 0.321}, {"forearm": 0.351}]


def test_several_postures_narrow_the_geometry(flawed):
    widths, held = np.array([lab_accuracy.one_of_postures(seed) for seed in range(2)]).T
    assert flawed.table().loc["a3", "total_se"] / 0.132 > 0.3
    assert widths.max() < 0.2
    assert held.mean() > 0.8


def test_k_that_differs_between_a_few_long_trials_widens_the_total():
    table = arm.record(arm.stochastic(4, 10), Subject(variability=0.2), Rig(), np.random.default_rng(0))
    fit = armid.fit(armid.read(table, KNOWN))
    assert "variation between trials" in " ".join(fit.summary().split())
    assert fit.table().loc["k22", "total_se"] > 1.5 * fit.bse["k22"]


def test_the_window_that_is_advised_ends_before_the_correction():
    recording = armid.read(table_of("Pulses", Rig(), correction=(6, 0.15), motor_noise=0.03), KNOWN)
    end = float(message(armid.fit(recording), "delayed_response").partition("[-0.1, ")[2].partition("]")[0])
    assert 0.1 < end < 0.15
    assert "delayed_response" not in codes(armid.fit(recording, align="onset", window=[-0.1, end]))


def test_drift_has_its_size_and_its_figure():
    fit = armid.fit(armid.read(table_of("Pulses", Rig(), drift=-0.6), KNOWN))
    assert fit.checks.loc["drift", "shift"] == pytest.approx(0.3, abs=0.07)
    trend = armid.reporting.plot_drift(fit, Figure().add_subplot()).lines[1].get_ydata()
    assert np.allclose(trend[[0, -1]] / fit.params["k11"], [1.3, 0.7], atol=0.1)


def test_k_that_changes_within_a_trial_and_a_misfit_with_no_name():
    table = arm.record(arm.stochastic(40, 1), Subject(rise=0.8), Rig(), np.random.default_rng(0))
    assert "within the trial" in message(armid.fit(armid.read(table, KNOWN)), "lack_of_fit")
    table = table_of("Stochastic", Rig())
    echo = table.assign(fx=table["fx"] + 0.3 * table["fy"].shift(200, fill_value=0))
    assert "no flaw or departure" in message(armid.fit(armid.read(echo, KNOWN)), "lack_of_fit")


def test_everything_is_shown_and_stored(flawed, tmp_path):
    stored = flawed.to_dict()
    assert [check["name"] for check in stored["checks"]] == ["delayed_response", "nonlinear", "drift", "lack_of_fit"]
    assert set(stored["rig"]["delay"]) == set(stored["parameters"]["k11"]) == set(stored["hand"]["kxx"])
    for text in (flawed.summary(full=True), armid.reporting.fit_report(flawed)):
        assert all(
            fact in " ".join(text.split())
            for fact in ("shoulder 1.5 cm", "is the shoulder", "grip_stiffness", "nonlinear")
        )
    flawed.save(tmp_path / "fit.json")
    assert armid.Fit.load(tmp_path / "fit.json").to_dict() == stored


def test_a_fit_of_the_first_format_has_no_total_interval():
    fit = armid.Fit.load(next((ROOT / "tests" / "stored").glob("*.json")))
    assert fit.to_dict()["parameters"][fit.names[0]]["total_se"] is None
    assert (
        "total"
        not in fit.summary() + armid.reporting.fit_report(fit).lower().partition("<body")[2].partition("<img")[0]
    )
    with pytest.raises(armid.ArmidError, match="no total intervals"):
        fit.conf_int(total=True)


def test_the_budget_takes_the_stated_uncertainties_and_covers_ellipses_and_contrasts():
    parts = [table_of("Pulses", Rig(), n, stiffness=1 + n).assign(condition=str(n)) for n in range(2)]
    budget = armid.sensitivity(armid.read(pd.concat(parts), ARM), uncertainty={"force_gain": 0.05, "lengths": 0})
    assert np.allclose(
        budget.loc["k11[1] - k11[0]", "force_gain"], 0.05 * budget.loc["k11[1] - k11[0]", "estimate"], rtol=1e-3
    )
    assert budget.loc["stiffness_size[0]", "shoulder"] < 0.01 * budget.loc["stiffness_size[0]", "estimate"]
    assert not budget["lengths"].any()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"subject.grip": [12000, 170]}, (Subject(motor_noise=0), Rig(grip=(12000, 170)))),
        ({"subject.softening": [0.5, 1]}, (Subject(motor_noise=0, softening=np.radians(1)), Rig())),
        ({"subject.drift": -0.6}, (Subject(motor_noise=0, drift=-0.6), Rig())),
    ],
)
def test_the_simulators_agree_on_a_grip_softening_and_drift(ours, theirs):
    geometry = {"arm": KNOWN["arm"], "measurement.rate": 500}
    table = armid.simulate(design(QUIET, geometry, ours, postures_deg=[[45, 65]], repeats=1)).to_frame()
    other = arm.record(arm.pulses(1), *theirs, np.random.default_rng(0))
    assert np.allclose(
        (table[["x", "y", "fx", "fy"]] - other[["x", "y", "fx", "fy"]]).std(), [2e-5, 2e-5, 0.1, 0.1], rtol=0.05
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"subject.grip": [2000, 40]},
        {"arm.side": "left", "protocol.steady_load": [6, -4], "subject.grip": [9000, 150]},
        {"protocol.drive": "position", "protocol.amplitude": 0.008, "subject.grip": [9000, 150]},
        {
            "robot.inertia": [0.25, 0.08, 0.07],
            "robot.lengths": [0.4, 0.45],
            "robot.base": [0.1, 1.1],
            "subject.grip": [9000, 150],
        },
    ],
)
def test_a_simulated_grip_is_fitted_back(changes):
    fit = armid.fit(armid.simulate(design(QUIET, changes, repeats=1)))
    assert np.allclose(fit.rig["estimate"], changes["subject.grip"], rtol=0.01)
    assert worst_error(fit) < 0.01


def test_validate_draws_the_rig_and_reports_total_coverage():
    table = armid.validate(design({"measurement.rate": 250}), runs=20, draw_rig=True).table()
    assert table["coverage"].mean() < 0.6 < 0.85 < table["total_coverage"].mean()
    assert armid.simulate(design({"measurement.length_error": [0.01, -0.02]})).setup.arm.lengths == pytest.approx(
        (0.34, 0.32)
    )


def test_warnings_name_the_cause_that_the_evidence_supports(table):
    setup = {"arm": {"upper_arm": 0.33, "forearm": 0.34, "shoulder": [0, 0]}}
    wrongly_scaled = armid.fit(armid.read(table, setup | {"sensor": {"scale": [1, -1]}}))
    assert "scale = [1, 1]" in message(wrongly_scaled, "force_sign")
    assert "subject is moving" not in message(wrongly_scaled, "force_sign")
    loaded = armid.fit(
        armid.simulate(design({"subject.noise_per_torque": 0.08}, steady_load=[30, 0], amplitude=3, repeats=1))
    )
    assert "Nothing is wrong with the command" in message(loaded, "weak_instrument")
    assert "accounts for none" in message(loaded, "poor_fit")
    assert loaded.vaf < 0
    late = table_of("Stochastic", Rig())
    late[["command1", "command2"]] = late[["command1", "command2"]].shift(75, fill_value=0)
    assert "same clock" in message(armid.fit(armid.read(late, KNOWN)), "weak_instrument")
    with pytest.raises(armid.ArmidError, match="Use method ols"):
        armid.fit(armid.read(table.drop(columns="perturbation"), setup), method="static")


@pytest.mark.parametrize(
    ("case", "planted"),
    [
        ("late-and-turned", {"delay": 0.0025, "rotation_deg": -3.5}),
        ("soft-grip", {"grip_stiffness": 12000, "grip_damping": 170}),
        ("everything", {"delay": 0.002, "rotation_deg": 2, "grip_stiffness": 9000, "grip_damping": 160}),
    ],
)
def test_planted_flaws_from_another_simulator(reference, case, planted):
    fit = armid.fit(armid.read(reference / "lab" / f"{case}.csv"))
    assert_found(fit, **planted)
    low, high = fit.conf_int(total=True).to_numpy().T
    assert ((low < TRUTH) & (high > TRUTH)).all()


@pytest.mark.parametrize(
    ("case", "code"),
    [
        ("voluntary", "delayed_response"),
        ("softening", "nonlinear"),
        ("relaxing", "drift"),
        ("reflex", "delayed_response"),
        ("stiffening", "lack_of_fit"),
    ],
)
def test_planted_departures_from_another_simulator(reference, case, code):
    assert codes(armid.fit(armid.read(reference / "lab" / f"{case}.csv"))) == {code}


def test_the_search_for_flaws_lets_go_of_each_linearisation_before_it_makes_the_next(monkeypatch):
    made, alive, linearise = [], [], search.linearise

    def watched(*arguments, **keywords):
        alive.append(sum(own() is not None for own in made))
        made.append(weakref.ref(point := linearise(*arguments, **keywords)))
        return point

    monkeypatch.setattr(search, "linearise", watched)
    monkeypatch.setattr(descent, "linearise", watched)
    late = [armid.simulate({"measurement": {"rate": 200, "force_delay": 0.004}}, seed) for seed in range(2)]
    table = pd.concat(own.to_frame().assign(condition=name) for name, own in zip("ab", late, strict=True))
    assert "rig_corrected" in codes(armid.fit(armid.read(table, late[0].setup)))
    assert len(alive) > 3 and not any(alive)
