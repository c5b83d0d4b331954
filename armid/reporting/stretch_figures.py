"""Draw large stretches of one joint: the torque's parts against the angle, and the angle of the catch against speed."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from armid.analyses.fitted import Fit
from armid.errors import ArmidError
from armid.model.cell import find_cell
from armid.model.threshold import THRESHOLD
from armid.reporting.estimate_figures import CELL_LABEL_WIDTH, cell_colour
from armid.reporting.panels import Panel, add_legend_above
from armid.reporting.style import GREY, colour, prepare_axes, wrap_label
from armid.results.stretches import catch_angle, elastic_torque, has_no_reflex
from armid.results.traces import Stretch

_POINTS = 100
_BAND_OPACITY = 0.25


def list_stretch_panels(fit: Fit, level: float, most_cells: int = 6) -> list[Panel]:
    """Return the torque's parts in the first cells, and the catch angle if there is a reflex. Other fits have none."""
    if not fit.stretches:
        return []
    cells = fit.cells[:most_cells]
    panels: list[Panel] = [partial(plot_stretches, fit, cell=cell.name, level=level) for cell in cells]
    if _cells_with_reflex(fit):
        panels.append(partial(plot_catch, fit, level=level))
    return panels


def plot_stretches(fit: Fit, ax: Axes | None = None, *, cell: str | None = None, level: float = 0.95) -> Axes:
    """Draw each trial's torque against the angle, less that of inertia, with its passive, viscous and reflex parts.

    Args:
        fit: A `Fit` with the term "passive" or a reflex with a threshold.
        ax: The axes to draw on. By default, new ones.
        cell: The condition or posture. By default the first.
        level: The confidence level of the passive curve's band, from 0 to 1.

    Returns:
        The axes.
    """
    cell = find_cell(fit.cells, cell).name
    stretches = _stretches_of(fit, cell)
    ax = prepare_axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.5)
    _draw_part(ax, stretches, "torque", color="0.75", linewidth=1.6, label="measured, less inertia")
    _draw_part(ax, stretches, "viscous", color=colour(2), linewidth=0.8, label="viscous")
    if cell in _cells_with_reflex(fit):
        _draw_part(ax, stretches, "reflex", color=colour(1), linewidth=0.8, label="reflex")
    angle = np.linspace(*fit.variation.travel[cell], _POINTS)
    elastic = elastic_torque(fit, cell, angle, level)
    ax.fill_between(
        np.degrees(angle), elastic.low, elastic.high, color=colour(0), alpha=_BAND_OPACITY, linewidth=0, zorder=3
    )
    ax.plot(np.degrees(angle), elastic.estimate, color=colour(0), linewidth=1.6, label="passive", zorder=3)
    in_cell = f", in {wrap_label(cell, 30)}" if cell else ""
    ax.set(xlabel=f"Angle (degrees){in_cell}", ylabel="Torque (N m)")
    add_legend_above(ax, columns=2)
    return ax


def plot_catch(fit: Fit, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
    """Draw the angle at which the reflex begins against the speed of the stretch, over the paths that the trials took.

    Args:
        fit: A `Fit` with a reflex that has a threshold.
        ax: The axes to draw on. By default, new ones.
        level: The confidence level of the band, from 0 to 1.

    Returns:
        The axes.
    """
    cells = _cells_with_reflex(fit)
    if not cells:
        raise ArmidError(
            'this fit has no reflex with a threshold. It needs [model] reflex = ["threshold"], and a reflex.'
        )
    ax = prepare_axes(ax)
    side = fit.variation.threshold_side
    stretches = [stretch for cell in cells for stretch in _stretches_of(fit, cell)]
    for index, stretch in enumerate(stretches):
        label = "" if index else "trials"
        ax.plot(np.degrees(side * stretch.speed), np.degrees(stretch.angle), color="0.8", linewidth=0.7, label=label)
    ax.set(xlim=(0, ax.get_xlim()[1]), ylim=ax.get_ylim())

    speed = np.linspace(0, max((side * stretch.speed).max() for stretch in stretches), _POINTS)
    for cell in cells:
        catch = catch_angle(fit, cell, speed, level)
        line_colour = cell_colour(fit, cell) if cell else colour(1)
        band = (np.degrees(speed), np.degrees(catch.low), np.degrees(catch.high))
        ax.fill_between(*band, color=line_colour, alpha=_BAND_OPACITY, linewidth=0, zorder=3)
        label = wrap_label(cell, CELL_LABEL_WIDTH) or "catch"
        ax.plot(np.degrees(speed), np.degrees(catch.estimate), color=line_colour, label=label, zorder=3)
    ax.set(xlabel="Speed of the stretch (degrees/s)", ylabel="Catch angle (degrees)")
    add_legend_above(ax)
    return ax


def _cells_with_reflex(fit: Fit) -> list[str]:
    if THRESHOLD.name not in fit.model.terms:
        return []
    return [cell.name for cell in fit.cells if not has_no_reflex(fit, cell.name)]


def _stretches_of(fit: Fit, cell: str) -> list[Stretch]:
    if not fit.stretches:
        raise ArmidError(
            'this fit holds no stretches to draw. Fit the term "passive" or reflex = ["threshold"], and save it with --save.'
        )
    return [stretch for stretch in fit.stretches if stretch.cell == cell]


def _draw_part(ax: Axes, stretches: Sequence[Stretch], part: str, **style: object) -> None:
    """Draw all trials as one line, which is broken between them."""
    angle = np.concatenate([np.append(stretch.angle, np.nan) for stretch in stretches])
    torque = np.concatenate([np.append(getattr(stretch, part), np.nan) for stretch in stretches])
    ax.plot(np.degrees(angle), torque, **style)  # type: ignore[arg-type]
