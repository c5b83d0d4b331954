"""The `armid` command: parses arguments, calls the library and prints."""

import importlib
import io
import os
import sys
from collections.abc import Sequence

from armid.cli.parser import build_parser
from armid.errors import ArmidError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Exit 0 with a result, 2 for input that cannot be used, and 130 on Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    options = build_parser().parse_args(arguments)
    try:
        importlib.import_module(f"armid.cli.{options.command.replace('-', '_')}").run(options)
        sys.stdout.flush()
    except ArmidError as error:
        print(f"armid: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("armid: stopped.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
