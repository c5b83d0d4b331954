"""Draw a fit's stiffness, damping or inertia at the hand as ellipses, with the geometry that a study's ellipses share.

An ellipse is the force for a unit displacement in every direction. It stands at the hand of a stick figure of the
planar two-link arm or, if many cells share that place, in a row with the others.
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from armid.analyses.fitted import Fit
from armid.arrays import Array
from armid.errors import ArmidError, listing
from armid.mechanics.arm import Arm
from armid.mechanics.kinematics import link_vectors
from armid.model.cell import Cell
from armid.model.limb import Limb
from armid.model.terms import Term
from armid.reporting.panels import (
    FULL_WIDTH,
    WIDTH_PER_CELL,
    Panel,
    add_legend_above,
    draw_panels,
    label_cells,
    label_cells_once,
)
from armid.reporting.style import colour, prepare_axes, wrap_label
from armid.results.derived import hand_matrices, perturbed_hand_matrices
from armid.results.intervals import half_interval
from armid.tables import format_unit

DRAWN_SEMI_AXIS = 0.17  # m, that the longest semi-axis takes on the drawing of the arm
MAX_ELLIPSES_AT_HAND = 4  # more would hide each other, and stand in a row

_ROW_ASPECT = 5.2  # the width of a row of ellipses over its height
_ROW_CHARACTERS = 100  # that fit under a row, for the names of its cells
_BAND_MARGIN = 1.1  # how much more room an ellipse gets in a row, for its band
_BAND_OPACITY = 0.25
_MAX_FULL_BANDS = 3  # more bands than this at the hand are each fainter, so that together they are no darker

_ANGLES = np.linspace(0, 2 * np.pi, 181)
_UNIT_CIRCLE = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])  # (2, points)


def plot_ellipses(
    fit: Fit, ax: Axes | None = None, *, term: str = "stiffness", level: float = 0.95, plane: str = "xy"
) -> Axes:
    """Draw each cell's ellipse of "stiffness", "damping" or "inertia", in a band that is its pointwise total interval.

    On three axes it is the shadow of the ellipsoid on `plane`: "xy", "xz" or "yz". Where more than four cells
    share a posture, they stand side by side and not on the arm.

    Args:
        fit: A `Fit`.
        ax: The axes to draw on. By default, new ones.
        term: The matrix, such as "stiffness" (N m/rad; N/m at the hand) or "damping".
        level: The confidence level, from 0 to 1.
        plane: On three axes, the plane of the shadow: "xy", "xz" or "yz".

    Returns:
        The axes.
    """
    hand = fit.model.limb.hand
    matrices = _collect_hand_matrices(fit, term)
    if not (matrices and hand):
        raise ArmidError(
            f"this fit has no {term} at the hand. It needs that term, and a fit at the hand or one of two links with "
            "[arm] upper_arm and forearm, or one with [arm] chain."
        )
    stacked_matrices = np.array(list(matrices.values()))
    planar_matrices = project_on_plane(stacked_matrices, hand.axes, plane)
    outlines = trace_ellipse(planar_matrices)
    longest = longest_semi_axis(stacked_matrices)

    bands = []
    for cell, planar_matrix in zip(matrices, planar_matrices, strict=True):
        shifted_matrices = project_on_plane(perturbed_hand_matrices(fit, cell, term), hand.axes, plane)
        bands.append(_trace_band(planar_matrix, shifted_matrices, fit.dof.min(), level, max_half_width=longest))

    ax = prepare_axes(ax)
    if has_crowded_hand(fit):
        names = [cell.name + note_instability(matrix) for cell, matrix in matrices.items()]
        centres = arrange_in_row(ax, _BAND_MARGIN * outlines, names, hand.terms[term], plane)
        for index, centre in enumerate(centres[:, :, None]):
            _draw_ellipse(ax, centre + outlines[index], centre + bands[index], colour(index), _BAND_OPACITY)
        return ax

    scale = DRAWN_SEMI_AXIS / longest
    opacity = _BAND_OPACITY * min(1, _MAX_FULL_BANDS / len(matrices))
    for index, (cell, matrix) in enumerate(matrices.items()):
        if fit.model.limb.is_at_hand:  # the cell's "angle" is then the hand's position, and no arm is known
            centre = np.array([cell.angle[hand.axes.index(axis)] for axis in plane])
        elif cell.pose:
            centre = _draw_stick(ax, np.array(cell.pose.points)[:, ["xyz".index(axis) for axis in plane]])
        else:
            centre = draw_arm(ax, np.array(cell.angle), cell.arm)
        outline = centre[:, None] + scale * outlines[index]
        band = centre[:, None] + scale * bands[index]
        _draw_ellipse(ax, outline, band, colour(index), opacity, wrap_label(cell.name) + note_instability(matrix))
    finish_arm_axes(ax, longest, hand.terms[term], plane)
    return ax


def _collect_hand_matrices(fit: Fit, term: str) -> dict[Cell, Array]:
    """Return this term's matrix at the hand for each cell that has one."""
    matrices = {}
    for cell in fit.cells:
        matrix = hand_matrices(fit, cell).get(term)
        if matrix is not None:
            matrices[cell] = matrix
    return matrices


