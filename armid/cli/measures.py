"""The commands that measure a recording's trials directly, with no model."""

from argparse import Namespace
from pathlib import Path

from armid.cli.arguments import Commands, add_command, add_files
from armid.cli.console import expanded, show
from armid.cli.outputs import figure_file, table_file


def add_responses(commands: Commands) -> None:
    purpose = "measure the EMG and the hand's response to each perturbation"
    parser = add_command(commands, "responses", run_responses, purpose, ["--setup", "--level", "--plot"])
    add_files(parser)
    parser.add_argument("--emg", nargs="+", required=True, metavar="COLUMN", help="the columns of raw EMG")
    parser.add_argument(
        "--align", default="onset", metavar="EVENT", help="what marks the perturbation (default: its onset)"
    )
    parser.add_argument("--table", type=Path, metavar="F", help="save the epochs as .csv or .tex")
    parser.add_argument(
        "--measures", type=Path, metavar="F", help="save the latencies and the hand's measures likewise"
    )


def run_responses(options: Namespace) -> None:
    from armid.files import Content, write_files
    from armid.measures.responses import responses, summary_text
    from armid.recordings.reading import Reading

    recording = Reading(keep=options.emg).recording(expanded(options.files), options.setup)
    result = responses(recording, options.emg, options.align)
    files: dict[Path, Content] = {
        **table_file(options.table, result.table(options.level)),
        **table_file(options.measures, result.measures(options.level)),
        **figure_file(options.plot, result),
    }
    write_files(files, recording.inputs)
    show(summary_text(result, options.level), result.warnings)


def add_pendulum(commands: Commands) -> None:
    parser = add_command(
        commands, "pendulum", run_pendulum, "measure the swings of a pendulum test", ["--setup", "--plot"]
    )
    add_files(parser)
    parser.add_argument("--table", type=Path, metavar="F", help="save the measures as .csv or .tex")


def run_pendulum(options: Namespace) -> None:
    from armid.files import Content, write_files
    from armid.measures.pendulum import pendulum, summary_text
    from armid.recordings.reading import read

    recording = read(expanded(options.files), options.setup)
    result = pendulum(recording)
    files: dict[Path, Content] = {**table_file(options.table, result.table()), **figure_file(options.plot, result)}
    write_files(files, recording.inputs)
    show(summary_text(result), result.warnings)
