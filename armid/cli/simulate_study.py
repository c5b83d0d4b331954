from argparse import Namespace

from armid.cli.console import say
from armid.studies.example import simulate_study


def run(options: Namespace) -> None:
    manifest = simulate_study(options.output, subjects=options.subjects, seed=options.seed)
    say(f"Wrote {options.subjects} synthetic subjects in three conditions. Next: armid study {manifest} -o results")
