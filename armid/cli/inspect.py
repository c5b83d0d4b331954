from argparse import Namespace

from armid.cli.console import expanded, warn
from armid.recordings.inspection import inspect


def run(options: Namespace) -> None:
    found = inspect(expanded(options.files), options.setup)
    if options.plot:
        from armid.reporting import style, traces

        style.save_figure(traces.traces_figure(found), options.plot, found.inputs)
    print(found.summary(), end="")
    warn(found.warnings)
