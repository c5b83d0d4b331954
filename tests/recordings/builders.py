"""Small files of each binary format, written from the formats' descriptions."""

import io
import struct
import zipfile

import h5py
import numpy as np
import scipy.io

import armid

PERSONAL = {"SUBJECT": "Secretname, Private", "SUBJECT_DOB": "1971-02-03"}
LINKS = {
    1: (3.5, 0.05, 0.12, 0.0),
    2: (1.2, 0.0105, 0.02, 0.035),
    3: (1.9, 0.007, 0.018, 0.0),
    4: (0.9, 0.005, 0.07, -0.006),
}
CRANK, MOTOR, BEND = 0.14, 0.0033, 2.757


def exam_groups(side, version, lengths=(0.33, 0.34), shoulder=(0.0, 0.0), fingertip=0.0):
    """An end-point robot's lengths are in its own group, and an exoskeleton's in CALIBRATION."""
    name = side.upper()
    robot = {"VERSION": version, "IS_PRESENT": 1, "L3_L": CRANK, "MOTOR1_I": MOTOR, "MOTOR2_I": MOTOR}
    for n, values in LINKS.items():
        robot |= {f"L{n}_{key}": value for key, value in zip(("M", "I", "C_AXIAL", "C_ANTERIOR"), values, strict=True)}
    calibration = {f"{name}_SHO_X": shoulder[0], f"{name}_SHO_Y": shoulder[1]}
    if version.startswith("KINARM_EP"):
        robot |= {"L1_L": lengths[0], "L2_L": lengths[1]}
    else:
        robot |= {"L2_L5_ANGLE": BEND}
        calibration |= {f"{name}_L1": lengths[0], f"{name}_L2": lengths[1], f"{name}_PTR_ANTERIOR": fingertip}
    return {"EXPERIMENT": {"ACTIVE_ARM": name} | PERSONAL, f"{name}_KINARM": robot, "CALIBRATION": calibration}


def trial_groups(number, protocol, **more):
    trial = {"TRIAL_NUM": number, "TP": protocol, "IS_ERROR": 0} | more
    return {"TRIAL": trial, "EVENTS": {"LABELS": ["START", "GO"], "TIMES": [0.0, 0.15]}}


def robot_channels(side, angle, torque, hand):
    prefix, sign = side.capitalize(), 1 if side == "right" else -1
    upper = angle[:, 0] if side == "right" else np.pi - angle[:, 0]
    motors = sign * (torque[:, 0] - torque[:, 1]), sign * torque[:, 1]
    values = (upper, upper + sign * angle[:, 1], *motors, *hand.T)
    names = ("L1Ang", "L2Ang", "M1TorCMD", "M2TorCMD", "HandX", "HandY")
    return {f"{prefix}_{name}": channel for name, channel in zip(names, values, strict=True)}


