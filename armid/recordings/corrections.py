"""From what the rig's sensors read to what acted on the arm."""

from dataclasses import replace

from armid.recordings.recording import Trial
from armid.recordings.setup import Sensor


def corrected(trial: Trial, sensor: Sensor) -> Trial:
    """The trial with its force, or else its torque, acting on the arm."""
    load = "force" if "force" in trial.signals else "torque"
    if sensor.force_on == "hand" or load not in trial.signals:
        return trial
    return replace(trial, signals={**trial.signals, load: -trial.signals[load]})
