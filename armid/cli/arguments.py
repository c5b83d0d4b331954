"""The arguments that several commands share."""

from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"  # what `add_subparsers` returns

_SHARED_FLAGS: dict[str, dict[str, Any]] = {
    "--setup": {
        "type": Path,
        "metavar": "S.toml",
        "help": "default: NAME.setup.toml, else setup.toml, beside the file",
    },
    "--method": {
        "default": "auto",
        "metavar": "M",
        "help": "auto (default), iv, ols, spectral, output-error or static",
    },
    "--level": {"type": float, "default": 0.95, "help": "confidence level (default 0.95)"},
    "--json": {"action": "store_true", "help": "print JSON instead of a table"},
    "--plot": {"type": Path, "metavar": "F", "help": "save a figure as .png, .svg or .pdf"},
    "--fit": {"type": Path, "metavar": "FIT.json", "help": "a fit saved with --save or --json"},
    "--jobs": {"type": int, "default": -1, "metavar": "N", "help": "worker processes (default: one per core)"},
    "--seed": {"type": int, "default": 0, "metavar": "N", "help": "seed of the noise (default 0)"},
}


def add_command(
    commands: Commands, name: str, run: Callable[[Namespace], None], purpose: str, flags: Sequence[str] = ()
) -> ArgumentParser:
    """Add a command that calls `run` and takes these shared `flags`. Return its parser, for its other arguments."""
    parser = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
    parser.set_defaults(run=run)
    for flag in flags:
        parser.add_argument(flag, **_SHARED_FLAGS[flag])
    return parser


def add_files(parser: ArgumentParser, purpose: str = "a recording, or a folder of them") -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help=purpose)


def add_output(parser: ArgumentParser, metavar: str, purpose: str) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar=metavar, help=purpose)


def given_paths(*paths: Path | None) -> list[Path]:
    """Return the paths of those optional arguments that were given."""
    return [path for path in paths if path is not None]
