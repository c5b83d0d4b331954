"""Runs the blocks of a page of the manual in order, in the current folder.

- `python` blocks share their names.
- An `sh` line is an armid command, which must succeed unless it ends in `# refused`, or a script of the repository.
- A `toml` block must be a setup or a design. It is saved if it starts with `# NAME.toml` or `# Add to NAME.toml`.
- An `output` block is what the block before it printed, where `...` stands for anything.
"""

import io
import re
import runpy
import shlex
import shutil
import sys
import tomllib
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

from environment import ROOT

import armid
import armid.cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WORKED = [page for page in PAGES if page.name == "first-recording.md" or page.parent.name == "examples"]
BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)  # its language and its text
_PICTURE = re.compile(r"!\[[^]]*\]\(([^)]+)\)")  # ![description](path)

# Only that these run is tested, so they are cut short. A sweep keeps its last value.
SHORTENING_FLAGS = {
    "validate": ["--runs", "2", "--jobs", "1"],
    "optimize": ["--jobs", "1", "--keep", "postures", "--keep", "kind"],
    "simulate-study": ["--subjects", "4"],
    "study": ["--jobs", "1"],
}
# These scripts are given one run, and the others two.
SCRIPTS_RUN_ONCE = (
    "accuracy",
    "pilot_accuracy",
    "prior_accuracy",
    "compare_methods",
    "experiment_accuracy",
    "chain_accuracy",
    "stretch_accuracy",
    "lag_accuracy",
    "limb_accuracy",
    "living_accuracy",
    "study_accuracy",
)
TESTED_ELSEWHERE = (
    "python scripts/demo.py",
    "python scripts/check.py",
    "python scripts/build_site.py",
    "python examples/elbow_torque.py",
    "python examples/double_pendulum.py",
    "python examples/co_contraction.py",
    "pip install",
)


def run_page(page: Path) -> Iterator[tuple[str, str]]:
    """Run the page, and yield for each `output` block what it shows and what was printed."""
    shutil.copytree(ROOT / "data", "data")
    namespace = {}
    printed = ""
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "output":
            yield block, printed
        elif language == "toml":
            _save_settings(block)
        elif language == "python":
            printed = _run_python(block, page.name, namespace)
        elif language == "sh":
            printed = _run_shell(block)


def pictures(page: Path) -> list[Path]:
    """Return the files of the pictures that the page shows."""
    return [page.parent / path for path in _PICTURE.findall(page.read_text(encoding="utf-8"))]


def _run_python(block: str, page_name: str, namespace: dict[str, object]) -> str:
    """Run the code, and return what it printed to standard output."""
    printed = io.StringIO()
    with redirect_stdout(printed):
        exec(compile(block, page_name, "exec"), namespace)
    return printed.getvalue()


def _run_shell(block: str) -> str:
    """Run each line, and return what they printed to both streams."""
    printed = io.StringIO()
    with redirect_stdout(printed), redirect_stderr(printed):
        for line in block.splitlines():
            should_succeed = not line.endswith("# refused")
            assert _run_line(line) == should_succeed, f"{line}\n{printed.getvalue()}"
    return printed.getvalue()


def _save_settings(block: str) -> None:
    """Check that the block is a design or a setup, and save it if its first line names a file."""
    table = tomllib.loads(block)
    is_design = any(section in table for section in ("subject", "protocol", "measurement"))
    settings_class = armid.Design if is_design else armid.Setup
    settings_class.from_dict(table)
    heading = re.match(r"# (?P<append>Add to )?(?P<path>\S+\.toml)", block)
    if heading:
        mode = "a" if heading["append"] else "w"
        with open(heading["path"], mode, encoding="utf-8") as file:
            file.write(block)


def _run_line(line: str) -> bool:
    """Run a command, and say whether it succeeded. It runs in this process, to spare its imports and compiling."""
    if line.startswith(TESTED_ELSEWHERE):
        return True
    with_last_of_sweep = re.sub(r"(--sweep \S+=)\S+,", r"\1", line)
    program, command, *arguments = shlex.split(with_last_of_sweep, comments=True)
    if program == "armid":
        with mock.patch("armid.planning.optimization._CONFIRMING_RUNS", 2):  # optimize has no flag for these
            return armid.cli.main([command, *arguments, *SHORTENING_FLAGS.get(command, [])]) == 0
    if command.startswith("scripts/"):
        arguments += _shorten_script(Path(command).stem)
    with mock.patch.object(sys, "argv", [command, *arguments]):
        runpy.run_path(str(ROOT / command), run_name="__main__")
    return True


def _shorten_script(name: str) -> list[str]:
    """Return the arguments that cut this script short."""
    if name == "benchmark":
        return ["--quick"]
    if name == "lab_accuracy":  # The tests of estimation run its other parts.
        return ["contrasts", "postures", "--runs", "1"]
    return ["--runs", "1" if name in SCRIPTS_RUN_ONCE else "2"]
