"""Install armid into .venv and run `armid demo`, to which any arguments are passed."""

import subprocess
import sys

from environment import python_with

if __name__ == "__main__":
    sys.exit(subprocess.run([python_with(), "-m", "armid", "demo", *sys.argv[1:]]).returncode)
