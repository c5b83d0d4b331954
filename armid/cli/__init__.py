"""The `armid` command: parses arguments, calls the library and prints.

Each command has two functions, side by side in its topic's module: `add_NAME` declares its arguments, and `run_NAME`
does its work. The library is imported inside `run_NAME`, so that `--help` is instant and a command loads only what it
needs.
"""

from argparse import ArgumentParser
from collections.abc import Sequence

from armid._version import __version__
from armid.cli import dynamics, fitting, measures, planning, recordings, studies
from armid.cli.console import PipeClosed, plain_warnings, say, standard_streams
from armid.errors import ArmidError, system_faults

EXIT_SUCCESS = 0
EXIT_ERROR = 2  # as argparse exits for arguments that it cannot use
EXIT_INTERRUPTED = 130  # 128 + SIGINT, as shells report it


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Exit 0 with a result, 2 for unusable input or a fault of the system, and 130 on Ctrl-C."""
    try:
        with standard_streams(), plain_warnings(), system_faults():
            options = build_parser().parse_args(arguments)
            options.run(options)
    except PipeClosed:
        say("armid: the pipe was closed before all of the output was read.")
    except ArmidError as error:
        say(f"armid: error: {error}")
        return EXIT_ERROR
    except KeyboardInterrupt:
        say("armid: stopped.")
        return EXIT_INTERRUPTED
    return EXIT_SUCCESS


def build_parser() -> ArgumentParser:
    """Return the parser of every command, in the order in which `--help` lists them."""
    parser = ArgumentParser(
        prog="armid",
        description="Identify a human arm's inertia, stiffness and damping from robot perturbations.",
        epilog="Start with 'armid demo'. 'armid COMMAND --help' lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"armid {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    fitting.add_demo(commands)
    recordings.add_simulate(commands)
    fitting.add_fit(commands)
    fitting.add_check(commands)
    fitting.add_export(commands)
    recordings.add_inspect(commands)
    recordings.add_convert(commands)
    recordings.add_calibrate(commands)
    planning.add_validate(commands)
    planning.add_optimize(commands)
    planning.add_power(commands)
    planning.add_sequence(commands)
    measures.add_responses(commands)
    measures.add_pendulum(commands)
    studies.add_study(commands)
    studies.add_simulate_study(commands)
    dynamics.add_body(commands)
    dynamics.add_torques(commands)
    dynamics.add_animate(commands)
    return parser
