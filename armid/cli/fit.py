from argparse import Namespace

from armid.cli.console import expanded, print_json, warn
from armid.estimation.fitting import fit
from armid.estimation.intervals import check_level
from armid.estimation.summary import summary_text
from armid.files import write_files
from armid.recordings.reading import read


def run(options: Namespace) -> None:
    level = check_level(options.level)
    recording = read(expanded(options.files), options.setup)
    result = fit(recording, method=options.method, intervals="textbook" if options.textbook else "jackknife")
    if options.plot:
        from armid.reporting import fit_figure, style

        kind = style.figure_format(options.plot)
        write_files({options.plot: style.rendered(fit_figure(result, level=level), kind)}, recording.inputs)
    if options.json:
        print_json(result.to_dict(level))
    else:
        print(summary_text(result, level))
    warn(result.warnings)
