from argparse import Namespace

from armid.cli.console import save_recording
from armid.simulation.experiment import simulate


def run(options: Namespace) -> None:
    save_recording(simulate(options.design, options.seed), options.output)
