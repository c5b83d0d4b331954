"""Animate a planar two-link arm in one trial, as a GIF."""

import io
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from armid.analyses.fitted import Fit
from armid.analyses.playback import predict_angles
from armid.arrays import Array
from armid.errors import ArmidError, suggestion
from armid.estimation.preparation.trial_signals import check_two_links, common_step
from armid.files import PathLike, write_files
from armid.mechanics.arm import Arm
from armid.model.two_link import TWO_LINK, joint_angles
from armid.recordings.corrections import robot_angles
from armid.recordings.recording import Recording, distinct_names
from armid.reporting.ellipses import locate_joints
from armid.reporting.fonts import add_fallback_fonts, one_font_warning
from armid.reporting.style import colour, escape_label, new_figure, prepare_axes
from armid.signals.trial import Trial

_MAX_DURATION = 6.0  # s of a trial that are shown
_FRAME_DURATION = 0.05  # s
_MIN_FRAMES = 40  # so a short trial plays in slow motion
_LONGEST_ARROW = 0.2  # m on the drawing, for the trial's largest force
_SHORTEST_ARROW = _LONGEST_ARROW / 10  # m; a shorter one would be little but its head, and is hidden
_TYPICAL_ARM = Arm(upper_arm=0.33, forearm=0.34)  # only to draw joint data that come without lengths


class _Linkage(NamedTuple):
    """A moving stick figure. `joints` is (frames, 3, 2) in m: the shoulder, the elbow and the hand."""

    joints: Array
    colour: str
    line_width: float


def animate(
    recording: Recording, path: PathLike, *, fit: Fit | PathLike | None = None, trial: str | None = None
) -> None:
    """Write a GIF of one trial, by default the first: the arm, any robot, the hand's path and the force.

    With `fit`, the motion that it predicts from the measured force is drawn over the measured one.

    Args:
        recording: A `Recording`.
        path: The GIF file.
        fit: A `Fit` or a saved one, whose simulated arm is drawn over the recorded one.
        trial: The trial's name. By default the first.
    """
    if Path(path).suffix.lower() != ".gif":
        raise ArmidError(f"{path}: an animation's name must end in .gif.")
    check_two_links(recording, "an animation")
    name, recorded = _find_trial(recording, trial)
    (recorded,) = TWO_LINK.with_geometry([recorded])
    common_step([recorded])  # raises if the trial's sampling cannot be used
    at_frames = replace(_sample_at_frames(recorded), name=name)

    inputs: list[PathLike] = list(recording.inputs)
    if fit is not None and not isinstance(fit, Fit):
        inputs.append(fit)
        fit = Fit.load(fit)

    linkages = {}
    robot_links = recording.setup.robot.links
    if robot_links:
        robot_joints = locate_joints(robot_angles(at_frames, robot_links), robot_links)
        linkages["robot"] = _Linkage(robot_joints, "0.7", 6)
    arm = recorded.arm.completed_by(_TYPICAL_ARM)
    linkages["arm"] = _Linkage(locate_joints(joint_angles([at_frames]).T, arm), colour(0), 6)
    if fit is not None:
        model_angles = predict_angles(fit, recording, recorded, at_frames.time)
        linkages["model"] = _Linkage(locate_joints(model_angles, arm), colour(4), 1.5)

    first_frame, *later_frames = _draw_frames(at_frames, linkages)
    buffer = io.BytesIO()
    first_frame.save(buffer, "GIF", save_all=True, append_images=later_frames, duration=1000 * _FRAME_DURATION, loop=0)
    write_files({Path(path): buffer.getvalue()}, inputs)


def _find_trial(recording: Recording, name: str | None) -> tuple[str, Trial]:
    """Return the trial of this name, or the first, with the name that tells it from all the others."""
    trials = dict(zip(distinct_names(recording.trials), recording.trials, strict=True))
    name = next(iter(trials)) if name is None else str(name)
    if name not in trials:
        raise ArmidError(f"there is no trial '{name}'. {suggestion(name, trials)}")
    return name, trials[name]


def _sample_at_frames(trial: Trial) -> Trial:
    duration = min(float(np.ptp(trial.time)), _MAX_DURATION)
    frame_count = max(round(duration / _FRAME_DURATION), _MIN_FRAMES)
    return trial.at(trial.time[0] + np.linspace(0, duration, frame_count))


def _make_square_axes(points: Array) -> Axes:
    """Return axes of equal scale that hold these points (count, 2), with a margin."""
    ax = prepare_axes(new_figure(4.4, 4.4).add_subplot())
    centre_x, centre_y = (points.min(axis=0) + points.max(axis=0)) / 2
    half_side = 0.55 * np.ptp(points, axis=0).max()
    ax.set_xlim(centre_x - half_side, centre_x + half_side)
    ax.set_ylim(centre_y - half_side, centre_y + half_side)
    ax.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
    return ax


@one_font_warning()
def _draw_frames(trial: Trial, linkages: dict[str, _Linkage]) -> list[Image.Image]:
    """Return an image for each sample of the trial. `linkages` are keyed by their label in the legend."""
    hand = linkages["arm"].joints[:, -1]
    force = trial.signals.get("force", np.zeros_like(hand))
    peak_force = float(np.linalg.norm(force, axis=1).max())
    arrow_tips = hand + _LONGEST_ARROW * force / (peak_force or 1)
    joint_points = [linkage.joints.reshape(-1, 2) for linkage in linkages.values()]
    ax = _make_square_axes(np.concatenate([*joint_points, arrow_tips]))

    lines: dict[str, Line2D] = {}
    for label, linkage in linkages.items():
        width = linkage.line_width
        (lines[label],) = ax.plot(
            [], [], "o-", color=linkage.colour, linewidth=width, markersize=1.5 * width, label=label
        )
    (hand_path,) = ax.plot([], [], color="black", linewidth=0.8, label="hand's path")
    arrow_style = {"arrowstyle": "-|>", "color": colour(1), "shrinkA": 0, "shrinkB": 0}
    arrow = ax.annotate("", (0, 0), (0, 0), arrowprops=arrow_style)
    if peak_force:
        ax.plot([], [], color=colour(1), label=f"force, up to {peak_force:.2g} N")
    figure = cast(Figure, ax.figure)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")

    canvas = FigureCanvasAgg(figure)
    images = []
    for frame, time in enumerate(trial.time):
        for label, line in lines.items():
            line.set_data(*linkages[label].joints[frame].T)
        hand_path.set_data(*hand[: frame + 1].T)
        arrow.xyann = hand[frame]
        arrow.xy = arrow_tips[frame]
        arrow.set_visible(bool(np.linalg.norm(arrow_tips[frame] - hand[frame]) > _SHORTEST_ARROW))
        ax.set_title(f"Trial {escape_label(trial.name, 20)}, {time - trial.time[0]:.2f} s", loc="left")
        if frame == 0:
            add_fallback_fonts(figure)
        canvas.draw()
        figure.set_layout_engine("none")  # keeps the first frame's layout, so that the axes stay still
        images.append(Image.fromarray(np.array(canvas.buffer_rgba())).convert("RGB"))
    return images