def exoskeleton_trials(recording, side="right"):
    """(groups, channels) for each trial of a recording of joint torques."""
    trials = []
    for number, trial in enumerate(recording.trials, 1):
        angle = trial.signals["angle"]
        channels = robot_channels(
            side, angle, trial.signals["torque"], armid.mechanics.forward_kinematics(angle, trial.arm)
        )
        trials.append((trial_groups(number, 1 + int(trial.labels["perturbation"][1:]) // 45), channels))
    return trials


def listed(value):
    return value if isinstance(value, list) else [value]


def c3d_parameter(name, group_number, values):
    """The record of one parameter: texts padded to 24 characters, or float32s."""
    if all(isinstance(value, str) for value in values):
        texts = b"".join(value.encode().ljust(24, b"\0") for value in values)
        body = struct.pack("bBBB", -1, 2, 24, len(values)) + texts
    else:
        body = struct.pack("bBB", 4, 1, len(values)) + np.array(values, "<f4").tobytes()
    distance_to_next = struct.pack("<H", len(body) + 3)
    return struct.pack("bb", len(name), group_number) + name.encode() + distance_to_next + body + b"\0"


def c3d_parameters(groups):
    content = b"\0\0\0T"
    for number, (group, entries) in enumerate(groups.items(), 1):
        content += struct.pack("bb", len(group), -number) + group.encode() + struct.pack("<HB", 3, 0)
        for name, value in entries.items():
            content += c3d_parameter(name, number, listed(value))
    return content


def c3d_events(events):
    content = struct.pack("<c5H", b"Z", 0, len(events), 11, 0, 15)
    for label, time in events:
        content += struct.pack("<11sfB4s", label.encode(), time, 1, b"----")
    return content


def padded_to_blocks(content):
    """Fill up the last block of 512 bytes, and add an empty one."""
    return content.ljust(512 * (len(content) // 512 + 2), b"\0")


def c3d(groups, channels=None, rate=1000.0, events=()):
    """`events` are (label, time) for the section that lies between the parameters and the frames."""
    analogs = dict(channels or {})
    points = [name[:-1] for name in analogs if name.endswith("HandX")]
    columns = []
    for point in points:
        columns += [analogs.pop(point + axis, 0) for axis in "XYZR"]
    columns += analogs.values()
    frames = np.column_stack(np.broadcast_arrays(*columns)).astype("<f4") if columns else np.empty((0, 0))

    point_group = {"LABELS": points}
    if len(frames) >= 65535:
        point_group["LONG_FRAMES"] = len(frames)
    body = padded_to_blocks(c3d_parameters(groups | {"POINT": point_group, "ANALOG": {"LABELS": list(analogs)}}))
    event_pointer = b""
    if events:
        event_pointer = struct.pack("<2H", 12345, 2 + len(body) // 512)
        body = padded_to_blocks(body + c3d_events(events))

    last_frame = min(len(frames), 65535)
    data_block = 2 + len(body) // 512
    header = struct.pack("<BB5HfHHf", 2, 0x50, len(points), len(analogs), 1, last_frame, 0, -1, data_block, 1, rate)
    return (header.ljust(294, b"\0") + event_pointer).ljust(512, b"\0") + body + frames.tobytes()


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return buffer.getvalue()


def exam_v1(common, trials, rate=1000.0):
    members = {f"raw/01_{99 - n:02}_01.c3d": c3d(groups, channels, rate) for n, (groups, channels) in enumerate(trials)}
    return {"version.txt": b"1", "raw/common.c3d": c3d(common), "analysis/other.c3d": b"not a trial"} | members


def exam_v2(common, trials, rate=1000.0, layout=3):
    def integer(value):
        return struct.pack("<i", value)

    def string(text):
        return integer(len(text)) + text.encode("utf-16-le")

    def parameters(groups):
        content = integer(layout)
        for group, entries in groups.items():
            content += integer(1) + string(group) + string("")
            for name, value in entries.items():
                values = listed(value)
                is_text = isinstance(values[0], str)
                content += integer(2) + string(name) + string("") + integer(0 if is_text else 3) + integer(len(values))
                content += b"".join(map(string, values)) if is_text else np.array(values, "<f4").tobytes()
        return content

    members = {"version.txt": b"2", "raw/common/parameters.bin": parameters(common)}
    for number, (groups, channels) in enumerate(trials):
        folder = f"raw/01_{number:02}_01/"
        members[folder + "parameters.bin"] = parameters({key: groups[key] for key in groups if key != "EVENTS"})
        events = list(zip(*groups["EVENTS"].values(), strict=True))
        members[folder + "header.bin"] = struct.pack("<6if", layout, 0, 0, 0, len(events), 0, rate)
        members[folder + "examevents.bin"] = struct.pack("<2i", layout, len(events)) + b"".join(
            string(label) + string("") + struct.pack("<f", time) for label, time in events
        )
        for name, values in channels.items():
            start = integer(1) + string(name) + string("")
            if name.endswith("HandX"):
                pairs = np.column_stack([values, channels[name[:-1] + "Y"]]).astype("<f4")
                members[f"{folder}{name[:-1]}.position"] = start + integer(len(values)) + pairs.tobytes()
            elif not name.endswith("HandY"):
                members[f"{folder}{name}.kinematics"] = (
                    start + string("") + integer(len(values)) + values.astype("<f4").tobytes()
                )
    return members


def inmotion(matrix):
    header = f"# imt log\ns logheadsize 000128\ns logcolumns {matrix.shape[1]}\ns logname /{PERSONAL['SUBJECT']}/x\n"
    return header.encode().ljust(128, b"#") + matrix.astype("<f8").tobytes()


def cell(items):
    array = np.empty(len(items), dtype=object)
    for index, item in enumerate(items):
        array[index] = item
    return array


def mat5(variables, compress=True):
    """A list of dictionaries is a struct array, and an array of objects a cell array."""

    def convert(value):
        if isinstance(value, list) and isinstance(value[0], dict):
            return np.array(
                [tuple(map(convert, item.values())) for item in value], dtype=[(key, object) for key in value[0]]
            )
        if isinstance(value, list) and isinstance(value[0], str):
            return cell(value)
        return {key: convert(item) for key, item in value.items()} if isinstance(value, dict) else value

    buffer = io.BytesIO()
    scipy.io.savemat(buffer, convert(variables), do_compression=compress)
    return b"MATLAB 5.0 MAT-file".ljust(116) + buffer.getvalue()[116:]


def mat73(variables):
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", userblock_size=512) as file:
        pool = file.create_group("#refs#")

        def references(group, name, items):
            targets = [[store(pool, str(len(pool)), item).ref] for item in items]
            return group.create_dataset(name, data=np.array(targets, dtype=h5py.ref_dtype))

        def store(group, name, value):
            if isinstance(value, dict):
                node, kind = group.create_group(name), "struct"
                for key, item in value.items():
                    store(node, key, item)
            elif isinstance(value, list) and isinstance(value[0], dict):
                node, kind = group.create_group(name), "struct"
                for key in value[0]:
                    references(node, key, [item[key] for item in value])
            elif isinstance(value, str):
                node, kind = (
                    group.create_dataset(name, data=np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]),
                    "char",
                )
            elif np.asarray(value).dtype.kind in "OU":
                node, kind = references(group, name, value), "cell"
            else:
                node, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
            node.attrs["MATLAB_class"] = np.bytes_(kind)
            return node

        for name, value in variables.items():
            store(file, name, value)
    return (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM").ljust(512, b"\0") + buffer.getvalue()[512:]
