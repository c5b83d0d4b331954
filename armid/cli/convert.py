from argparse import Namespace

from armid.cli.console import expanded, save_recording
from armid.recordings.reading import read


def run(options: Namespace) -> None:
    save_recording(read(expanded(options.files), options.setup), options.output)
