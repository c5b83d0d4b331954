"""Install armid and its test tools into .venv, then run ruff, mypy, the site's build, and pytest with any arguments."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from environment import ROOT, python_with

# These run side by side. The first leaves the simulator in numba's cache, or each of pytest's workers would compile it.
BEFORE_THE_TESTS = (
    ["-c", "import armid; armid.simulate({})"],
    ["-m", "ruff", "check", "."],
    ["-m", "ruff", "format", "--check", "."],
    ["-m", "mypy"],
    ["scripts/build_site.py"],
)
TESTS = ["-m", "pytest", "-n", "auto", "--maxprocesses", "4", "--dist", "worksteal", *sys.argv[1:]]

ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",  # the tests already run side by side
    # glibc then reuses the memory of freed arrays. Fresh pages from the system would take a tenth of a fit's time.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}


def main() -> None:
    python = python_with("dev")
    environment = ENVIRONMENT | dict(os.environ)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process that a test starts would parse armid again

    def run(check: list[str]) -> int:
        return subprocess.run([python, *check], cwd=ROOT, env=environment).returncode

    with ThreadPoolExecutor(len(BEFORE_THE_TESTS)) as pool:
        exit_codes = list(pool.map(run, BEFORE_THE_TESTS))
    exit_codes.append(run(TESTS))

    checks = [*BEFORE_THE_TESTS, TESTS]
    failed = [" ".join(check).removeprefix("-m ") for check, code in zip(checks, exit_codes, strict=True) if code]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
