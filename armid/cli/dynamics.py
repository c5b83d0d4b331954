"""The commands about an arm's inertia and movement, which fit nothing: body, torques and animate."""

from argparse import Namespace
from pathlib import Path

from armid._version import OUTPUT_FORMAT
from armid.cli.arguments import Commands, add_command, add_files, add_output, given_paths
from armid.cli.console import expanded, json_text, say, show


def add_body(commands: Commands) -> None:
    parser = add_command(commands, "body", run_body, "predict an arm's inertia from body size", ["--json"])
    parser.add_argument("--mass", type=float, metavar="KG", help="of the whole body; or give --girths")
    parser.add_argument("--upper-arm", type=float, required=True, metavar="M", help="shoulder to elbow")
    parser.add_argument("--forearm", type=float, required=True, metavar="M", help="elbow to the centre of the handle")
    parser.add_argument("--hand", type=float, metavar="M", help="wrist to the handle (default: 24%% of --forearm)")
    parser.add_argument("--table", default="winter", help="winter (default), de-leva-male or de-leva-female")
    parser.add_argument(
        "--girths", type=float, nargs=4, metavar=("ARMPIT", "ELBOW", "WRIST", "FIST"), help="by tape, in m"
    )
    parser.add_argument("--splint", type=float, default=0.0, metavar="KG", help="spread from mid-forearm to the handle")
    parser.add_argument("--load", type=float, default=0.0, metavar="KG", help="held at the handle")
    parser.add_argument("--urdf", type=Path, metavar="F", help="also write a plain arm of this size, for [arm] chain")
    parser.add_argument("--joints", type=int, default=4, metavar="N", help="of that arm, from 3 to 7 (default: 4)")
    parser.add_argument("--side", choices=["right", "left"], default="right", help="of that arm (default: right)")


def run_body(options: Namespace) -> None:
    from armid.exchange.plain_arm import arm_urdf
    from armid.files import write_files
    from armid.mechanics.anthropometry import body
    from armid.mechanics.regressor import TERM_OF
    from armid.model.two_link import TWO_LINK
    from armid.tables import align_columns

    keys = ("mass", "upper_arm", "forearm", "hand", "table", "girths", "splint", "load")
    size = {key: getattr(options, key) for key in keys}
    predicted = body(**size)
    if options.urdf:
        write_files({options.urdf: arm_urdf(joints=options.joints, side=options.side, **size)}, ())
        say(f"Wrote an arm of {options.joints} joints to {options.urdf}.")
    units = {name: TWO_LINK.terms[TERM_OF[name]].unit for name in predicted}
    source = "girths" if options.girths else options.table
    if options.json:
        parameters = {name: {"estimate": value, "unit": units[name]} for name, value in predicted.items()}
        show(json_text({"format": OUTPUT_FORMAT, "source": source, "parameters": parameters}))
    else:
        rows = [[name, f"{value:.4f}", units[name]] for name, value in predicted.items()]
        show(align_columns([["", f"by {source}", ""], *rows]))


def add_torques(commands: Commands) -> None:
    purpose = "inverse dynamics of a recorded movement"
    parser = add_command(commands, "torques", run_torques, purpose, ["--setup", "--fit", "--plot"])
    add_output(parser, "FILE.csv", "the net torque at each joint, and its parts")
    add_files(parser)
    parser.add_argument("--speed", type=float, default=1.0, metavar="S", help="for the same path S times as fast")


def run_torques(options: Namespace) -> None:
    from armid.analyses.fitted import Fit
    from armid.analyses.torques import torques
    from armid.files import Content, check_outputs, write_files
    from armid.recordings.cell_text import csv_text
    from armid.recordings.reading import read

    recording = read(expanded(options.files), options.setup)
    fit = Fit.load(options.fit) if options.fit else None
    check_outputs(given_paths(options.output, options.plot), [*recording.inputs, *given_paths(options.fit)])

    table = torques(recording, fit, speed=options.speed)
    files: dict[Path, Content] = {options.output: csv_text(table)}
    if options.plot:
        from armid.reporting import joint_torques, style

        figure = joint_torques.torques_figure(table)
        files[options.plot] = style.render_figure(figure, style.figure_format(options.plot))
    write_files(files)

    warnings = list(recording.warnings)
    if fit:
        warnings += fit.warnings
    show(warnings=warnings, note=f"Wrote {options.output}.")


def add_animate(commands: Commands) -> None:
    parser = add_command(commands, "animate", run_animate, "draw the arm in motion", ["--setup", "--fit"])
    add_output(parser, "FILE.gif", "the animation")
    add_files(parser)
    parser.add_argument("--trial", metavar="NAME", help="default: the first")


def run_animate(options: Namespace) -> None:
    from armid.recordings.reading import read
    from armid.reporting.animation import animate

    recording = read(expanded(options.files), options.setup)
    animate(recording, options.output, fit=options.fit, trial=options.trial)
    show(warnings=recording.warnings, note=f"Wrote {options.output}.")
