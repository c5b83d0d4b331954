"""Draw the measured impedance against frequency, with the model's laid over it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from armid.analyses.fitted import Fit
from armid.arrays import Array
from armid.errors import ArmidError
from armid.reporting.panels import add_legend_above
from armid.reporting.style import colour, new_figure, prepare_axes
from armid.results.traces import Response

_FREQUENCY_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)  # Hz
_HEIGHT_RATIOS = {"magnitude": 3, "phase": 2, "coherence": 1.5}  # of the figure's rows, from the top


def plot_response(
    fit: Fit, ax: Axes | None = None, *, joint: int = 1, part: str = "magnitude", cell: str | None = None
) -> Axes:
    """Draw one joint's torque over each angle, as "magnitude" or "phase" with the model as lines, or its "coherence".

    Args:
        fit: A `Fit`.
        ax: The axes to draw on. By default, new ones.
        joint: The joint, or the hand's axis, counted from 1.
        part: "magnitude", "phase" or "coherence", against frequency in Hz.
        cell: The condition or posture, as in a parameter's name. By default the first.

    Returns:
        The axes.
    """
    ax = prepare_axes(ax)
    response = _find_response(fit, cell)
    limb = fit.model.limb
    row = joint - 1
    entry_names = [f"Z{limb.indices[row]}{index}" for index in limb.indices]

    if part == "coherence":
        _draw_coherence(ax, response, row, entry_names)
    else:
        _draw_impedance(ax, response, _model_impedance(fit, response), row, entry_names, part)

    y_labels = {"magnitude": f"Magnitude ({limb.stiffness_unit})", "phase": "Phase (deg)", "coherence": "Coherence"}
    y_scale = "log" if part == "magnitude" else "linear"
    ax.set(xscale="log", yscale=y_scale, xlabel="Frequency (Hz)", ylabel=y_labels[part])
    ticks = [tick for tick in _FREQUENCY_TICKS if response.frequency[0] <= tick <= response.frequency[-1]]
    ax.set_xticks(ticks, [str(tick) for tick in ticks])
    ax.xaxis.set_minor_formatter(NullFormatter())
    if part == "magnitude":
        add_legend_above(ax, columns=2)
    elif part == "coherence":
        add_legend_above(ax, columns=3)
    return ax


def _find_response(fit: Fit, cell: str | None) -> Response:
    for response in fit.responses:
        if cell is None or response.cell == cell:
            return response
    raise ArmidError("this fit has no frequency response for that cell. Fit with method spectral.")


def _model_impedance(fit: Fit, response: Response) -> Array:
    """Return Z(s) = K + B s + I s² at s = 2πjf, for the response's cell and its frequencies f.

    It is complex, of shape (frequencies, axes, axes), and in the unit of the limb's stiffness.
    """
    cell = next(cell for cell in fit.cells if cell.name == response.cell)
    s = 2j * np.pi * response.frequency[:, None, None]
    impedance = np.zeros(response.impedance.shape, dtype=complex)
    for term, matrix in fit.matrices(cell).items():
        power = fit.model.terms[term].order or 0
        impedance += s**power * matrix
    return impedance


def _draw_impedance(
    ax: Axes, response: Response, model_impedance: Array, row: int, entry_names: list[str], part: str
) -> None:
    """Draw the magnitude or the phase of each entry in one row of the impedance: measured as dots, modelled as a line."""
    for column, name in enumerate(entry_names):
        measured = response.impedance[:, row, column]
        modelled = model_impedance[:, row, column]
        if part == "magnitude":
            dots = np.abs(measured)
            line = np.abs(modelled)
        else:
            # Noise would derail unwrapping of the measured phase, so each point is put within 180° of the model's.
            model_phase = np.unwrap(np.angle(modelled))
            dots = np.degrees(model_phase + np.angle(measured * modelled.conj()))
            line = np.degrees(model_phase)
        ax.plot(response.frequency, dots, "o", markersize=3, label=f"{name} measured", color=colour(column))
        ax.plot(response.frequency, line, linewidth=1, label="model", color=colour(column))


def _draw_coherence(ax: Axes, response: Response, row: int, entry_names: list[str]) -> None:
    """Draw one load's partial coherence with each position, and its multiple coherence with them all."""
    for column, name in enumerate(entry_names):
        partial_coherence = response.partial_coherence[:, row, column]
        ax.plot(response.frequency, partial_coherence, label=f"partial, {name}", color=colour(column))
    ax.plot(response.frequency, response.coherence[:, row], color="black", label="multiple")
    ax.set_ylim(0, 1.05)


def bode_figure(fit: Fit, *, cell: str | None = None) -> Figure:
    """Return a figure of magnitude, phase and coherence, with a column for each joint's torque.

    Args:
        fit: A `Fit`.
        cell: The condition or posture, as in a parameter's name. By default the first.

    Returns:
        A matplotlib figure.
    """
    joint_count = len(fit.model.limb.axes)
    figure = new_figure(1 + 4.5 * joint_count, 8)
    heights = list(_HEIGHT_RATIOS.values())
    grid = figure.subplots(len(heights), joint_count, sharex=True, squeeze=False, height_ratios=heights)
    for part, row_of_axes in zip(_HEIGHT_RATIOS, grid, strict=True):
        for joint, ax in enumerate(row_of_axes, 1):
            plot_response(fit, ax, joint=joint, part=part, cell=cell)
    for ax in grid[:-1].flat:
        ax.set_xlabel("")
    return figure
