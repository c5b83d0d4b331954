"""The manual's drawing of the arm's angles and lengths. armid's own kinematics place the joints."""

from pathlib import Path

import matplotlib
import numpy as np
from environment import ROOT
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Ellipse

import armid
from armid.mechanics.kinematics import link_vectors

PICTURE = ROOT / "docs" / "pictures" / "arm.svg"
ARM = armid.Arm(upper_arm=0.33, forearm=0.34, shoulder=(0, 0))
POSTURE = np.radians([40, 75])
INK, LIMB, ANGLE, FORCE = "0.2", "#9db7d5", "#b4500a", "#1a7040"


def draw(path: Path = PICTURE) -> None:
    """Save a right arm as seen from above."""
    figure = Figure(figsize=(5, 4.2))
    axes = figure.add_axes((0, 0, 1, 1), aspect="equal", xlim=(-0.37, 0.54), ylim=(-0.12, 0.64))
    axes.set_axis_off()
    upper, fore = link_vectors(POSTURE, ARM)
    shoulder, elbow, hand = np.zeros(2), upper, upper + fore

    axes.add_patch(Ellipse((-0.16, 0), 0.37, 0.14, color="0.9"))  # the trunk
    axes.add_patch(Circle((-0.17, 0.01), 0.075, color="0.8"))  # the head
    axes.plot(*np.transpose([shoulder, elbow, hand]), color=LIMB, linewidth=11, solid_capstyle="round")
    axes.plot(*np.transpose([shoulder, elbow, hand]), "o", color=INK, markerfacecolor="white", markersize=8, zorder=4)
    _label(axes, shoulder + np.array([0.05, -0.06]), "shoulder", size=11)
    _label(axes, elbow + np.array([0.07, -0.025]), "elbow", size=11)
    _label(axes, hand + np.array([-0.06, 0.035]), "hand", size=11)

    for name, direction in (("$x$", np.array([1, 0])), ("$y$", np.array([0, 1]))):
        _arrow(axes, shoulder, 0.3 * direction, INK)
        _label(axes, 0.325 * direction, name)
    axes.plot(*np.transpose([elbow, 1.55 * upper]), color=INK, linewidth=1, linestyle="--")
    _mark_angle(axes, shoulder, 0, POSTURE[0], "$q_1$")
    _mark_angle(axes, elbow, POSTURE[0], POSTURE.sum(), "$q_2$")
    _mark_length(axes, shoulder, elbow, "$l_1$")
    _mark_length(axes, elbow, hand, "$l_2$")
    _arrow(axes, hand, hand + np.array([0.14, 0.06]), FORCE, width=2)
    _label(axes, hand + np.array([0.165, 0.07]), "$F$", FORCE)

    with matplotlib.rc_context({"svg.hashsalt": "arm"}):  # so that an unchanged drawing is an unchanged file
        figure.savefig(path, metadata={"Date": None})


def _label(axes: Axes, point: np.ndarray, text: str, colour: str = INK, size: int = 16) -> None:
    axes.text(*point, text, color=colour, fontsize=size, ha="center", va="center", math_fontfamily="cm")


def _arrow(axes: Axes, start: np.ndarray, end: np.ndarray, colour: str, style: str = "-|>", width: float = 1) -> None:
    properties = {"arrowstyle": style, "color": colour, "linewidth": width, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=properties)


def _mark_angle(axes: Axes, joint: np.ndarray, start: float, end: float, name: str) -> None:
    """Draw an arc about the joint from one direction to another, both in rad."""
    angles = np.linspace(start, end - 0.12, 41)  # It stops at the limb's edge.
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    arc = joint + 0.12 * directions
    axes.plot(*arc[:-2].T, color=ANGLE)
    _arrow(axes, arc[-5], arc[-1], ANGLE)
    _label(axes, joint + 0.16 * directions[20], name, ANGLE)


def _mark_length(axes: Axes, start: np.ndarray, end: np.ndarray, name: str) -> None:
    """Draw a double arrow along a link, with its name to the left."""
    along = (end - start) / np.linalg.norm(end - start)
    left = np.array([-along[1], along[0]])
    _arrow(axes, start, end, INK, style="<|-|>")
    _label(axes, (start + end) / 2 + 0.045 * left, name)
