"""Makes the checkout's own virtual environment, .venv, with nothing but Python."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / ".venv"


def python_with(extra: str = "") -> str:
    """The environment's interpreter, once armid and the given extra are installed in it."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("armid needs Python 3.11 or newer. Run this script with one.")
    python = FOLDER / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = FOLDER / f"installed-{extra or 'core'}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if python.exists() and stamp.exists() and stamp.read_text() == wanted:
        return str(python)
    print(f"Installing armid into {FOLDER}. This takes a minute, once.", flush=True)
    venv.create(FOLDER, with_pip=True, symlinks=os.name != "nt")
    target = f".[{extra}]" if extra else "."
    if subprocess.run([python, "-m", "pip", "install", "--quiet", "--editable", target], cwd=ROOT).returncode:
        sys.exit("The installation failed; pip's message is above.")
    stamp.write_text(wanted)
    (FOLDER / "installed-core").write_text(wanted)  # which every extra includes
    return str(python)
