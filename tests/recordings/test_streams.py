"""Clocks, several streams, cutting and damage. Each case is a clean table, changed as a rig would change it."""

from dataclasses import replace

import damage_alarms
import numpy as np
import pandas as pd
import pytest
from scipy import io, signal

import armid
from tests.support import GEOMETRY, codes, design, fit_table, message

MOTION, FORCE, COMMAND = ["x", "y"], ["fx", "fy"], ["command1", "command2"]
SIGNALS = [*MOTION, *FORCE]


@pytest.fixture(scope="module")
def long():
    """One clean trial of 3,000 samples at 500 Hz."""
    plan = design({"measurement.rate": 500}, kind="stochastic", duration=6, repeats=1, waveforms=1, amplitude=3)
    return armid.simulate(plan).to_frame()[["time", *SIGNALS, *COMMAND]]


@pytest.fixture(scope="module")
def pushes():
    """24 clean trials of 800 samples at 1 kHz, each with a push at 0.15 s."""
    return armid.simulate(design({"measurement.command": False})).to_frame()


def read(table, **setup):
    return armid.read(table, GEOMETRY | setup)


def assert_same(recording, table, warned=(), tolerance=1e-9):
    """Assert that the recording has the table's samples, and just the `warned` codes."""
    actual = recording.to_frame()
    assert np.allclose(actual["time"] - actual["time"][0], table["time"] - table["time"].iloc[0], atol=2e-6)
    assert np.allclose(actual[SIGNALS], table[SIGNALS], atol=tolerance)
    assert codes(recording) == set(warned)


def dated(seconds, start="2024-03-01 23:59:57"):
    return pd.Timestamp(start) + pd.to_timedelta((seconds * 1e6).round(), unit="us")


