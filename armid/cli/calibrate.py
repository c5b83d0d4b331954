from argparse import Namespace

from armid.cli.console import expanded, print_json, warn
from armid.estimation.calibration import calibrate


def run(options: Namespace) -> None:
    found = calibrate(expanded(options.files), options.setup)
    if options.json:
        print_json(found.to_dict(options.level))
    else:
        print(found.summary(options.level))
    warn(found.warnings)
