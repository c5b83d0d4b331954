"""The commands that fit one arm: demo, fit, export and check."""

import json
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from armid.cli.arguments import Commands, add_command, add_files, add_output, given_paths
from armid.cli.console import expanded, json_text, say, show
from armid.errors import ArmidError

if TYPE_CHECKING:
    import pandas as pd

    from armid.analyses.fitted import Fit
    from armid.files import Content
    from armid.recordings.recording import Recording

_POLL_INTERVAL = 0.2  # s between looks at the watched files: soon enough to seem immediate
_CLEAR_SCREEN = "\033[H\033[2J"

# Postures far apart show the inertia's coupling and the errors of the geometry, which one posture hides.
_DEMO_DESIGN = {
    "protocol": {"postures_deg": [[20, 110], [45, 75], [75, 50]]},
    "measurement": {"rate": 500, "shoulder_error": [0.01, -0.01], "length_error": [0.005, -0.005]},
}


def add_demo(commands: Commands) -> None:
    parser = add_command(commands, "demo", run_demo, "simulate an experiment, fit it, and show truth beside estimate")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("armid-demo"), metavar="DIR", help="default: armid-demo"
    )


def run_demo(options: Namespace) -> None:
    from armid.analyses.fitting import fit
    from armid.reporting import fit_figure, style
    from armid.results.brief import tables_text
    from armid.results.folding import shown_warnings
    from armid.results.opening import opening_sentences
    from armid.results.summary import wrap_paragraphs
    from armid.simulation.design import Design
    from armid.simulation.experiment import simulate

    say("Simulating an arm whose true values are known. The first run also compiles the simulator.")
    design = Design.from_dict(_DEMO_DESIGN)
    truth = design.subject.parameters
    result = fit(simulate(design))
    path = options.output / "fit.png"
    style.save_figure(fit_figure(result, truth=truth), path)

    table = result.table()
    true_values = [truth[parameter.base] for parameter in result.parameters]
    held = (table["total_low"].le(true_values) & table["total_high"].ge(true_values)).sum()
    score = (
        f"{held} of the {len(table)} total intervals hold the truth, although the simulated shoulder and lengths were "
        "mismeasured by up to 1 cm. They are the intervals to report, and are meant to miss one time in twenty."
    )
    sections = [wrap_paragraphs(opening_sentences(result)), tables_text(result, 0.95, truth), wrap_paragraphs([score])]
    show("\n\n".join(sections), shown_warnings(result), f"Wrote {path}.")


def add_fit(commands: Commands) -> None:
    purpose = "estimate inertia, stiffness and damping"
    parser = add_command(commands, "fit", run_fit, purpose, ["--setup", "--method", "--level", "--json", "--plot"])
    add_files(parser, "recordings of one arm")
    parser.add_argument(
        "--full",
        action="store_true",
        help="add sampling intervals, the hand's matrices, differences between conditions, and checks",
    )
    parser.add_argument("--report", type=Path, metavar="F.html", help="write a self-contained report")
    parser.add_argument(
        "--bode",
        type=Path,
        metavar="F",
        help="with --method spectral, save a figure of the impedance against frequency",
    )
    parser.add_argument("--save", type=Path, metavar="F.json", help="save the whole fit, to load again")
    parser.add_argument("--table", type=Path, metavar="F", help="save the estimates as .csv or .tex")
    parser.add_argument(
        "--textbook",
        action="store_true",
        help="give the usual least-squares intervals for comparison; they are far too narrow to report",
    )
    parser.add_argument(
        "--sensitivity", action="store_true", help="add how far errors of the rig would move the estimates"
    )


def run_fit(options: Namespace) -> None:
    from armid.analyses.fitting import fit
    from armid.analyses.sensitivity import sensitivity
    from armid.files import check_outputs, write_files
    from armid.recordings.reading import read
    from armid.results.folding import shown_warnings
    from armid.results.intervals import check_level

    check_level(options.level)
    recording = read(expanded(options.files), options.setup)
    outputs = given_paths(options.save, options.table, options.plot, options.bode, options.report)
    check_outputs(outputs, recording.inputs)

    intervals = "textbook" if options.textbook else "jackknife"
    result = fit(recording, method=options.method, intervals=intervals)
    budget = None
    if options.sensitivity:
        budget = sensitivity(recording, method=result.method, level=options.level)

    write_files(_render_fit_files(options, result, recording, budget), recording.inputs)
    show(_fit_text(options, result, budget), shown_warnings(result, full=options.full))


