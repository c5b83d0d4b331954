from argparse import Namespace

from armid.cli.console import expanded, say, warn
from armid.recordings.reading import read
from armid.reporting.animation import animate


def run(options: Namespace) -> None:
    recording = read(expanded(options.files), options.setup)
    animate(recording, options.output, fit=options.fit, trial=options.trial)
    warn(recording.warnings)
    say(f"Wrote {options.output}.")
