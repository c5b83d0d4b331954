"""The commands that make, examine and prepare recordings: simulate, inspect, convert and calibrate."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from armid.cli.arguments import Commands, add_command, add_files, add_output
from armid.cli.console import expanded, json_text, show, toml_text
from armid.errors import Notice

if TYPE_CHECKING:
    from armid.recordings.recording import Recording


def add_simulate(commands: Commands) -> None:
    parser = add_command(commands, "simulate", run_simulate, "write a synthetic recording from a design", ["--seed"])
    parser.add_argument("design", type=Path, metavar="DESIGN.toml")
    add_output(parser, "FILE.csv", "the recording; FILE.setup.toml is written beside it")


def run_simulate(options: Namespace) -> None:
    from armid.simulation.experiment import simulate

    _save_recording(simulate(options.design, options.seed), options.output)


def add_inspect(commands: Commands) -> None:
    purpose = "say what a file holds, and print a setup to start from"
    parser = add_command(commands, "inspect", run_inspect, purpose, ["--setup", "--plot"])
    add_files(parser)


def run_inspect(options: Namespace) -> None:
    from armid.recordings.inspection import inspect

    inspection = inspect(expanded(options.files), options.setup)
    if options.plot:
        from armid.reporting import raw_channels, style

        style.save_figure(raw_channels.traces_figure(inspection), options.plot, inspection.inputs)
    show(toml_text(inspection.summary()).removesuffix("\n"), inspection.warnings)


def add_convert(commands: Commands) -> None:
    purpose = "write a recording as CSV, in SI, with the force on the hand"
    parser = add_command(commands, "convert", run_convert, purpose, ["--setup"])
    add_output(parser, "FILE.csv", "the table; FILE.setup.toml is written beside it")
    add_files(parser)
    parser.add_argument(
        "--keep", nargs="+", default=[], metavar="COLUMN", help="further columns to carry along, such as EMG"
    )


def run_convert(options: Namespace) -> None:
    from armid.recordings.reading import Reading

    recording = Reading(keep=options.keep).recording(expanded(options.files), options.setup)
    _save_recording(recording, options.output)


def add_calibrate(commands: Commands) -> None:
    purpose = "find the [sensor] block from a run with an empty handle"
    parser = add_command(commands, "calibrate", run_calibrate, purpose, ["--setup", "--level", "--json"])
    add_files(parser)


def run_calibrate(options: Namespace) -> None:
    from armid.analyses.calibration import calibrate
    from armid.results.intervals import check_level

    level = check_level(options.level)
    calibration = calibrate(expanded(options.files), options.setup)
    text = json_text(calibration.to_dict(level)) if options.json else calibration.summary(level)
    show(text, calibration.warnings)


def _save_recording(recording: "Recording", path: Path) -> None:
    """Write the table and its setup, and say what was written and what was left out."""
    from armid.recordings.writing import file_setup_path

    recording.save(path)
    warnings = list(recording.warnings)
    signals = recording.trials[0].signals
    if "z" in signals and "fz" in signals and "z" not in recording.setup.model.axes:
        message = 'z and fz were not written. To keep them, set [model] space = "hand" and axes = "xyz".'
        warnings.append(Notice("skipped", message))
    excluded = f" ({len(recording.excluded)} excluded)" if recording.excluded else ""
    note = f"Wrote {len(recording.trials)} trials{excluded} to {path}, and {file_setup_path(path)}."
    show(warnings=warnings, note=note)
