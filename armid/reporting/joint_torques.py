"""Draw the parts of the joint torques in a movement of the planar two-link arm."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from armid.errors import ArmidError, suggestion
from armid.model.two_link import TWO_LINK
from armid.reporting.panels import add_legend_above
from armid.reporting.style import colour, escape_label, new_figure, prepare_axes


def plot_joint_torques(
    table: pd.DataFrame, ax: Axes | None = None, *, joint: int = 1, trial: str | None = None
) -> Axes:
    """Draw the net torque and its main parts in one trial, by default the first, of what `armid.torques` returned.

    Args:
        table: What `torques` returned, in N m.
        ax: The axes to draw on. By default, new ones.
        joint: The joint, or the hand's axis, counted from 1.
        trial: The trial's name. By default the first.

    Returns:
        The axes.
    """
    name = table["trial"].iloc[0] if trial is None else str(trial)
    rows = table[table["trial"] == name]
    if rows.empty:
        raise ArmidError(f"there is no trial '{trial}'. {suggestion(str(trial), table['trial'].unique())}")

    parts = ["inertial", "interaction", "gravity"]
    if _is_present(rows, "external"):  # without it, the muscles' torque is the net torque
        parts += ["external", "muscle"]

    ax = prepare_axes(ax)
    ax.plot(rows["time"], rows[f"net{joint}"], color="black", linewidth=2.2, label="net")
    for index, part in enumerate(parts):
        if _is_present(rows, part):
            ax.plot(rows["time"], rows[f"{part}{joint}"], color=colour(index), linewidth=1.1, label=part)
    ax.set(xlabel=f"Time (s) in trial {escape_label(name)}", ylabel=TWO_LINK.load_label(joint - 1))
    add_legend_above(ax, columns=6)
    return ax


def _is_present(rows: pd.DataFrame, part: str) -> bool:
    """Return whether the table has this part of the torque, and it is other than zero at some joint and time."""
    columns = [part + index for index in TWO_LINK.indices]
    return bool(rows.filter(columns).to_numpy().any())


def torques_figure(table: pd.DataFrame) -> Figure:
    """Return a figure of the first trial, with the shoulder's torques above the elbow's."""
    figure = new_figure(9, 6)
    shoulder, elbow = figure.subplots(2, sharex=True)
    plot_joint_torques(table, shoulder, joint=1)
    plot_joint_torques(table, elbow, joint=2)
    shoulder.set_xlabel("")
    elbow.get_legend().remove()
    return figure
