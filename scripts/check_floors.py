"""Run pytest, with any arguments, on the oldest version of each library that pyproject.toml allows, in build/floors."""

import os
import re
import subprocess
import sys
import tomllib
import venv

from environment import ROOT

FOLDER = ROOT / "build" / "floors"


def pinned_floors() -> list[str]:
    """Return each requirement such as 'scipy>=1.15' as 'scipy==1.15'."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["dev"]
    return [requirement.replace(">=", "==") for requirement in requirements if re.fullmatch(r"\S+>=\S+", requirement)]


def main() -> None:
    venv.create(FOLDER, with_pip=True, clear=True)
    python = FOLDER / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    subprocess.run(
        [python, "-m", "pip", "install", "--quiet", "--editable", ".[dev]", *pinned_floors()], cwd=ROOT, check=True
    )
    sys.exit(subprocess.run([python, "-m", "pytest", "-n", "auto", *sys.argv[1:]], cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