def _draw_ellipse(
    ax: Axes, outline: Array, band: Array, line_colour: str, band_opacity: float, label: str | None = None
) -> None:
    ax.fill(*band, color=line_colour, alpha=band_opacity, linewidth=0)
    ax.plot(*outline, color=line_colour, linewidth=1.2, label=label)


def has_crowded_hand(fit: Fit) -> bool:
    """Return whether too many cells share a posture for their ellipses to be drawn at its hand."""
    cells_per_posture = Counter(cell.posture for cell in fit.cells)
    return max(cells_per_posture.values()) > MAX_ELLIPSES_AT_HAND


# Geometry


def _symmetric_part(matrices: Array) -> Array:
    return (matrices + matrices.swapaxes(-1, -2)) / 2


def trace_ellipse(matrices: Array) -> Array:
    """Return the points S u, for the symmetric part S of each matrix and unit vectors u all round.

    `matrices` is (..., 2, 2) and the result is (..., 2, points), in the same unit.
    """
    return _symmetric_part(matrices) @ _UNIT_CIRCLE


def _trace_band(matrix: Array, shifted_matrices: Array, dof: float, level: float, max_half_width: float) -> Array:
    """Return the polygon (2, points) of an ellipse's pointwise interval: its outer edge, then its inner edge backwards.

    At the point p = S u, the ellipse has the normal n ∝ S⁻¹ u. The standard error along it is √Σᵢ (n · (pᵢ − p))²,
    where pᵢ is the same point of the i-th shifted matrix.

    Args:
        matrix: (2, 2), whose symmetric part is S.
        shifted_matrices: (sources, 2, 2): the matrix as moved by one standard deviation of each independent error.
        dof: The degrees of freedom of the standard error.
        level: Of the interval, from 0 to 1.
        max_half_width: In the matrix's unit. It keeps a very wide band from filling the drawing.
    """
    points = trace_ellipse(matrix)
    normals = np.linalg.pinv(_symmetric_part(matrix)) @ _UNIT_CIRCLE
    normals /= np.maximum(np.linalg.norm(normals, axis=0), np.finfo(float).tiny)

    shifts_along_normals = ((trace_ellipse(shifted_matrices) - points) * normals).sum(axis=1)
    standard_errors = np.linalg.norm(shifts_along_normals, axis=0)
    outward = np.minimum(half_interval(standard_errors, dof, level), max_half_width)
    distances_to_centre = np.abs((points * normals).sum(axis=0))
    inward = np.minimum(outward, distances_to_centre)  # the inner edge stops at the centre

    outer_edge = points + outward * normals
    inner_edge = points - inward * normals
    return np.hstack([outer_edge, inner_edge[:, ::-1]])


def longest_semi_axis(matrices: Array) -> float:
    """Return the largest |eigenvalue| of the symmetric parts of matrices (..., axes, axes), or 1 if all are zero."""
    eigenvalues = np.linalg.eigvalsh(_symmetric_part(matrices))
    return float(np.abs(eigenvalues).max()) or 1.0


def note_instability(matrix: Array) -> str:
    """Return what to add to the label of a matrix with a negative axis, since its ellipse looks like any other."""
    least_eigenvalue = np.linalg.eigvalsh(_symmetric_part(matrix))[0]
    return " (unstable)" if least_eigenvalue < 0 else ""


def list_planes(limb: Limb) -> list[str]:
    """Return the planes, such as "xy", in which the hand's ellipses can be drawn."""
    if not limb.hand:
        return []
    return ["".join(pair) for pair in itertools.combinations(limb.hand.axes, 2)]


