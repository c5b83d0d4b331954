"""The commands that plan an experiment: validate, power, sequence and optimize."""

from argparse import Namespace
from pathlib import Path

from armid.cli.arguments import Commands, add_command, add_output, given_paths
from armid.cli.console import expanded, json_text, show
from armid.cli.outputs import figure_file
from armid.errors import listing, located


def add_validate(commands: Commands) -> None:
    purpose = "forecast a design's errors by simulation"
    parser = add_command(commands, "validate", run_validate, purpose, ["--jobs", "--seed", "--json", "--plot"])
    parser.add_argument("designs", nargs="+", type=Path, metavar="DESIGN.toml", help="or a saved fit of a pilot")
    parser.add_argument("--runs", type=int, default=200, metavar="N", help="experiments per design (default 200)")
    parser.add_argument("--method", action="append", metavar="M", help="as for fit; repeat it to compare methods")
    parser.add_argument("--sweep", metavar="KEY=A,B,...", help="any design key, or elbow_deg or window_end")
    parser.add_argument("--draw-rig", action="store_true", help="draw each run's rig from [uncertainty]")
    parser.add_argument("--power", action="append", metavar="NAME=CHANGE", help="trials to detect k11=3 or k11=20%%")


def run_validate(options: Namespace) -> None:
    from armid.files import check_outputs
    from armid.planning.sweeps import parse_sweep
    from armid.planning.validation import validate

    designs = expanded(options.designs)
    sweep = parse_sweep(options.sweep) if options.sweep else None
    if options.plot:
        from armid.reporting import style, validation_figure

        # A figure that could not be saved is refused before the long wait.
        style.figure_format(options.plot)
        check_outputs([options.plot], designs)
    validation = validate(
        designs,
        runs=options.runs,
        method=options.method or "auto",
        sweep=sweep,
        seed=options.seed,
        jobs=options.jobs,
        progress=True,
        draw_rig=options.draw_rig,
    )

    content = validation.to_dict()
    lines = [validation.summary()]
    for forecast, forecast_content in zip(validation.designs, content["designs"], strict=True):
        for request in options.power or []:
            name, _, change = request.partition("=")
            trials = forecast.trials_needed(name, change)
            forecast_content.setdefault("power", []).append({"parameter": name, "change": change, "trials": trials})
            lines.append(
                f"{forecast.name}: {trials} trials per condition detect a change of {change} in {name} "
                "(power 80%, p < 0.05)."
            )
    if options.plot:
        style.save_figure(validation_figure(validation), options.plot)
    show(json_text(content) if options.json else "\n".join(lines))


def add_power(commands: Commands) -> None:
    parser = add_command(
        commands, "power", run_power, "find how many subjects a study needs", ["--json", "--plot", "--seed", "--jobs"]
    )
    parser.add_argument(
        "source", type=Path, metavar="SOURCE", help="a pilot study's folder; or a design or a saved fit"
    )
    parser.add_argument(
        "--effect",
        action="extend",
        nargs="+",
        required=True,
        metavar="NAME=CHANGE",
        help="to detect, as in k11=20%% or kxx=50",
    )
    parser.add_argument(
        "--spread",
        type=float,
        metavar="S",
        help="the standard deviation between subjects, or with --within that of their changes, as a share of the mean",
    )
    parser.add_argument("--within", action="store_true", help="each subject is measured in both conditions")
    parser.add_argument("--power", type=float, default=0.8, help="the chance of detecting the effect (default 0.8)")
    parser.add_argument("--alpha", type=float, default=0.05, help="the level of the two-sided test (default 0.05)")


def run_power(options: Namespace) -> None:
    from armid.files import write_files
    from armid.planning.power import power
    from armid.planning.power_text import summary_text

    result = power(
        options.source,
        options.effect,
        spread=options.spread,
        within=options.within,
        power=options.power,
        alpha=options.alpha,
        seed=options.seed,
        jobs=options.jobs,
        progress=True,
    )
    write_files(figure_file(options.plot, result), [options.source])
    show(json_text(result.to_dict()) if options.json else summary_text(result.tests, result.target), result.warnings)


def add_sequence(commands: Commands) -> None:
    purpose = "write a design as one shuffled table for the robot to play"
    parser = add_command(commands, "sequence", run_sequence, purpose, ["--plot"])
    parser.add_argument("design", type=Path, metavar="DESIGN.toml", help="or a saved fit of a pilot")
    add_output(parser, "FILE.csv", "the commands and a trigger, sample by sample")
    parser.add_argument(
        "--rest",
        type=float,
        nargs=2,
        default=(1.0, 2.0),
        metavar=("LOW", "HIGH"),
        help="before each trial, in s (default 1 2)",
    )
    parser.add_argument(
        "--catch", type=float, metavar="SHARE", help="of the trials have no push (default: as in the design)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the order and the rests (default 0)")


def run_sequence(options: Namespace) -> None:
    from armid.files import Content, write_files
    from armid.planning.sequences import sequence
    from armid.recordings.cell_text import csv_text

    result = sequence(options.design, rest=options.rest, catch=options.catch, seed=options.seed)
    files: dict[Path, Content] = {options.output: csv_text(result.table()), **figure_file(options.plot, result)}
    write_files(files, [options.design])
    show(result.summary(), note=f"Wrote {listing(files)}.")


def add_optimize(commands: Commands) -> None:
    purpose = "find a better protocol within the same limits"
    parser = add_command(commands, "optimize", run_optimize, purpose, ["--jobs", "--seed"])
    parser.add_argument("design", type=Path, metavar="DESIGN.toml", help="or a saved fit of a pilot")
    add_output(parser, "BETTER.toml", "the new design")
    parser.add_argument("--waveform", type=Path, metavar="F.csv", help="also write the robot's commands")
    parser.add_argument("--max-force", type=float, metavar="N", help="default: the design's own peak")
    parser.add_argument("--max-excursion", type=float, metavar="M", help="default: the design's own peak")
    parser.add_argument("--max-time", type=float, metavar="S", help="default: the design's own total")
    parser.add_argument("--shoulder-deg", type=float, nargs=2, metavar=("LOW", "HIGH"), help="range of postures")
    parser.add_argument("--elbow-deg", type=float, nargs=2, metavar=("LOW", "HIGH"), help="range of postures")
    parser.add_argument("--keep", action="append", choices=("postures", "kind"), default=[], help="leave this as it is")


def run_optimize(options: Namespace) -> None:
    from armid.files import check_outputs, write_files
    from armid.planning.optimization import optimize
    from armid.recordings.cell_text import csv_text

    check_outputs(given_paths(options.output, options.waveform), [options.design])
    with located(str(options.design)):
        optimization = optimize(
            options.design,
            max_force=options.max_force,
            max_excursion=options.max_excursion,
            max_time=options.max_time,
            shoulder_deg=options.shoulder_deg,
            elbow_deg=options.elbow_deg,
            keep=options.keep,
            seed=options.seed,
            jobs=options.jobs,
            progress=True,
        )
    files = {options.output: optimization.design.to_toml(whole=["protocol"])}
    if options.waveform:
        files[options.waveform] = csv_text(optimization.waveform())
    write_files(files)
    show(optimization.summary(), note=f"Wrote {listing(files)}.")