def _render_fit_files(
    options: Namespace, result: "Fit", recording: "Recording", budget: "pd.DataFrame | None"
) -> "dict[Path, Content]":
    """Return the content of each file that was asked for."""
    from armid.results.storage import as_json

    files: dict[Path, Content] = {}
    if options.save:
        files[options.save] = as_json(result, options.level)
    if not (options.table or options.plot or options.bode or options.report):
        return files  # without loading matplotlib

    from armid.reporting import bode_figure, exports, fit_figure, fit_page, style

    if options.table:
        table = exports.fit_table(result, options.level)
        files[options.table] = exports.table_text(table, options.table)
    if options.plot:
        figure = fit_figure(result, level=options.level)
        files[options.plot] = style.render_figure(figure, style.figure_format(options.plot))
    if options.bode:
        figure = bode_figure(result)
        files[options.bode] = style.render_figure(figure, style.figure_format(options.bode))
    if options.report:
        files[options.report] = fit_page.fit_report(result, recording, level=options.level, budget=budget)
    return files


def _fit_text(options: Namespace, result: "Fit", budget: "pd.DataFrame | None") -> str:
    from armid.analyses.sensitivity import format_budget
    from armid.results.brief import brief_text
    from armid.results.summary import summary_text
    from armid.tables import records

    level = options.level
    if options.json:
        content = result.to_dict(level)
        if budget is not None:
            content["sensitivity"] = records(budget)
        return json_text(content)
    text = summary_text(result, level) if options.full else brief_text(result, level, truth=None, more="--full")
    if budget is not None:
        text += f"\n\n{format_budget(budget, result.setup.uncertainty)}"
    return text


def add_export(commands: Commands) -> None:
    parser = add_command(commands, "export", run_export, "write a fitted limb for MuJoCo, a robotics library or MATLAB")
    parser.add_argument("fit", type=Path, metavar="FIT.json", help="a fit saved with --save or --json")
    add_output(parser, "FILE", "ending in .xml for MuJoCo, in .urdf, or in .mat")
    parser.add_argument("--cell", metavar="NAME", help="the condition or posture, where the fit has several")


def run_export(options: Namespace) -> None:
    from armid.exchange.formats import export
    from armid.results.folding import shown_warnings
    from armid.results.storage import load

    fit = load(options.fit)
    export(fit, options.output, options.cell, inputs=[options.fit])
    show(warnings=shown_warnings(fit), note=f"Wrote {options.output}.")


def add_check(commands: Commands) -> None:
    purpose = "judge the trials so far: good, more, or fix"
    parser = add_command(commands, "check", run_check, purpose, ["--setup", "--json"])
    add_files(parser)
    parser.add_argument("--target", type=float, default=0.1, help="the precision wanted in K (default 0.1, for ±10%%)")
    parser.add_argument("--watch", action="store_true", help="follow the files as they grow, until Ctrl-C")


def run_check(options: Namespace) -> None:
    from armid.analyses.checkup import check, check_target

    check_target(options.target)
    if options.watch:
        _watch(options)
    else:
        checkup = check(expanded(options.files), options.setup, target=options.target)
        show(json_text(checkup.to_dict()) if options.json else checkup.summary())


def _watch(options: Namespace) -> None:
    """Check again whenever a file changes, until Ctrl-C or until no one reads the output."""
    last_states = None
    last_text = None
    while True:
        states = _watched_states(options)
        if states != last_states:
            last_states = states
            last_text = _check_again(options, last_text)
        time.sleep(_POLL_INTERVAL)


def _watched_states(options: Namespace) -> dict[Path, object]:
    """Return the state on disk of each recording, and of each setup that could apply to one."""
    from armid.recordings.live_files import recordings_in, state_of

    paths = given_paths(options.setup)
    for recording in recordings_in(expanded(options.files)):
        paths += [recording, recording.parent / "setup.toml", recording.parent / f"{recording.stem}.setup.toml"]
    return {path: state_of(path) for path in paths}


def _check_again(options: Namespace, last_text: str | None) -> str:
    """Check the files, and show the outcome if it is new: as a screen, or as one line of JSON. Return its text."""
    from armid.analyses.checkup import check

    try:
        checkup = check(expanded(options.files), options.setup, target=options.target)
        text = json.dumps(checkup.to_dict(), allow_nan=False) if options.json else checkup.summary()
    except ArmidError as error:
        text = f"Waiting: {error}"
        if text != last_text:
            say(text)
        return text
    if text != last_text:
        show(text if options.json else _as_screen(text))
    return text


def _as_screen(text: str) -> str:
    clear = _CLEAR_SCREEN if sys.stdout.isatty() else ""
    return f"{clear}{time.strftime('%H:%M:%S')}  Watching; Ctrl-C ends.\n{text}\n"
