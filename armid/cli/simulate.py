from argparse import Namespace

from armid.cli.console import say
from armid.recordings.writing import own_setup_path
from armid.simulation.experiment import simulate


def run(options: Namespace) -> None:
    recording = simulate(options.design, options.seed)
    recording.save(options.output)
    say(f"Wrote {len(recording.trials)} trials to {options.output}, and {own_setup_path(options.output)}.")
