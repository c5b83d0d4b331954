"""What the commands share: results go to standard output, and everything else to standard error."""

import glob
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from armid.errors import Notice


def say(message: str) -> None:
    print(message, file=sys.stderr)


def warn(notices: Iterable[Notice]) -> None:
    sys.stdout.flush()
    for notice in notices:
        say(f"warning: {notice}")


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=1, allow_nan=False))


def expanded(paths: Iterable[Path]) -> list[Path]:
    """Paths with wildcards expanded, which the shells of Windows leave to the program."""
    return [
        Path(name) for path in paths for name in ([] if path.exists() else sorted(glob.glob(str(path)))) or [str(path)]
    ]