# Each case has the stamps as a function of the true time, the setup, and the expected warnings.
CLOCKS = {
    "nanoseconds": (lambda t: (t * 1e9).round().astype("int64") + 17 * 10**17, {"units": {"time": "ns"}}, ()),
    "nanoseconds by their size": (lambda t: (t * 1e9).round().astype("int64") + 17 * 10**17, {}, ["assumed"]),
    "microseconds by the rate": (lambda t: (t * 1e6).round(), {"recording": {"rate": 500}}, ()),
    "a count of samples": (lambda t: (t * 500).round(), {"recording": {"rate": 500}}, ()),
    "times of day over midnight": (lambda t: dated(t).dt.strftime("%H:%M:%S.%f"), {}, ()),
    "with a decimal comma": (lambda t: dated(t).dt.strftime("%H:%M:%S,%f"), {}, ()),
    "ISO dates": (lambda t: dated(t).dt.strftime("%Y-%m-%dT%H:%M:%S.%f+01:00"), {}, ()),
    "American dates": (lambda t: dated(t).dt.strftime("%m/%d/%Y %I:%M:%S.%f %p"), {}, ()),
    "ticks of Windows": (lambda t: (t * 1e7).round().astype("int64") + 133 * 10**15, {}, ["assumed"]),
    "minutes over the hour": (lambda t: dated(t).dt.strftime("%M:%S.%f"), {}, ()),
    "milliseconds behind a colon": (lambda t: dated(t).dt.strftime("%H:%M:%S:%f").str[:-3], {}, ()),
    "PM to AM": (lambda t: dated(t).dt.strftime("%I:%M:%S.%f %p"), {}, ()),
    "MATLAB's durations": (lambda t: t.map("{:g} sec".format), {}, ()),
    "microseconds in 16 bits": (lambda t: (t * 1e6).round() % 65536, {"units": {"time": "us"}}, ()),
    "datetimes": (dated, {}, ()),
    "a spreadsheet's days": (lambda t: 45352.5 + t / 86400, {}, ["assumed"]),
    "a counter of 16 bits": (lambda t: ((t * 1000).round() + 63000) % 65536, {"units": {"time": "ms"}}, ()),
    "a counter of 32 bits": (lambda t: ((t * 1e6).round() - 1e6) % 2**32, {"units": {"time": "us"}}, ()),
    "bursts": (lambda t: t.index // 4 * 0.008 + t.index % 4 * 2e-5, {"recording": {"rate": 500}}, ()),
    "bursts of one stamp": (lambda t: t.index // 5 * 0.01, {}, ["assumed"]),
    "whole seconds": (lambda t: np.floor(t + 1e-9), {"recording": {"rate": 500}}, ()),
    "jitter, and the rate": (lambda t: t + 3e-4 * np.sin(t.index * 2.1), {"recording": {"rate": 500}}, ()),
}


@pytest.mark.parametrize("case", CLOCKS)
def test_a_clock_gives_the_clean_times(long, case):
    stamps, setup, warned = CLOCKS[case]
    assert_same(read(long.assign(time=stamps(long["time"])), **setup), long, warned)


def test_a_rate_that_the_stamps_contradict_is_refused_and_one_that_they_allow_keeps_their_gaps(long):
    with pytest.raises(armid.ArmidError, match="rate is 400 Hz, but the time column advances at 500 Hz"):
        read(long, recording={"rate": 400})
    gappy = long.drop(index=range(100, 150))
    assert_same(read(gappy, recording={"rate": 500}), gappy, ["gap"])
    with pytest.raises(armid.ArmidError, match="do not show when each sample was taken"):
        read(long.assign(time=long.index // 4 * 0.008).drop(index=range(1000, 1040)))


def test_a_repeated_row_is_one_row_and_late_samples_are_no_gap(long):
    assert_same(read(pd.concat([long, long.iloc[[300]]]).sort_index()), long, ["skipped"])
    late = np.zeros(len(long))
    late[[40, 900, 2000]] = 0.0015, 0.0031, 0.0064
    assert not read(long.assign(time=long["time"] + late.cumsum())).warnings


def known_motion(time):
    """Return the motion as a known function of time, so that any clock can sample it."""
    return pd.DataFrame({"x": 0.1 + 0.01 * np.sin(20 * time), "y": 0.5 + 0.01 * np.cos(31 * time)})


def known_force(time):
    return pd.DataFrame({"fx": 3 * np.sin(25 * time), "fy": 2 * np.cos(17 * time)})


def assert_on_one_clock(recording, rate):
    actual = recording.to_frame()
    expected = known_motion(actual["time"]).join(known_force(actual["time"]))
    assert np.allclose(actual[SIGNALS], expected, atol=2e-5)
    assert len(actual) == pytest.approx(2 * rate, abs=12)
    assert not recording.warnings


def topics(rates=(250, 1000)):
    """Return two seconds of motion and of force, each at its rate. The force starts 3.7 ms later."""
    motion_rate, force_rate = rates
    motion_time = np.arange(2 * motion_rate) / motion_rate
    force_time = np.arange(2 * force_rate) / force_rate + 0.0037
    pose = pd.DataFrame({"time": motion_time}).join(known_motion(motion_time))
    wrench = pd.DataFrame({"time": force_time}).join(known_force(force_time))
    return pose, wrench


@pytest.mark.parametrize("rates", [(250, 1000), (500, 500), (1000, 300)])
def test_topics_on_their_own_rows(rates):
    assert_on_one_clock(read(pd.concat(topics(rates)).sort_values("time")), max(rates))


def test_a_clock_for_each_signal_is_used_or_named():
    pose, wrench = topics((500, 500))
    both = pd.concat([pose, wrench.rename(columns={"time": "ForceTime"})], axis=1)
    assert_on_one_clock(read(both, clocks={"fx": "ForceTime"}), 500)
    assert "'ForceTime', is a clock too, and differs from 'time' by 3.7 ms" in message(read(both), "clocks_differ")
    assert not read(both, clocks={"unused": "ForceTime"}).warnings
    assert not read(both.assign(ForceTime=1.7e12 + 1000 * both["time"])).warnings


def test_files_that_hold_different_signals_are_joined(tmp_path):
    pose, wrench = topics()
    pose.to_csv(tmp_path / "pose.csv", index=False)
    wrench.to_csv(tmp_path / "wrench.csv", index=False)
    assert_on_one_clock(read(tmp_path), 1000)
    wrench.rename(columns={"fx": "x", "fy": "y"}).to_csv(tmp_path / "wrench.csv", index=False)
    columns = dict(zip(SIGNALS, ["pose.x", "pose.y", "wrench.x", "wrench.y"], strict=True))
    assert_on_one_clock(read(tmp_path, recording={"join": True}, columns=columns), 1000)
    wrench.assign(time=wrench["time"] + 50).to_csv(tmp_path / "wrench.csv", index=False)
    with pytest.raises(armid.ArmidError, match="hardly recorded at the same time"):
        read(tmp_path)


def joined(pushes, **columns):
    """Return the trials as one continuous log, with these further columns."""
    return pushes[SIGNALS].assign(time=np.arange(len(pushes)) / 1000, **columns)


def test_a_recording_joined_and_cut_again_fits_as_before(pushes, tmp_path):
    log = joined(pushes, TTL=pushes["time"].between(0.1495, 0.17).astype(int))
    before = fit_table(pushes)
    for trigger in ("TTL", "onset"):
        recording = read(log, trials={"trigger": trigger, "cut": [-0.15, 0.65]})
        after = armid.fit(recording)
        labels = [trial.labels["perturbation"] for trial in recording.trials]
        assert after.method == "iv"
        assert pd.factorize(pd.Series(labels))[0].tolist() == pd.factorize(pushes["perturbation"][::800])[0].tolist()
        assert np.abs((after.params - before.params) / before.bse).max() < 1
    recording.save(tmp_path / "cut.csv")
    assert len(armid.read(tmp_path / "cut.csv", {"trials": {"trigger": "onset"}}).trials) == 24
    assert "trigger" in message(fit_table(log), "not_cut")
    assert 'trigger = "TTL"' in armid.inspect(log).setup
    assert 'trigger = "onset"' in armid.inspect(log.drop(columns="TTL")).setup
    assert "trigger" not in armid.inspect(pushes).setup


@pytest.mark.parametrize("kind", ["codes", "voltage", "event", "markers", "one marker", "labels"])
def test_every_kind_of_trigger(pushes, kind):
    on = pushes["time"].between(0.1495, 0.17)
    first = pushes["time"].between(0.1495, 0.1505)
    push_codes = pd.factorize(pushes["perturbation"])[0] + 1
    onsets = np.arange(len(pushes)) // 800 * 0.8 + 0.15
    trigger, columns = {
        "codes": ("TTL", {"TTL": on * push_codes}),
        "voltage": ("TTL", {"TTL": 5 * on + 0.05 * np.random.default_rng(0).standard_normal(len(on))}),
        "event": ("go", {"event:go": onsets}),
        "markers": ("note", {"note": pushes["perturbation"].where(first)}),
        "one marker": ("push", {"note": np.where(first, "push", np.where(pushes["time"] == 0.6, "rest", ""))}),
        "labels": ("TTL", {"TTL": on.astype(int), "perturbation": pushes["perturbation"]}),
    }[kind]
    recording = read(joined(pushes, **columns), trials={"trigger": trigger, "exclude": [24]})
    assert [trial.events["trigger"] for trial in recording.trials] == pytest.approx(0.15 + 0.8 * np.arange(23))
    assert np.array_equal(recording.to_frame()[SIGNALS], pushes[SIGNALS][:-800])
    assert (pd.factorize(recording.to_frame()["perturbation"])[0] + 1).tolist() == push_codes[:-800].tolist()
    assert ("assumed" in codes(recording)) == (kind in ("voltage", "event", "one marker"))


@pytest.mark.parametrize(
    ("trials", "cause"),
    [
        ({"trigger": "TLL"}, "Did you mean 'TTL'"),
        ({"trigger": "idle"}, "never fires"),
        ({"trigger": "TTL", "cut": [-0.2, 1]}, "would share samples"),
        ({"cut": [0, 1]}, "needs a trigger"),
    ],
)
def test_a_cut_that_cannot_be_made(pushes, trials, cause):
    with pytest.raises(armid.ArmidError, match=cause):
        read(joined(pushes, TTL=pushes["time"].between(0.15, 0.17).astype(int), idle=0), trials=trials)


@pytest.mark.parametrize(
    ("rows", "columns", "value", "code", "place"),
    [
        (range(2000, 3000), FORCE, 0.0, "dropout", "fx stands still or reads 0 in trial 1 from 4 to 5.998 s"),
        (range(0, 400), ["fy"], 1.5, "dropout", "fy stands still or reads 0 in trial 1 from 0 to 0.798 s"),
        (range(1000, 1100), MOTION, None, "dropout", "x stands still or reads 0 in trial 1 from 1.998 to 2.198 s"),
        ([1500], MOTION, 0.0, "dropout", "x stands still or reads 0 in trial 1 at 3 s"),
        ([1500], ["fx"], 500.0, "spike", "fx jumps in trial 1 at 3 s"),
        ([700, 701, 702], ["y"], 0.5, "spike", "y jumps in trial 1 from 1.4 to 1.404 s"),
    ],
)
def test_damage_is_named_with_its_channel_and_time_and_left_out(long, rows, columns, value, code, place):
    damaged = long.copy()
    damaged.loc[rows, columns] = long.loc[rows[0] - 1, columns].to_numpy() if value is None else value
    recording = read(damaged)
    assert any(place in notice.message for notice in recording.warnings)
    lost_rows = list(rows)
    if value is None:  # the sample whose value is repeated goes too
        lost_rows.append(rows[0] - 1)
    assert_same(recording, long.drop(index=lost_rows).reset_index(drop=True), [code])


def test_a_trial_without_force_is_excluded_and_a_lasting_jump_parts_its_trial(pushes):
    damaged = pushes.copy()
    damaged.loc[damaged["trial"] == "3", FORCE] = 0.0
    damaged.loc[(damaged["trial"] == "5") & (damaged["time"] > 0.5), "x"] += 0.004
    fit, clean = fit_table(damaged), fit_table(pushes)
    assert (fit.excluded, codes(fit)) == (("3",), {"dropout", "spike"})
    assert np.abs((fit.params - clean.params) / clean.bse).max() < 1


@pytest.mark.parametrize(
    ("columns", "every", "resolution"), [(FORCE, 10, 0), (FORCE, 4, 0.05), (MOTION, 1000 / 240, 0)]
)
def test_held_samples_are_interpolated(pushes, columns, every, resolution):
    held = pushes.copy()
    updates = np.ceil(np.floor(np.arange(800) / every) * every - 1e-9).astype(int)
    held[columns] = pushes[columns].to_numpy().reshape(24, 800, 2)[:, updates].reshape(-1, 2)
    held[columns] = (held[columns] / resolution).round() * resolution if resolution else held[columns]
    fit, clean = fit_table(held), fit_table(pushes)
    assert f"{columns[0]} is updated at only {1000 / every:.0f} Hz" in " ".join(
        notice.message for notice in fit.warnings
    )
    assert np.abs((fit.params - clean.params) / fit.bse).max() < 2


@pytest.mark.parametrize("level", [0, 0.1])
def test_a_dead_axis_is_named_and_not_corrected_as_a_turned_sensor(pushes, level):
    fit = fit_table(pushes.assign(fy=level * np.random.default_rng(0).standard_normal(len(pushes))))
    assert f"fy {'shows only noise' if level else 'does not vary'}" in message(fit, "dead_channel")
    assert fit.rig.empty
    assert "see dead_channel" in message(fit, "not_physical")


@pytest.mark.parametrize(("columns", "named"), [(MOTION, ["position"]), (FORCE, ["force"]), (SIGNALS, [])])
def test_one_signal_filtered_and_the_other_not(pushes, columns, named):
    filtered = pushes.copy()
    filtered[columns] = signal.filtfilt(
        *signal.butter(2, 0.04), pushes[columns].to_numpy().reshape(24, 800, -1), axis=1
    ).reshape(len(pushes), -1)
    assert [notice.message.split(" was ")[0].split()[-1] for notice in read(filtered).warnings] == named


def test_a_load_in_volts_needs_its_scale(long):
    volts = long.assign(fx=long["fx"] / 20, fy=long["fy"] / 20).rename(columns={"fx": "Fx (V)", "fy": "Fy (V)"})
    assert_same(read(volts, sensor={"scale": [20, 20]}), long)
    assert "[sensor] scale" in message(read(volts), "assumed")


def test_clean_recordings_raise_no_alarm():
    assert not any(map(damage_alarms.alarms, range(25, 50)))


def test_real_recordings_raise_no_alarm(reference):
    for path in (reference / "recordings").glob("*/*.csv"):
        assert not armid.read(path).warnings, path
        assert "trigger" not in armid.inspect(path).setup, path


def noise(size, level, seed=0):
    return level * np.random.default_rng(seed).standard_normal(size)


# Each case has the column, the setup's trigger, and words of the expected warning. The column is a function of whether
# the push is on, whether it is its first sample, and its code.
TRIGGERS = {
    "an inverted line": (lambda on, first, code: 1 - on, "TTL", "rest at 1"),
    "an inverted voltage": (lambda on, first, code: 5 - 5 * on + noise(len(on), 0.02), "TTL", "rest at 5"),
    "a voltage that hardly flickers": (lambda on, *_: 5 * on + 0.005 * noise(len(on), 0.25).round(), "TTL", ""),
    "a voltage with a stray sample": (lambda on, *_: 3 * on + 9 * (on.index == 160) + noise(len(on), 0.02), "TTL", ""),
    "a count of pushes": (lambda on, first, code: first.cumsum(), "TTL", "every change"),
    "a port whose other bits are set": (lambda on, first, code: 65280 + on * code, "TTL", "rest at 65280"),
    "codes that rest at -1": (lambda on, first, code: np.where(on, code - 1, -1), "TTL", "rest at -1"),
    "codes from 0 among blanks": (lambda on, first, code: np.where(first, code - 1, np.nan), "TTL", ""),
    "a line logged when it changes": (lambda on, *_: on.where(on.diff().abs() == 1), "TTL", ""),
    "words": (lambda on, first, code: np.where(on, "On", "Off"), "TTL", ""),
    "one of several states": (lambda on, first, code: 2.0 * on + on.shift(300, fill_value=0), "TTL=2", ""),
}


@pytest.mark.parametrize("case", TRIGGERS)
def test_a_trigger_fires_when_the_push_begins(pushes, case):
    column, trigger, assumed = TRIGGERS[case]
    code = pd.factorize(pushes["perturbation"])[0] + 1
    on = pushes["time"].between(0.1495, 0.17).astype(int)
    first = pushes["time"].between(0.1495, 0.1505).astype(int)
    recording = read(joined(pushes, TTL=column(on, first, code)), trials={"trigger": trigger})
    assert [trial.events["trigger"] for trial in recording.trials] == pytest.approx(0.15 + 0.8 * np.arange(24))
    assert (pd.factorize(recording.to_frame()["perturbation"])[0] + 1).tolist() == code.tolist()
    if assumed:
        assert assumed in message(recording, "assumed")
    else:
        assert "TTL=" not in message(recording, "assumed")


@pytest.mark.parametrize(("start", "pace"), [(60000, 1), (0, 1.004)])
def test_every_trial_keeps_its_own_events_on_a_clock_that_wraps_or_drifts(pushes, start, pace):
    stamps = (start + pace * np.arange(len(pushes))) % 65536
    events = {
        f"event:{name}": np.where(pushes.index % 800 == row, stamps, np.nan)
        for name, row in (("go", 150), ("end", 350))
    }
    setup = {"units": {"time": "ms"}, "recording": {"rate": 1000}, "trials": {"trigger": "go", "cut": [-0.15, 0.65]}}
    recording = read(joined(pushes, **events).assign(time=stamps), **setup)
    assert np.array_equal(recording.to_frame()[SIGNALS], pushes[SIGNALS])
    assert [trial.events["end"] - trial.time[0] for trial in recording.trials] == pytest.approx([0.35] * 24)


def test_random_steps_are_no_pushes_to_cut_at_but_held_loads_are():
    time = np.arange(12000) / 200
    random = np.random.default_rng(0)
    held = np.concatenate([np.repeat([0, 1], [random.integers(150, 300), 160]) for _ in range(40)])[: len(time)]
    for load, proposed in ((np.repeat(random.choice([-1, 1], 300), 40), False), (held, True)):
        table = pd.DataFrame({"time": time, "q1": 0.1 * np.sin(time), "tau1": load + noise(len(time), 0.01)})
        assert ('trigger = "onset"' in armid.inspect(table).setup) == proposed


def test_ticks_of_dot_net_are_not_taken_for_nanoseconds(long):
    recording = read(long.assign(time=(long["time"] * 1e7).round().astype("int64") + 638 * 10**15))
    assert np.allclose(recording.trials[0].time, long["time"], atol=2e-5)


def test_a_buffer_that_was_saved_twice_is_read_once(long):
    assert_same(read(pd.concat([long[:1000], long[990:]])), long, ["skipped"])


@pytest.mark.parametrize(
    ("name", "stamps"),
    [
        ("Zeit", lambda t: t + 0.004),
        ("ft_stamp", lambda t: t.index // 5 * 0.01 - 0.004),
        ("ForceTime", lambda t: dated(t + 0.004 * (t > 1)).dt.strftime("%H:%M:%S.%f")),
    ],
)
def test_a_second_clock_is_named_whatever_its_heading_or_form(long, name, stamps):
    part = long[:1400]
    assert "by 4 ms" in message(read(part.assign(**{name: stamps(part["time"])})), "clocks_differ")
    assert not read(part.assign(frame=part.index + 1, date=dated(part["time"].round()).astype(str))).warnings


def test_a_stated_rate_that_the_clock_or_the_setup_contradicts_is_named(long, tmp_path):
    def stated(rate, table, **setup):
        (tmp_path / "log.csv").write_text(f"Sampling rate: {rate} Hz\n{table.to_csv(index=False)}")
        return message(read(tmp_path / "log.csv", **setup), "clocks_differ")

    assert "rate of 1000 Hz, but its time column advances at 500 Hz" in stated(1000, long)
    assert "rate of 1000 Hz, but [recording] rate is 500 Hz" in stated(1000, long[SIGNALS], recording={"rate": 500})
    assert not stated(500, long.drop(index=range(100, 3000, 40)))
    assert not stated(1000, long, recording={"rate": 500})
    assert not stated(250, pd.concat(topics()).sort_values("time"))


def test_samples_that_other_streams_lack_are_not_dropped_in_silence(long):
    short = long.copy()
    short.loc[1000:, FORCE] = np.nan
    assert "fx and fy from 0 to 1.998 s" in message(read(short), "gap")
    two_clocks = long.assign(ForceTime=long["time"])
    two_clocks.loc[2000:, ["time", *MOTION]] = np.nan
    recording = read(two_clocks, clocks={"fx": "ForceTime"})
    assert "1000 rows have command1 and command2 but no time" in message(recording, "gap")


def test_a_blank_trial_among_several_clocks_is_named_and_can_be_excluded(pushes):
    table = pushes.assign(ForceTime=pushes["time"])
    table.loc[table["trial"] == "2", SIGNALS] = np.nan
    with pytest.raises(armid.ArmidError, match="trial 2: the motion and the load are blank throughout"):
        read(table, clocks={"fx": "ForceTime"})
    assert len(read(table, clocks={"fx": "ForceTime"}, trials={"exclude": [2]}).trials) == 23


def test_joined_files_may_wrap_name_their_clocks_apart_and_bring_markers(tmp_path):
    pose, wrench = topics()
    notes = pd.DataFrame({"time": [0.5, 1.2], "note": "go"})
    for name, table in (("pose", pose), ("wrench", wrench), ("notes", notes)):
        table = table.assign(time=(1000 * table["time"] + 65400) % 65536 + 65536 * (name == "notes"))
        table.rename(columns={"time": "stamp"} if name == "wrench" else {}).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    recording = read(tmp_path, units={"time": "ms"}, clocks={"fx": "stamp"}, trials={"trigger": "go", "cut": [0, 0.5]})
    assert [trial.events["trigger"] for trial in recording.trials] == pytest.approx([65.9, 66.6])
    actual = recording.to_frame()
    assert np.allclose(actual["fx"], known_force(actual["time"] - 65.4)["fx"], atol=2e-5)


def test_joined_files_of_trials_need_their_labels_only_once(pushes, tmp_path):
    few = pushes[:2400]
    few[["trial", "time", "perturbation", *MOTION]].to_csv(tmp_path / "pose.csv", index=False)
    few[["trial", "time", *FORCE]].to_csv(tmp_path / "wrench.csv", index=False)
    recording = read(tmp_path)
    assert_same(recording, few)
    assert recording.to_frame()["perturbation"].tolist() == few["perturbation"].tolist()


def test_a_worksheet_for_each_device(tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        for name, table in zip(("Pose", "Wrench"), topics((250, 250)), strict=True):
            table.to_excel(book, sheet_name=name, index=False)
    assert_on_one_clock(read(tmp_path / "log.xlsx", recording={"join": True}, columns={"fx": "Wrench.fx"}), 250)
    assert_on_one_clock(read(tmp_path / "log.xlsx"), 250)


@pytest.mark.usefixtures("mat_in_this_process")
def test_matlab_structs_with_their_own_clocks_and_a_list_of_triggers(tmp_path):
    pose, wrench = ({name: table[name].to_numpy() for name in table} for table in topics())
    io.savemat(tmp_path / "log.mat", {"robot": pose, "ft": wrench, "starts": np.array([0.5, 1.2])})
    setup = {"columns": {"time": "robot.time"}, "clocks": {"fx": "ft.time"}}
    whole = read(tmp_path / "log.mat", **setup)
    assert "'starts'" in message(whole, "skipped")
    assert_on_one_clock(replace(whole, warnings=()), 1000)
    recording = read(tmp_path / "log.mat", **setup, trials={"trigger": "starts", "cut": [0, 0.5]})
    assert [trial.time[0] for trial in recording.trials] == pytest.approx([0.5, 1.2], abs=1e-3)


@pytest.mark.parametrize(
    ("rows", "columns", "value", "place"),
    [
        (range(1000, 1009), MOTION, 0.0, "x stands still or reads 0 in trial 1 from 2 to 2.016 s"),
        (range(1000, 1100), MOTION, -9999.0, "x stands still or reads -9999 in trial 1 from 2 to 2.198 s"),
        (range(2000, 3000), FORCE, 200.0, "fx stands still or reads 200 in trial 1 from 4 to 5.998 s"),
        (range(1, 2999, 2), FORCE, 0.0, "fx stands still or reads 0 in trial 1 at 0.002 s"),
        (np.flatnonzero(noise(2990, 1) > 1) + 5, MOTION, 0.0, "x stands still or reads 0 in trial 1"),
    ],
)
def test_what_a_logger_writes_for_a_missing_sample_is_left_out(long, rows, columns, value, place):
    damaged = long.copy()
    damaged.loc[rows, columns] = value
    recording = read(damaged)
    assert place in message(recording, "dropout")
    assert_same(recording, long.drop(index=rows).reset_index(drop=True), ["dropout"])


def test_a_knock_that_dies_away_is_left_out(long):
    knocked = long.copy()
    knocked.loc[1500:1529, "fx"] += 400 * np.exp(-np.arange(30) / 3)
    recording = read(knocked)
    actual = recording.to_frame()
    assert "fx jumps in trial 1 from 3 to" in message(recording, "spike")
    assert len(actual) > len(long) - 30
    assert np.abs(actual["fx"] - np.interp(actual["time"], long["time"], long["fx"])).max() < 4


def test_a_force_that_dies_to_its_noise_is_left_out(pushes):
    dying = pushes.copy()
    dying.loc[18 * 800 :, FORCE] = noise((6 * 800, 2), 0.1)
    recording = read(dying)
    assert "fx shows nothing, or only noise, in trial 19 from 0 s to trial 24" in message(recording, "dropout")
    assert_same(recording, pushes[: 18 * 800], ["dropout"])
    plan = design({"measurement.rate": 200}, kind="stochastic", duration=12, repeats=1, amplitude=3)
    whole = armid.simulate(plan).to_frame()
    one_axis = whole.assign(fy=np.where(whole.index < 1700, whole["fy"], noise(len(whole), 0.1)))
    recording = read(one_axis)
    assert "fy shows nothing, or only noise, in trial 1 from 8.5 to" in message(recording, "dropout")
    assert_same(recording, whole[:1700], ["dropout"])


def test_pushes_in_blocks_along_one_axis_and_encoders_are_no_damage():
    for drive, directions in (("force", 3), ("position", 2)):
        quiet = {"measurement.rate": 500, "measurement.position_noise": 0}
        table = armid.simulate(design(quiet, drive=drive, directions=directions, repeats=4, rise=0.1)).to_frame()
        table = pd.concat(block for _, block in table.groupby("perturbation"))
        radius = (np.hypot(table["x"], table["y"]) / 7e-5).round() * 7e-5
        angle = (np.arctan2(table["y"], table["x"]) / 2e-4).round() * 2e-4
        assert not read(table.assign(x=radius * np.cos(angle), y=radius * np.sin(angle))).warnings


@pytest.mark.parametrize("uneven", [True, False])
def test_samples_held_unevenly_or_from_some_time_on_are_interpolated(long, uneven):
    if uneven:
        updates = np.append(0, np.cumsum(1 + np.random.default_rng(0).poisson(3, 1000)))
        expected = "updated at only 12"
    else:
        updates = np.r_[:1200, 1200:3000:5]
        expected = "100 Hz in a log of 500 Hz, beginning in trial 1 at 2.4 s"
    held = long.copy()
    held[FORCE] = long[FORCE].to_numpy()[updates[np.searchsorted(updates, long.index, "right") - 1]]
    recording = read(held)
    assert expected in message(recording, "held_samples")
    repaired_error = (recording.to_frame()[FORCE] - long[FORCE])[1800:].to_numpy().std()
    held_error = (held[FORCE] - long[FORCE])[1800:].to_numpy().std()
    assert repaired_error < 0.16 < held_error / 2


def test_a_held_force_that_dies_is_named_for_both(long):
    held = long.copy()
    held[FORCE] = long[FORCE].to_numpy()[long.index // 5 * 5]
    held.loc[2500:, FORCE] = 0.0
    recording = read(held)
    assert codes(recording) == {"held_samples", "dropout"}
    assert len(recording.trials[0].time) == 2500


def test_a_position_that_was_filtered_and_then_rounded_is_named(pushes):
    smooth = signal.filtfilt(*signal.butter(4, 0.02), pushes[MOTION].to_numpy().reshape(24, 800, 2), axis=1)
    filtered = pushes.assign(**dict(zip(MOTION, smooth.reshape(-1, 2).round(6).T, strict=True)))
    assert "the position was low-pass" in message(read(filtered), "prefiltered")