def project_on_plane(matrices: Array, axes: Sequence[str], plane: str) -> Array:
    """Return matrices (..., 2, 2) whose ellipses are the shadows of these matrices' ellipsoids on a plane such as "xz".

    With R the plane's two rows of a symmetric part, the shadow is the set of R u for unit vectors u. That is the
    ellipse of (R Rᵀ)^½ = U Σ Uᵀ, where R = U Σ Vᵀ is the singular value decomposition.

    Args:
        matrices: (..., axes, axes).
        axes: The names of their axes, such as ("x", "y", "z").
        plane: Two of those names.
    """
    if len(plane) != 2 or len(set(plane) & set(axes)) != 2:
        raise ArmidError(
            f"there is no ellipse in the plane '{plane}', since the hand was fitted along {listing(axes)}."
        )
    indices = [axes.index(axis) for axis in plane]
    if len(axes) == len(plane):
        return matrices[..., indices, :][..., indices]
    rows = _symmetric_part(matrices)[..., indices, :]
    directions, semi_axes, _ = np.linalg.svd(rows, full_matrices=False)
    return (directions * semi_axes[..., None, :]) @ directions.swapaxes(-1, -2)


def locate_joints(angles: Array, arm: Arm) -> Array:
    """Return the shoulder, elbow and hand of a planar two-link arm as (..., 3, 2) in m, for angles (..., 2) in rad."""
    shoulder = np.broadcast_to(arm.shoulder or (0.0, 0.0), angles.shape)
    steps = np.stack([shoulder, *link_vectors(angles, arm)], axis=-2)
    return np.cumsum(steps, axis=-2)


# Layout


def draw_arm(ax: Axes, angles: Array, arm: Arm) -> Array:
    """Draw a planar two-link arm as a stick figure, and return the hand's position."""
    return _draw_stick(ax, locate_joints(angles, arm))


def _draw_stick(ax: Axes, joints: Array) -> Array:
    ax.plot(
        *joints.T,
        "o-",
        color="0.6",
        linewidth=4,
        markersize=7,
        markerfacecolor="white",
        solid_capstyle="round",
        zorder=1,
    )
    return joints[-1]


def finish_arm_axes(ax: Axes, longest: float, term: Term, plane: str) -> None:
    """Give a drawing of ellipses at the hand equal axes, a legend, and under it a scale bar of a round size.

    `longest` is the semi-axis, in the term's unit, that was drawn `DRAWN_SEMI_AXIS` long.
    """
    decade = 10 ** math.floor(math.log10(longest))
    bar_size = max(multiple * decade for multiple in (1, 2, 5) if multiple * decade <= longest)
    left = ax.dataLim.x0
    bottom = ax.dataLim.y0 - 0.05
    ax.plot([left, left + DRAWN_SEMI_AXIS * bar_size / longest], [bottom, bottom], color="black", linewidth=2)
    bar_label = f"{term.name}, {bar_size:g} {format_unit(term.unit)}"
    ax.annotate(bar_label, (left, bottom), (0, -4), textcoords="offset points", va="top", fontsize="small")
    ax.update_datalim([(left, bottom - 0.04)])  # room for the bar's label

    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xlabel=f"{plane[0]} (m)", ylabel=f"{plane[1]} (m)")
    add_legend_above(ax, columns=2)


def arrange_in_row(ax: Axes, outlines: Array, names: Sequence[str], term: Term, plane: str) -> Array:
    """Set up equal axes in the term's unit with a named place for each cell, and return their centres (cells, 2).

    Each place has room for any of the `outlines` (ellipses, 2, points).
    """
    half_width, half_height = np.abs(outlines).max(axis=(0, 2))
    spacing_to_clear = 2.1 * half_width
    spacing_to_fill_row = 2 * _ROW_ASPECT * half_height / len(names)
    spacing = max(spacing_to_clear, spacing_to_fill_row) or 1.0
    x = spacing * np.arange(len(names))

    label_cells(ax, x, names, _ROW_CHARACTERS)
    ax.update_datalim([(-spacing / 2, 0), (spacing * (len(names) - 0.5), 0)])
    ax.margins(x=0)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_ylabel(f"{term.name.capitalize()} ({format_unit(term.unit)})\n{plane[0]} across, {plane[1]} up")
    return np.column_stack([x, np.zeros_like(x)])


def draw_ellipse_panels(panels: Sequence[Panel], term_count: int, cell_count: int, *, in_rows: bool) -> Figure:
    """Return a figure with a column for each term or, if the ellipses stand in rows, with one panel under another."""
    if not in_rows:
        return draw_panels(panels, columns=term_count, row_height=3.8)
    figure = draw_panels(panels, row_height=2.3, width=max(FULL_WIDTH, WIDTH_PER_CELL * cell_count))
    label_cells_once(figure, columns=1)
    return figure


def caption_ellipses(terms: Sequence[str], planes: Sequence[str]) -> str:
    """Return the start of the caption of a figure from `draw_ellipse_panels`."""
    caption = f"At the hand: {', '.join(terms)}."
    if len(planes) > 1:
        caption += " Each row shows the ellipsoids' shadows on one plane."
    return caption
