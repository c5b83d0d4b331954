from argparse import Namespace

from armid.cli.console import expanded, print_json, warn
from armid.estimation.fitting import fit
from armid.estimation.intervals import check_level
from armid.estimation.sensitivity import budget_text, sensitivity
from armid.estimation.summary import summary_text
from armid.recordings.reading import read
from armid.tables import records


def run(options: Namespace) -> None:
    level = check_level(options.level)
    recording = read(expanded(options.files), options.setup)
    result = fit(recording, method=options.method, intervals="textbook" if options.textbook else "jackknife")
    budget = sensitivity(recording, method=result.method, level=level) if options.sensitivity else None
    if options.plot:
        from armid.reporting import fit_figure, style

        style.save_figure(fit_figure(result, level=level), options.plot, recording.inputs)
    if options.json:
        print_json(result.to_dict(level) | ({} if budget is None else {"sensitivity": records(budget)}))
    else:
        print(summary_text(result, level) + ("" if budget is None else f"\n\n{budget_text(budget)}"))
    warn(result.warnings)
